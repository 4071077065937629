"""What a watched call leaves on record, however it ends."""

import asyncio
import threading
import time

import pytest

from ledger import ConfigurationError, Retry, Sandbox, ToolError, tool
from ledger._watch import outbox, windows
from tests.watch.conftest import changes, digest


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "work").mkdir()
    (made / "old").write_text("old")
    return made


def named(ledger, run):
    found = changes(ledger._store, run.id)
    return [(one.action_id, one.change_type, one.said("target").rpartition("/")[2]) for one in found]


def test_each_file_is_on_record_with_its_digests_and_what_came_between_calls_is_nobodys(open_ledger, folder):
    @tool(watch=[folder])
    async def write(name: str) -> None:
        (folder / name).write_text("new")

    ledger = open_ledger(write)
    with ledger.run(agent="a") as run:
        first = run.execute("write", {"name": "old"})
        (folder / "old").unlink()
        second = asyncio.run(run.aexecute("write", {"name": "fresh"}))

    assert named(ledger, run) == [
        (first.action_id, "modified", "old"),
        (None, "deleted", "old"),
        (second.action_id, "created", "fresh"),
    ]
    change = changes(ledger._store, run.id)[0].file_change
    assert (change.path, change.before.sha256, change.after.sha256) == (f"{folder}/old", digest(b"old"), digest(b"new"))


@pytest.mark.parametrize(
    ("told", "writes", "effect"),
    [("none", True, "applied"), ("unknown", True, "unknown"), ("unknown", False, "unknown"), ("none", False, "none")],
)
def test_a_change_refutes_the_tools_word_but_watching_settles_no_doubt(open_ledger, folder, told, writes, effect):
    @tool(watch=[folder], retry=Retry(attempts=2, backoff_ms=1))
    def fail() -> None:
        if writes:
            (folder / "half").write_text("x")
        raise ToolError("broke", "halfway", effect=told)

    ledger = open_ledger(fail)
    with ledger.run(agent="a") as run:
        result = run.execute("fail")

    action = ledger._store.action(result.action_id)
    assert (result.status, result.effect, action.effect) == ("failed", effect, effect)
    assert len(action.attempts) == (2 if effect == "none" else 1)
    assert named(ledger, run) == [(result.action_id, "created", "half")] * writes


@pytest.mark.parametrize("status", ["timed_out", "cancelled"])
def test_a_tool_that_outlasts_its_call_is_measured_then_and_again_when_it_ends(open_ledger, folder, status):
    go_on, cancel, ended = threading.Event(), threading.Event(), threading.Event()

    @tool(watch=[folder], timeout_ms=500 if status == "timed_out" else 60_000)
    def slow() -> None:
        (folder / "early").write_text("x")
        status == "cancelled" and cancel.set()
        go_on.wait(60)
        (folder / "late").write_text("x")

    ledger = open_ledger(slow, observers=[lambda event: event.type == "tool.late_outcome" and ended.set()])
    with ledger.run(agent="a") as run:
        result = run.execute("slow", cancel=cancel)
        early = named(ledger, run)
        go_on.set()
        assert ended.wait(60)

    assert (result.status, result.effect, early) == (status, "unknown", [(result.action_id, "created", "early")])
    assert named(ledger, run) == [*early, (result.action_id, "created", "late")]
    assert windows.open_windows() == []


@pytest.mark.parametrize("inner", ["", "sub"])
def test_what_changes_while_calls_overlap_belongs_to_both_and_says_so(open_ledger, folder, inner):
    (folder / "sub").mkdir()

    @tool(watch=[folder / inner])
    def short() -> None:
        (folder / "sub/both").write_text("x")

    @tool(watch=[folder])
    def long() -> str:
        (folder / "sub/alone").write_text("x")
        return run.execute("short").action_id

    ledger = open_ledger(long, short)
    with ledger.run(agent="a") as run:
        outer = run.execute("long")
        run.execute("short")

    found = [one.shared_with for one in changes(ledger._store, run.id)]
    assert list(zip(named(ledger, run), found, strict=True)) == [
        ((outer.output, "created", "both"), (outer.action_id,)),
        ((outer.action_id, "created", "alone"), None),
        ((outer.action_id, "created", "both"), (outer.output,)),
    ]


def test_a_read_is_not_watched(open_ledger, folder, ledger_home):
    ledger = open_ledger(tool(lambda: time.time(), id="look", action_class="read", watch=[folder]))
    with ledger.run(agent="a") as run:
        assert run.execute("look").ok

    assert not (ledger_home / "files").exists()


def test_a_call_whose_folder_cannot_be_watched_does_not_run(open_ledger, folder, tmp_path):
    ran = []
    ledger = open_ledger(tool(lambda: ran.append(1), id="write", watch=[folder]))
    folder.rename(tmp_path / "elsewhere")
    folder.symlink_to(tmp_path / "elsewhere")

    with ledger.run(agent="a") as run:
        result = run.execute("write")

    assert (result.error.code, result.effect, ran) == ("watch_unavailable", "none", [])
    assert str(folder) in result.error.message


def test_a_long_list_is_recorded_in_parts(open_ledger, folder, monkeypatch):
    monkeypatch.setattr(outbox, "PART", 4)
    ledger = open_ledger(tool(lambda: [(folder / f"f{n}").touch() for n in range(9)], id="many", watch=[folder]))

    with ledger.run(agent="a") as run:
        result = run.execute("many")

    assert named(ledger, run) == [(result.action_id, "created", f"f{n}") for n in range(9)]
    assert ledger._store.action(result.action_id).attempts[0].measured.part == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"watch": "src"}, "must be a list of paths"),
        ({"watch": [""]}, "must be a list of paths"),
        ({"isolation": "sandbox"}, "thread, process or a Sandbox"),
        ({"isolation": Sandbox(write=["."]), "action_class": "read"}, "it is a read"),
    ],
)
def test_a_wrong_declaration_is_refused(options, words):
    with pytest.raises(ConfigurationError, match=words):
        tool(lambda: None, id="t", **options)
