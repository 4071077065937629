"""Whoever reads, and however the index stands, the answers are those of the log."""

import json
import os
import shutil
import tempfile
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st

import projections
from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.run import RunStarted
from ledger._errors import IllegalTransitionError, NotActionableError, StoreError
from ledger._store import Store
from ledger._store.mapper import encode
from projections import _index as index
from projections._index import checking, reading, rows, writing
from projections._metrics import build as measures
from tests.projections.conftest import TOOLS, ByTool, X, cancelled
from tests.support import connect, spawn


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that calls and runs lie across batches and pages, as they do in a large ledger."""
    for module in (checking, reading, writing):
        monkeypatch.setattr(module, "BATCH", 17)
    monkeypatch.setattr(measures, "_ROWS_AT_ONCE", 3)
    monkeypatch.setattr(rows, "_SECTION", 7)


def answers(source):
    return projections.runs(source), projections.runs(source, limit=2), projections.metrics(source)


def from_memory(location):
    with closing(Store(location, "read")) as reader:
        return answers(reader)


def audited(store):
    """The check as it goes when it is handed the envelopes."""
    audit, envelopes = index.Audit(store), [json.loads(row.state) for row in store.scan()]
    for start in range(0, len(envelopes), 23):
        audit.add(start + 1, envelopes[start : start + 23])
    return list(audit.differences())


def work(ledger, runs=2):
    for _ in range(runs):
        with ledger.run(agent="a") as run:
            for name in ("look", "save", "wipe", "pay", "crash", "absent"):
                run.execute(name, X)


class Player:
    """Plays steps in any order. One that the ledger refuses does nothing."""

    STEPS = (*(tool.id for tool in TOOLS), "look", "save", "absent")
    STEPS += ("_run", "_child", "_finish", "_cancel", "_judge", "_goal", "_plain", "_keyed", "_stopped")
    STEPS += ("_approve", "_reject", "_resolve", "_read", "_read")

    def __init__(self, ledger):
        self.ledger, self.runs = ledger, [ledger.run(agent="a")]
        self.actions = [self.runs[0].execute(name, X).action_id for name in ("pay", "crash")]

    def play(self, step, choice):
        ledger, run, action = self.ledger, self.runs[choice % len(self.runs)], self.actions[choice % len(self.actions)]
        special = {
            "_run": lambda: self.runs.append(ledger.run(agent="ab"[choice % 2], task_key="t")),
            "_child": lambda: self.runs.append(ledger.run(agent="child", parent=run)),
            "_finish": run.finish,
            "_cancel": lambda: ledger.cancel(run.id),
            "_judge": run.achieved if choice % 2 else run.missed,
            "_goal": lambda: (goal := run.goal("Win"), choice % 3 and goal.achieved()),
            "_plain": lambda: run.action("Think").__enter__().complete(),
            "_keyed": lambda: run.execute("save", X, idempotency_key="k"),
            "_stopped": lambda: run.execute("save", X, cancel=cancelled()),
            "_approve": lambda: (ledger.approve(action, by="x"), choice % 3 or ledger.resume(action)),
            "_reject": lambda: ledger.reject(action, by="x"),
            "_resolve": lambda: ledger.resolve(action, effect="none", by="x"),
            "_read": lambda: projections.runs(ledger),
        }
        with suppress(IllegalTransitionError, NotActionableError):
            special.get(step, lambda: self.actions.append(run.execute(step, X).action_id))()


@settings(max_examples=12)
@given(steps=st.lists(st.tuples(st.sampled_from(Player.STEPS), st.integers(0, 11)), min_size=12, max_size=40))
def test_memory_the_live_index_a_rebuild_and_a_plain_count_agree(location, steps):
    location += uuid.uuid4().hex[:8]
    with Ledger(location, tools=TOOLS, policy=ByTool(), seal=False) as ledger:
        player = Player(ledger)
        for step in steps:
            player.play(*step)

        in_memory, live = from_memory(location), answers(ledger)
        assert list(index.check(ledger._store)) == audited(ledger._store) == []
        projections.rebuild(ledger)
        assert in_memory == live == answers(ledger)

        (listed, page, found), count = live, Counter(row.topic for row in ledger._store.scan())
        assert page == listed[:2]
        assert all(total == count[f"action.{name}"] for name, total in found.actions)
        for name in ("started", "succeeded", "failed", "denied", "timed_out", "cancelled", "replayed"):
            assert getattr(found.tools, name) == count[f"tool.{name}"]
        assert Counter(found.runs) == Counter(run.status for run in listed)

        head = ledger._store.head()
        assert set(rows.implied(ledger._store, 0, head)) == set(rows.implied_as_of(ledger._store, 0, head, head))
        for days in (0, 2):
            with freeze_time(datetime.now(UTC) + timedelta(days=days)):
                for run in projections.runs(ledger):
                    receipt = projections.receipt(ledger, run.run_id)
                    assert (run.status, run.achieved) == (receipt.outcome.status, receipt.outcome.achieved)
                    assert run.by_status == Counter(call.status for call in receipt.tools)


def test_a_commit_that_stays_open_while_others_write_and_read_is_not_missed(ledger, open_ledger, location):
    work(ledger, 1)
    other, run_id = open_ledger(*TOOLS, policy=ByTool(), seal=False), clock.new_id()
    slow = RunStarted(originator_id=run_id, run_id=run_id, timestamp=clock.now(), agent="slow")

    with ThreadPoolExecutor() as pool:
        with ledger._store.database.transaction() as transaction:
            transaction.append([encode(slow)])
            writing_too = pool.submit(work, other, 1)
            during = pool.submit(answers, location).result()
        writing_too.result()

    live = answers(location)
    projections.rebuild(location)
    assert [run.agent for run in during[0]] == ["a"]
    assert [run.agent for run in live[0]] == ["a", "slow", "a"]
    assert live == answers(location)
    assert live[2].actions.started == 12


def test_a_reader_that_cannot_get_the_lock_answers_from_memory(ledger, location):
    work(ledger, 1)
    answers(ledger)
    work(ledger, 1)
    cursor = writing.cursor_of(ledger._store)

    with ledger._store.database.transaction(writing.CURSOR):
        locked_out = answers(location)

    assert writing.cursor_of(ledger._store) == cursor < ledger._store.head()
    assert locked_out == answers(location)


def test_a_full_disk_does_not_stop_a_reader(sqlite_path):
    with Ledger(sqlite_path, tools=TOOLS, policy=ByTool(), seal=False) as ledger:
        work(ledger)
        with ledger._store.database.transaction() as transaction:
            transaction.execute("PRAGMA max_page_count = 1")

        found = answers(ledger)

        assert writing.cursor_of(ledger._store) == 0
        assert found == answers(sqlite_path)


def test_readers_and_a_rebuild_may_catch_up_at_once(ledger, location):
    work(ledger, 8)
    expected, start = from_memory(location), threading.Barrier(4)

    def rival(rebuilds):
        start.wait()
        if rebuilds:
            projections.rebuild(location)
        return answers(location)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rival, [False, False, False, True])) == [expected] * 4
    assert list(index.check(ledger._store)) == []
    assert writing.cursor_of(ledger._store) == ledger._store.head()


def test_a_reader_starts_again_if_the_index_is_thrown_away_under_it(ledger):
    work(ledger)
    asked = []

    def question(indexes):
        if not asked:
            writing.save(ledger._store, 0, 0, [], 1)
        asked.append(True)
        return len(list(indexes[0].rows(rows.CallRow)))

    assert (index.consult([ledger._store], question), len(asked)) == (12, 2)


@contextmanager
def rows_read(store):
    counts, query = [], store.database.query

    def counted(*arguments):
        counts.append(len(found := query(*arguments)))
        return found

    store.database.query = counted
    yield counts
    del store.database.query


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_receipt_and_a_page_read_no_more_rows_as_the_log_grows(ledger, location, monkeypatch, access):
    monkeypatch.setattr(reading, "_SHORT", 60)
    costs = []
    for more in (4, 12):
        work(ledger, more)
        run_id = projections.receipt(ledger, "last").run_id
        with closing(Store(location, access)) as store, rows_read(store) as counts:
            assert {projections.receipt(store, name).run_id for name in (run_id, run_id[-8:], "last")} == {run_id}
            assert [(run.run_id, run.calls) for run in projections.runs(store, limit=1)] == [(run_id, 6)]
        costs.append(sum(counts))

    assert costs[0] == costs[1]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("UPDATE index_calls_2 SET status = 'succeeded' WHERE status = 'denied'", "differs from the log in status"),
        ("UPDATE index_calls_2 SET effect = 'none' WHERE tool_id = 'save'", "differs from the log in effect"),
        ("UPDATE index_runs_2 SET agent = 'b'", "differs from the log in agent"),
        ("DELETE FROM index_calls_2 WHERE tool_id = 'look'", "lacks a row"),
        ("INSERT INTO index_goals_2 SELECT position, run_id, NULL, 1, 1 FROM index_runs_2", "the log does not imply"),
        ("UPDATE tracking SET notification_id = 9999", "no position of the log"),
    ],
)
def test_a_changed_index_is_found_and_a_rebuild_mends_it(ledger, location, change, problem):
    work(ledger)
    sound = answers(ledger)
    with connect(location) as raw:
        raw.execute(change)

    assert problem in next(index.check(ledger._store)).problem
    assert audited(ledger._store) == list(index.check(ledger._store))
    projections.rebuild(ledger)
    assert (list(index.check(ledger._store)), answers(ledger)) == ([], sound)


def test_a_rebuild_keeps_no_row_that_the_log_does_not_imply(ledger, location):
    work(ledger)
    answers(ledger)
    with connect(location) as raw:
        raw.execute("INSERT INTO index_goals_2 SELECT position + 1, run_id, NULL, 1, 1 FROM index_runs_2")

    projections.rebuild(ledger)

    assert [run.achieved for run in projections.runs(ledger)] == [None, None]


@pytest.mark.parametrize("change", ["DROP TABLE index_goals_2", "ALTER TABLE index_calls_2 DROP COLUMN layer"])
def test_an_index_of_another_shape_is_not_relied_on_and_is_made_again(ledger, location, change):
    work(ledger)
    sound = answers(ledger)
    with connect(location) as raw:
        raw.execute(change)

    assert (from_memory(location), list(index.check(ledger._store))) == (sound, [])
    assert answers(location) == sound
    assert writing.cursor_of(ledger._store) == ledger._store.head()


def test_an_index_row_that_makes_no_sense_is_named_with_its_cure(ledger, location):
    work(ledger)
    answers(ledger)
    with connect(location) as raw:
        raw.execute("UPDATE index_calls_2 SET attempts = 'x'")

    with pytest.raises(StoreError, match="differs from the log in attempts; `ledger rebuild`"):
        projections.metrics(ledger)


EXECUTOR = """
import sys
sys.modules["projections"] = None
from ledger import Grants, Ledger, tool

@tool
def save(path: str) -> None:
    "Write."
    print("ran")

with Ledger(sys.argv[1], tools=[save], policy=Grants({"a": ["save"]})) as ledger, ledger.run(agent="a") as run:
    print([run.execute("save", {"path": "x"}, idempotency_key=key).replayed for key in ("old", "new")])
"""


def test_execution_needs_neither_the_read_side_nor_its_tables(ledger, location):
    with ledger.run(agent="a") as run:
        run.execute("save", X, idempotency_key="old")
    answers(ledger)
    with connect(location) as raw:
        raw.execute("UPDATE index_calls_2 SET status = 'failed', effect = 'none'")

    assert spawn(EXECUTOR, location).communicate()[0] == "ran\n[True, False]\n"


@pytest.mark.parametrize("indexed_first", [True, False])
def test_a_role_with_only_select_gets_the_same_answers(postgres_url, indexed_first):
    role = postgres_url.partition("?schema=")[2]
    with Ledger(postgres_url, tools=TOOLS, policy=ByTool()) as ledger, connect(postgres_url) as raw:
        work(ledger)
        if indexed_first:
            answers(ledger)
        raw.execute(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {role} TO {role}")
        raw.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {role} TO {role}")
        reader = postgres_url.replace("postgres@", f"{role}@")
        work(ledger)

        assert answers(reader) == answers(ledger) == answers(reader)
        assert projections.receipt(reader, "last") == projections.receipt(ledger, "last")


# Root may write anywhere, so it gives that up, once it has imported what another user might not be let to read.
READER = """
import contextlib, io, json, os, pwd, sys
from ledger._cli.app import run

def read(db):
    found = []
    for name in ("runs", "metrics", "receipt", "chain", "events"):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            found.append([run([name, "--json", "--db", db]), out.getvalue()])
    return found

writable = read(sys.argv[1])
with contextlib.redirect_stdout(io.StringIO()):
    run(["rebuild", "--db", sys.argv[1]])
if os.geteuid() == 0:
    os.setuid(pwd.getpwnam("nobody").pw_uid)
print(json.dumps([writable, read(sys.argv[2]), run(["rebuild", "--db", sys.argv[2]])]))
"""


def test_a_user_who_can_only_read_the_file_and_its_folder_gets_the_same_answers(sqlite_path):
    with Ledger(sqlite_path, tools=TOOLS, policy=ByTool(), seal=False) as ledger:
        work(ledger)
        answers(ledger)
        work(ledger)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(sqlite_path, folder))
        copy.chmod(0o444)
        copy.parent.chmod(0o555)
        before = copy.read_bytes()

        writable, read_only, rebuilt = json.loads(spawn(READER, sqlite_path, copy).communicate()[0])

        assert read_only == writable
        assert ([code for code, _ in read_only], rebuilt) == ([0] * 5, 1)
        assert (os.listdir(folder), copy.read_bytes()) == ([copy.name], before)


def test_the_short_cut_for_routine_calls_tells_their_shapes_apart(ledger):
    work(ledger, 3)
    store, head = ledger._store, ledger._store.head()

    found = rows.implied(store, 0, head)

    assert sorted(found) == sorted(rows.implied_as_of(store, 0, head, head))
    effects = {(row.tool_id, row.effect) for row in found if type(row) is rows.CallRow and row.status == "succeeded"}
    assert effects == {("look", "none"), ("save", "applied")}
