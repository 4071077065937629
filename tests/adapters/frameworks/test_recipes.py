"""The examples in the manual run, and do what it says."""

import asyncio
import re

import pytest

import projections
from tests.support import ROOT, spawn


def examples(page):
    """The code of each section, by its heading."""
    sections = re.split(r"^#+ (?=[A-Za-z])", (ROOT / "docs" / page).read_text(), flags=re.M)
    return {text.partition("\n")[0]: "".join(re.findall(r"```python\n(.*?)```", text, re.S)) for text in sections}


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Runs a section after the page's shared start, and gives the receipt of the run that it made."""

    def run_example(heading):
        code, names = examples("frameworks.md"), {"__name__": "recipe"}
        exec(code["Agent frameworks"] + code[heading], names)
        with names["ledger"] as ledger:
            (started,) = ledger._store.read(topics=["run.started"])
            return projections.receipt(ledger, started.run_id)

    monkeypatch.chdir(tmp_path)
    # The frameworks' run_sync leaves its loop set on the thread.
    with asyncio.Runner() as runner:
        runner.get_loop()
        yield run_example


@pytest.mark.parametrize("heading", ["pydantic-ai", "OpenAI Agents SDK", "LangChain"])
def test_a_frameworks_recipe_ends_with_an_approved_refund(run_example, heading, capsys):
    receipt = run_example(heading)

    assert [(row.name, row.decision, row.status) for row in receipt.tools] == [("refund", "escalated", "succeeded")]
    assert (receipt.agent.name, receipt.outcome.status) == ("support", "completed")
    assert "Refund order 7" in capsys.readouterr().out


def test_the_recipe_for_a_lent_run_records_its_check(run_example):
    assert [check.name for check in run_example("A run of your own").checks] == ["refund confirmed"]


def test_the_opentelemetry_recipe_prints_both_spans(tmp_path):
    printed = spawn(examples("opentelemetry.md")["Spans and metrics"], cwd=tmp_path).communicate()[0]

    assert re.findall(r'^    "name": "(.*)"', printed, re.M) == ["execute_tool refund", "invoke_agent support"]
