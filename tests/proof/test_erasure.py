import io
import random
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time

import projections
from ledger import ConfigurationError, IllegalTransitionError
from ledger import _clock as clock
from ledger._store import scrub
from projections import verify
from tests.proof import scene
from tests.proof.scene import ANN
from tests.support import connect


def everything(location):
    if not location.startswith("postgresql://"):
        # SQLite's locks would be lost if this process opened and closed the files itself.
        return subprocess.run(["cat", *Path(location).parent.glob("ledger.db*")], capture_output=True).stdout
    with connect(location) as connection:
        return repr(
            [connection.execute(f"SELECT * FROM {name}").fetchall() for name in scene.tables(location)]
        ).encode()


def test_an_erased_subject_is_nowhere_and_the_record_still_stands(location, command):
    made = scene.record(location)
    projections.rebuild(location)
    before = projections.receipt(location, made.run)
    with scene.opened(location) as bystander:
        scene.grow(bystander, 1)
        started = projections.metrics(location).tools.started
        assert ANN.encode() in everything(location)

        flags = ["--subject", ANN, "--reason", f"asked by {ANN.upper()}", "--by", ANN, "--yes", "--json"]
        code, done, _ = command("erase", "--db", location, *flags)

        assert (code, done["runs"], done["approvals_expired"]) == (0, [made.run, made.child], 1)
        assert ANN.encode() not in everything(location).lower()
        assert bystander._store.run_events(made.run)[-1].said("reason") == "asked by [erased]"
        assert bystander._store.action(made.waiting).failure(clock.now()).reason == "approval_expired"
    report, after = verify(location), projections.receipt(location, made.run)
    assert (report.verdict, report.erased, report.unsealed) == ("intact", done["contents"], 0)
    assert after.task.summary == after.children[0].task.summary == "[erased]"
    assert [row.name for row in after.tools] == [row.name for row in before.tools]
    assert projections.metrics(location).tools.started == started
    assert projections.receipt(location, made.last).task.summary == "after"


def test_rows_that_earlier_erasures_moved_leave_no_copies(sqlite_path):
    chance = random.Random(1)
    with scene.opened(sqlite_path, seal=False) as ledger:
        runs = [ledger.run(agent="a") for _ in range(12)]
        for _ in range(500):
            number = chance.randrange(12)
            runs[number].execute("note", {"text": f"<person-{number}>" * chance.randrange(1, 30)})

        for number, run in enumerate(runs):
            ledger.erase(run_id=run.id, reason="test")
            assert f"<person-{number}>".encode() not in everything(sqlite_path)


def test_a_reader_that_keeps_old_pages_alive_is_reported(sqlite_path, command, monkeypatch):
    scene.record(sqlite_path)
    monkeypatch.setattr(scrub, "READER_PATIENCE", 0.01)
    erase = ["erase", "--db", sqlite_path, "--subject", ANN, "--reason", "asked", "--yes"]
    with closing(sqlite3.connect(sqlite_path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM contents").fetchall()

        code, _, message = command(*erase)
        assert (code, "may still be" in message, ANN.encode() in everything(sqlite_path)) == (1, True, True)

        reader.execute("COMMIT")
        assert command(*erase)[0] == 0
        assert ANN.encode() not in everything(sqlite_path)


def test_nothing_is_erased_by_a_dry_run_or_without_a_yes(sqlite_path, command, monkeypatch):
    made = scene.record(sqlite_path)
    erase = ["erase", "--db", sqlite_path, "--run", made.run[-8:]]

    code, out, _ = command(*erase, "--dry-run")
    assert (code, out.startswith("Would erase"), made.child in out) == (0, True, True)
    assert command(*erase, "--yes")[0] == command(*erase, "--subject", ANN, "--reason", "x")[0] == 2
    for answer in ("", "n\n", "\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert command(*erase, "--reason", "asked")[0] == 1
    assert (verify(sqlite_path).events, verify(sqlite_path).erased) == (made.size, 0)

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert command(*erase, "--reason", f"{ANN} asked")[0] == 0
    assert ANN.encode() not in everything(sqlite_path)


def test_a_hold_blocks_erasure_of_a_run_and_its_children_until_lifted(location, command):
    made = scene.record(location)
    erase = ["erase", "--db", location, "--reason", "asked", "--yes"]

    assert command("hold", made.run, "--db", location, "--reason", "dispute")[0] == 0

    assert [(row["run_id"], row["reason"]) for row in command("hold", "--db", location, "--json")[1]] == [
        (made.run, "dispute")
    ]
    for choice in (["--run", made.run], ["--run", made.child], ["--subject", ANN]):
        code, _, message = command(*erase, *choice)
        assert (code, "on hold" in message, verify(location).erased) == (1, True, 0)
    code, done, _ = command(*erase, "--older-than", "0s", "--json")
    assert (code, done["runs"], done["held"]) == (0, [made.first, made.last], [made.run, made.child])
    assert command("hold", made.run, "--lift", "--db", location)[0] == 0
    assert command("hold", made.run, "--lift", "--db", location)[0] == 1
    assert command(*erase, "--subject", ANN)[0] == 0
    assert ANN.encode() not in everything(location)
    assert verify(location).verdict == "intact"


def test_a_hold_on_a_child_stops_the_erasure_of_its_parent_by_id(sqlite_path):
    made = scene.record(sqlite_path)
    with scene.opened(sqlite_path) as ledger:
        ledger.hold(made.child)

        with pytest.raises(IllegalTransitionError, match=made.child):
            ledger.erase(run_id=made.run, reason="asked")

    assert verify(sqlite_path).erased == 0


def test_age_is_that_of_a_runs_last_activity(sqlite_path):
    with scene.opened(sqlite_path, seal=False) as ledger:
        with freeze_time(datetime.now(UTC) - timedelta(days=200)):
            old, revived = scene.grow(ledger, 1), ledger.run(agent="a", task="long")
        revived.execute("note", {"text": "today"})
        scene.grow(ledger, 1)

        assert ledger.erase(older_than=timedelta(days=180), reason="retention").runs == [old]
        assert ledger.erase(older_than=timedelta(days=180), reason="retention").runs == []


def test_an_erasure_covers_only_its_own_run_and_only_what_came_before(location):
    with scene.opened(location) as ledger:
        run, other = ledger.run(agent="a", subjects=[ANN]), ledger.run(agent="a")
        run.execute("pay", {"text": "x"}, idempotency_key="shared")
        ledger.reject(next(e for e in ledger._store.run_events(run.id) if e.type == "key.claimed").action_id, by="b")
        other.execute("note", {"text": "x"}, idempotency_key="shared")
        run.execute("note", {"text": ANN}, idempotency_key="k")
        ledger.erase(subject=ANN, reason="asked")
        assert not any(event.erased for event in ledger._store.run_events(other.id))
        assert other.execute("note", {"text": ANN[:3]}, idempotency_key="k").error.code == "idempotency_conflict"

        run.check(ANN, "passed")
        late = ledger.seal().size
        scene.tamper(location, "DELETE FROM contents WHERE position = ?", late)
        assert verify(location).position == late

        assert ledger.erase(subject=ANN, reason="again").runs == [run.id]
    assert verify(location).verdict == "intact"


@pytest.mark.parametrize(
    "choice", [{}, {"subject": ""}, {"subject": "a", "run_id": "b"}, {"older_than": 5}, {"older_than": timedelta.max}]
)
def test_a_request_that_is_not_clear_is_refused(sqlite_path, choice):
    with scene.opened(sqlite_path) as ledger, pytest.raises(ConfigurationError):
        ledger.erase(reason="asked", **choice)


def test_erased_content_that_is_put_back_is_found_and_can_be_erased_again(location):
    made = scene.record(location)
    position, body = next(row for row in scene.tamper(location, "SELECT * FROM contents") if ANN.encode() in row[1])
    with scene.opened(location) as ledger:
        ledger.erase(subject=ANN, reason="asked")

        scene.tamper(location, "INSERT INTO contents VALUES (?, ?)", position, body)

        assert verify(location).position == position
        assert ledger.erase(subject=ANN, reason="again").runs == [made.run]
    assert (verify(location).verdict, ANN.encode() in everything(location)) == ("intact", False)
