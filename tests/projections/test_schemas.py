"""Every `--json` output has a published schema, and what the commands really print fits it."""

import json
import os
import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import projections
from ledger import Rules, tool
from tests.cli.tree import COMMANDS, flags
from tests.exports.scene import record
from tests.projections.conftest import TOOLS, ByTool, X, import_chat
from tests.projections.schemas import FOLDER, SHAPES, generated, published
from tests.support import spawn

POLICY = """
[[rule]]
id = "all"
decision = "allow"
tools = ["*"]

[[limit]]
id = "daily"
tools = ["*"]
max = 1
window = "1d"
"""


def problems(name, value):
    return [error.message for error in Draft202012Validator(published(name)).iter_errors(value)]


@pytest.fixture
def scene(command, open_ledger, location, monkeypatch, tmp_path):
    """Enforced, imported and erased runs, with something for each command to find."""
    monkeypatch.setenv("LEDGER_DB", location)
    scene = record(open_ledger)
    scene.ledger.evaluate(scene.run.id, by="grader", score=0.5, attributed_to=scene.thought.id)
    import_chat(scene.ledger, tmp_path, "text", None)
    scene.ledger.erase(run_id=scene.other.id, reason="asked")
    asking = open_ledger(*TOOLS, policy=ByTool())
    asking.approve(asking.run(agent="a").execute("pay", X).action_id, by="finance", session="rule")
    asking.run(agent="a").execute("look", {"path": "https://ann:h7Gq2LmZ9xPw@db.example"})
    for version, path in enumerate("xy"):
        with asking.run(agent="b", agent_version=str(version), task="Save it") as tried:
            tried.execute("save", {"path": path})
            tried.message("assistant", "All tests pass.")
            tried.missed() if version else tried.achieved()

    @tool(watch=[tmp_path / "work"])
    def write() -> None:
        Path("work/note").write_text("new")

    Path("work").mkdir()
    Path("policy.toml").write_text(POLICY)
    Path("broken.json").write_text("{]")
    with open_ledger(write, policy=Rules.load("policy.toml")).run(agent="c") as run:
        run.execute("write")
    return scene


@pytest.fixture
def outputs(command, scene):
    """By the name of its schema, all that was printed. The lines that change the ledger come last."""
    runs, found = [run.run_id for run in projections.runs(scene.ledger)], defaultdict(list)

    def ask(name, *variants):
        for variant in variants or [""]:
            line = re.sub(" [A-Z]+$", "", SHAPES[name][0])
            _, out, err = command(*line.split(), *shlex.split(variant), "--json")
            assert out, (name, err)
            found[name].append(json.loads(out))

    def lines(*arguments):
        return [json.loads(line) for line in command.text(*arguments).splitlines()]

    for name in ("runs", "metrics", "tools", "events", "secrets", "claims", "patterns", "lessons", "approvals"):
        ask(name)
    for name in ("session-approvals", "policy-suggest", "hook-doctor", "doubts", "verify"):
        ask(name)
    for name in ("receipt", "chain", "assert", "changes"):
        ask(name, *runs)
    ask("changes", "--net")
    ask("comparison", "agent-version")
    ask("timeline", *(f"{run} --content" for run in runs), f"{scene.run.id} --at 0s")
    ask("diff", *(f"{run} {scene.run.id}" for run in runs))
    ask("touched", "*")
    ask("search", "e")
    ask("policy-check", "policy.toml", "broken.json")
    ask("policy-explain", "policy.toml --agent c --tool write")
    ask("policy-explain-action", "last", "last policy.toml")
    ask("policy-replay", "policy.toml")
    found["episode"] = lines("export", "--format", "episodes")
    found["event"] = [*lines("export"), *lines("export", "--no-content")]
    found["event"] += lines("events", "--follow", "--limit", "1", "--json")

    ask("undo", "last --dry-run", "last --yes")
    ask("evaluate", "last --by grader --score 1")
    ask("subject", "last ann")
    ask("hold", f"{scene.run.id} --reason audit", "last", "last --lift")
    ask("holds")
    ask("erase", "--subject ann --dry-run", "--subject ann --reason asked --yes")
    ask("retention", "", "--min 1d --by ana")
    ask("import", "chat.json broken.json")
    command.text("token", "add", "ana", "--role", "admin", "--expires", "1d")
    for name in ("token-list", "rebuild", "seal", "checkpoint"):
        ask(name)
    ask("key", "", "--rotate")
    ask("copy", f"{shlex.quote(os.environ['LEDGER_DB'])} backup.db")
    ask("restore", "backup.db --db restored.db", "backup.db --db restored.db")
    return found


def test_every_command_that_prints_json_has_a_schema():
    described = {re.sub(r" [-A-Z].*", "", line) for line, _ in SHAPES.values() if line}

    assert described == {name for name in COMMANDS if "--json" in flags(name)}


@pytest.mark.parametrize("name", SHAPES)
def test_the_published_schema_is_current(name):
    Draft202012Validator.check_schema(published(name))

    assert published(name) == generated(name), "run scripts/reference"


def test_the_manual_lists_every_schema():
    listed = re.findall(r"\(../schemas/(.+?)\)", (FOLDER.parent / "reference/schemas.md").read_text())

    assert set(listed) == {path.name for path in FOLDER.iterdir()}


def test_real_output_fits_the_published_schemas(outputs):
    assert {f"{name}.schema.json" for name in outputs} == {path.name for path in FOLDER.iterdir()}
    for name, values in outputs.items():
        assert values and all(values), name
        assert [problem for value in values for problem in problems(name, value)] == [], name
        if name != "event" and (fields := published(name).get("properties")):
            assert all(value.keys() == fields.keys() for value in values), name


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("line", ["import chat.json --watch", "seal --every 1h"])
def test_a_command_that_goes_on_prints_lines_that_fit_its_schema(ledger, location, tmp_path, line):
    import_chat(ledger, tmp_path, "text")
    program = "from ledger._cli import main; main()"

    with spawn(program, *line.split(), "--json", "--db", location, cwd=tmp_path) as process:
        first = process.stdout.readline()
        process.terminate()

    assert problems(line.split()[0], json.loads(first)) == []


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_a_schema_admits_what_a_later_release_may_add(outputs):
    open_words = {"provenance", "failure_layer", "action_class", "needs", "how", "kind", "rule", "bucket", "state"}

    def grown(value, schema_has_fields):
        if isinstance(value, list):
            return [grown(item, schema_has_fields) for item in value]
        if not isinstance(value, dict):
            return value
        more = {key: "newer" if key in open_words else grown(inner, schema_has_fields) for key, inner in value.items()}
        return more | {"added_later": 1} if schema_has_fields(value) else more

    for name, values in outputs.items():
        schema = published(name)
        parts = (schema, schema.get("items", {}), *schema.get("$defs", {}).values())
        shapes = [set(part["required"]) for part in parts if "required" in part]
        later = [grown(value, lambda found, shapes=shapes: any(set(found) >= s for s in shapes)) for value in values]
        assert "added_later" in json.dumps(later)
        assert [problem for value in later for problem in problems(name, value)] == [], name

    receipt = outputs["receipt"][0]
    assert problems("receipt", {**receipt, "outcome": {**receipt["outcome"], "status": "newer"}})
    assert problems("receipt", {key: value for key, value in receipt.items() if key != "tools"})


def test_the_two_views_of_the_log_hold_the_same_events(command, scene):
    exported = [json.loads(line) for line in command.text("export").splitlines()]

    assert exported
    assert command.json("events") == exported
