import json
import re
import signal
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import projections
from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.run import RunStarted
from tests.projections.conftest import X
from tests.support import spawn

READERS = ("runs", "receipt", "chain", "metrics", "events", "rebuild")
HOSTILE = '\x1b[2J\x9b\u202e[red]x[/] :bomb: <b>"]|`\n# h\n![i](u) --> %%{init}%%'


def start_runs(ledger, run_ids):
    ledger._store.append([RunStarted(originator_id=id, run_id=id, timestamp=clock.now(), agent="a") for id in run_ids])


def test_json_is_what_python_gets(command, ledger, location, monkeypatch):
    with ledger.run(agent="a") as run:
        run.execute("save", X)
    monkeypatch.setenv("LEDGER_DB", location)

    assert command.json("receipt", run.id[:23].upper()) == projections.receipt(ledger, run).model_dump(mode="json")
    assert command.json("chain", "last") == projections.chain(ledger, run).model_dump(mode="json")
    assert command.json("metrics", "--since", "1h")["tools"]["succeeded"] == 1
    assert command.json("runs", "--tool", "save") == [projections.runs(ledger)[0].model_dump(mode="json")]
    assert [event["position"] for event in command.json("events")] == list(range(1, ledger._store.head() + 1))
    assert command.json("rebuild") == {"events": ledger._store.head()}
    assert command("receipt", "--json", "--format", "markdown")[0] == command("chain", "--format", "svg")[0] == 2


def test_json_lists_every_run_and_text_says_that_there_are_more(command, ledger, location):
    start_runs(ledger, run_ids := [clock.new_id() for _ in range(1100)])

    code, shown, hint = command("runs", "--db", location)

    assert (code, len(shown.splitlines())) == (0, 51)
    assert f"--before {run_ids[-50]}" in hint
    assert [run["run_id"] for run in command.json("runs", "--db", location)] == run_ids[::-1]
    assert [
        run["run_id"] for run in command.json("runs", "--db", location, "--before", run_ids[-50], "--limit", 1)
    ] == [run_ids[-51]]


def test_an_id_that_fits_none_or_several_is_refused_by_name(command, ledger, location):
    assert "holds no run yet" in command("receipt", "last", "--db", location)[2]
    start_runs(ledger, twins := [f"0190000{n}-0000-7000-8000-000{n}deadbeef" for n in (1, 2)])

    for words in (["receipt"], ["chain"], ["events", "--run"]):
        for given in ("deadbeef", "beef", "0190"):
            code, out, err = command(*words, given, "--db", location)
            assert (code, out, re.findall(r"\S{36}", err)) == (1, "", twins)
        for given in ("feedface", clock.new_id(), "%", "", "\x1b[2J"):
            code, out, err = command(*words, given, "--db", location)
            assert (code, out, "there is no" in err, "\x1b" in err) == (1, "", True, False)
    for given in ("2deadbeef", "01900002"):
        assert command.json("receipt", given, "--db", location)["run_id"] == twins[1]


def test_reading_makes_no_schema_and_prints_no_password(command, postgres_url):
    for name in READERS:
        code, _, err = command(name, "--db", postgres_url.replace("postgres@", "postgres:hunter2@"))
        assert (code, "there is no ledger" in err, "hunter2" in err) == (1, True, False)


def test_an_empty_ledger_has_empty_answers(command, ledger, location):
    assert command.json("runs", "--db", location) == command.json("events", "--db", location) == []
    assert command.json("metrics", "--db", location)["actions"] == {"started": 0, "completed": 0, "failed": 0}
    assert command.json("rebuild", "--db", location) == {"events": 0}


def test_events_are_narrowed_by_run_type_and_position(command, ledger, location):
    with ledger.run(agent="a") as parent, ledger.run(agent="b", parent=parent) as child:
        child.execute("wipe", X)
    ledger.run(agent="c").execute("wipe", X)

    def types(*flags):
        return [event["type"] for event in command.json("events", "--db", location, *flags)]

    assert types("--run", parent.id, "--type", "tool.*") == ["tool.requested", "tool.denied"]
    assert types("--after", ledger._store.head() - 2, "--limit", 1) == ["tool.denied"]
    assert "wipe · too_risky · rule no-wiping" in command.text("events", "--db", location)
    assert command("events", "--db", location, "--type", "tools.*")[0] == 2


def test_following_a_run_shows_its_new_children_and_ends_on_ctrl_c(ledger, location):
    parent = ledger.run(agent="parent")
    program = "import signal; signal.signal(2, signal.default_int_handler); from ledger._cli import main; main()"
    with spawn(program, "events", "--run", parent.id, "-f", "--json", "--type", "run.*", "--db", location) as follower:
        try:
            seen = [json.loads(follower.stdout.readline())]
            ledger.run(agent="stranger")
            with ledger.run(agent="child", parent=parent) as child:
                pass
            seen += (json.loads(follower.stdout.readline()) for _ in range(2))
        finally:
            follower.send_signal(signal.SIGINT)

    assert [(event["type"], event["run_id"]) for event in seen] == [
        ("run.started", parent.id),
        ("run.started", child.id),
        ("run.finished", child.id),
    ]
    assert follower.returncode == 0


def test_recorded_text_is_never_syntax(command, ledger, location):
    with ledger.run(agent=HOSTILE, agent_version=HOSTILE, task=HOSTILE, scope=[HOSTILE]) as run:
        goal = run.goal(HOSTILE)
        for name in ("save", "crash", HOSTILE):
            run.execute(name, {"path": HOSTILE}, causes=[goal])
        ledger.reject(run.execute("pay", X).action_id, by=HOSTILE, reason=HOSTILE)
        run.check(HOSTILE, "failed", detail=HOSTILE)
        run.state_change(HOSTILE, HOSTILE)
        run.artifact(HOSTILE, uri=HOSTILE)
    ledger.evaluate(run.id, by=HOSTILE, note=HOSTILE)

    for name in READERS[:-1]:
        shown = command.text(name, "--db", location)
        assert "[red]x[/]" in shown
        assert (shown + command.text(name, "--db", location, "--json")).replace("\n", "").isprintable()
    tokens = MarkdownIt().enable("table").parse(command.text("receipt", "--format", "markdown", "--db", location))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any("red]" in child.content for child in inline if child.type == "text")
    for row in command.text("chain", "--format", "mermaid", "--db", location).splitlines()[1:-2]:
        assert re.fullmatch(r' +n\d+( --> n\d+|\["([\w ,./:·-]|#\d+;)*"\])', row)


@pytest.mark.parametrize("columns", [80, 120])
def test_every_view_fits_the_terminal_and_keeps_a_long_path_whole(command, ledger, location, monkeypatch, columns):
    path = "/srv/projects/billing/services/invoices/src/render/templates.py"
    parent = ledger.run(agent="an-agent-with-rather-a-long-name", task="請求書 " * 60)
    with ledger.run(agent="child", parent=parent) as run:
        for name in ("look", "wipe", "pay", "crash", "stall", "x" * 150):
            run.execute(name, {"path": path})
        for _ in range(2):
            run.execute("save", X, idempotency_key="k")
        ledger.cancel(run.id)
        parent.execute("pay", X)
    monkeypatch.setenv("COLUMNS", str(columns))

    shown = {name: command.text(name, "--db", location) for name in READERS[:4]}
    shown["screen"], shown["receipt"] = shown["receipt"], command.text("receipt", "--all", "--db", location)

    assert all(cell_len(row) <= columns for text in shown.values() for row in text.splitlines())
    assert shown["receipt"].count(path) >= 5
    assert all(row.startswith("│") for row in shown["receipt"][shown["receipt"].index("│ Child") :].splitlines())
    assert re.search(
        r"save +1 succeeded · 1 replayed" if columns == 80 else r"tool +succeeded.*replayed", shown["metrics"]
    )


def test_runs_nested_too_deep_for_a_receipt_are_refused_by_name_and_still_have_a_chain(command, sqlite_path):
    run_ids = [clock.new_id() for _ in range(202)]
    with Ledger(sqlite_path, seal=False) as ledger:
        ledger._store.append(
            [
                RunStarted(originator_id=id, run_id=id, timestamp=clock.now(), agent="a", parent_run_id=parent)
                for parent, id in pairwise([None, *run_ids])
            ]
        )

    code, _, err = command("receipt", run_ids[0], "--db", sqlite_path)

    assert (code, f"run {run_ids[-1]} lies deeper" in err) == (1, True)
    assert run_ids[-1] in command.text("receipt", run_ids[1], "--json", "--db", sqlite_path)
    assert len(command.json("chain", run_ids[0], "--db", sqlite_path)["nodes"]) == 202
