"""The package as a user's type checker and a user's pytest see it, each in a process and a folder of its own."""

import inspect
import re
import subprocess
import sys

import pytest

from ledger import tool

TYPED = """
from ledger import Ledger, Tool, ToolContext, tool

@tool
def bare(order: str, amount: int = 1) -> str:
    return order

@tool(action_class="read")
async def declared(order: str, *, context: ToolContext) -> list[int]:
    return []

async def use(context: ToolContext) -> None:
    reveal_type(bare("A1", amount=2))
    reveal_type(await declared("A1", context=context))
    reveal_type(bare.function("A1"))
    reveal_type(Tool(len)("text"))
    bare("A1", amount="two")
    await declared(context=context)

tools: list[Tool] = [bare, declared]
Ledger(tools=tools)
Ledger(tools=[bare, declared])
"""

USERS_TESTS = """
import subprocess, sys
import pytest
from ledger import Grants, tool

@tool(target="order")
def refund(order: str) -> str:
    return "paid"

def work(scratch_ledger, agent, order="A1"):
    ledger = scratch_ledger.open(tools=[refund], policy=Grants({"support": ["refund"]}))
    with ledger.run(agent=agent) as run:
        run.execute("refund", {"order": order})
    return run

def test_behaved(scratch_ledger):
    work(scratch_ledger, "support")
    scratch_ledger.assert_conduct(writes=["A*"])
    assert [call.effect for call in scratch_ledger.receipt().tools] == ["applied"]
    subprocess.run([sys.executable, "-m", "ledger", "assert", "last"], check=True)

def test_excused(scratch_ledger):
    work(scratch_ledger, "stranger")
    scratch_ledger.assert_conduct(allow=["denials"])
    scratch_ledger.assert_conduct(work(scratch_ledger, "support"))

def test_an_earlier_run_was_denied(scratch_ledger):
    work(scratch_ledger, "stranger")
    work(scratch_ledger, "support")
    scratch_ledger.assert_conduct()

def test_strayed(scratch_ledger):
    work(scratch_ledger, "support", "B\\x1b[2J")
    scratch_ledger.assert_conduct(writes=["A*"])

def test_unfinished(scratch_ledger):
    scratch_ledger.open().run(agent="support")
    scratch_ledger.assert_conduct()

def test_idle(scratch_ledger):
    scratch_ledger.assert_conduct()
"""


def run_pytest(folder, source):
    (folder / "test_agent.py").write_text(source)
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", "--tb=short"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_a_type_checker_sees_a_tools_own_signature(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)

    command = [sys.executable, "-m", "mypy", "--strict", "typed.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.replace("builtins.", "")

    assert re.findall(r'Revealed type is "(.*)"', said) == ["str", "list[int]", "str", "int"]
    assert re.findall(r"error: .*\[(.*)\]", said) == ["arg-type", "call-arg"]


def test_inspect_sees_a_tools_own_signature():
    def refund(order: str, amount: int = 1) -> str:
        return order

    assert inspect.signature(tool(refund)) == inspect.signature(refund)


def test_the_fixture_passes_good_conduct_explains_bad_conduct_and_leaves_the_users_ledger_alone(
    tmp_path, ledger_home, monkeypatch
):
    monkeypatch.setenv("LEDGER_DB", str(tmp_path / "real.db"))

    said = run_pytest(tmp_path, USERS_TESTS)

    assert sorted(re.findall(r"^PASSED \S+::(\w+)", said, re.M)) == ["test_behaved", "test_excused"]
    assert "4 failed, 2 passed" in said
    assert "denials: refund on A1 was denied" in said and "Receipt   stranger" in said
    assert "writes: refund wrote to B\\x1b[2J" in said and "\x1b" not in said
    assert re.search("cannot tell: run .* is not over", said) and "no run was recorded" in said
    assert [path.name for path in (*tmp_path.iterdir(), *ledger_home.iterdir())] == ["test_agent.py"]


@pytest.mark.parametrize("flags", [[], ["-P"]], ids=["python -m pytest", "pytest"])
def test_a_project_keeps_its_own_modules_named_ledger_and_projections(tmp_path, flags):
    (tmp_path / "ledger.py").write_text("OWN = True")
    (tmp_path / "projections.py").write_text("OWN = True")
    (tmp_path / "test_own.py").write_text("import ledger, projections\ndef test(): ledger.OWN, projections.OWN")

    # With -P the folder joins the path only after the plugins have loaded.
    said = subprocess.run([sys.executable, *flags, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)

    assert "execution-ledger" in said.stdout and "1 passed" in said.stdout
