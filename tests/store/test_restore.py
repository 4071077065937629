import json
import os
import stat
from contextlib import closing
from pathlib import Path

import pytest

import projections
from ledger import ConfigurationError, StoreError
from ledger._proof.copying import copy
from ledger._proof.restoring import restore
from ledger._store import Store
from tests.store.writes import pay, shop
from tests.support import cli, connect, spawn

WORKING = """
    import sys
    from tests.store.writes import pay, shop
    run = shop(sys.argv[1], []).run(agent="later")
    for number in range(20):
        pay(run, str(number))
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def backup(sqlite_path, tmp_path):
    with shop(sqlite_path, [], seal=True) as ledger:
        with ledger.run(agent="first") as run:
            pay(run, "A")
        ledger.seal()
        copy(ledger._store, tmp_path / "backup.db")
    return tmp_path / "backup.db"


def restored(backup, location, *progress):
    with closing(Store(backup, "read")) as store:
        return restore(store, location, *progress)


def agents(location):
    return sorted(run.agent for run in projections.runs(location))


def test_a_backup_takes_the_place_of_a_crashed_ledger_which_is_kept(backup, sqlite_path):
    with spawn(WORKING, sqlite_path, stdin=-1) as crashing:
        crashing.stdout.readline()
        crashing.kill()
    assert os.path.getsize(f"{sqlite_path}-wal")
    os.chmod(sqlite_path, 0o640)

    done = cli("restore", backup, "--db", sqlite_path, "--json")

    assert (done.returncode, done.stderr) == (0, "")
    assert (agents(sqlite_path), agents(json.loads(done.stdout)["kept"])) == (["first"], ["first", "later"])
    assert projections.verify(sqlite_path).verdict == "intact"
    assert stat.S_IMODE(os.stat(sqlite_path).st_mode) == 0o640
    with shop(sqlite_path, []) as ledger:
        assert pay(ledger.run(agent="first"), "A").replayed


@pytest.mark.parametrize("left", ["only its log", "rubbish"])
def test_whatever_is_left_of_the_old_ledger_does_not_reach_the_new(backup, sqlite_path, left):
    with spawn(WORKING, sqlite_path, stdin=-1) as crashing:
        crashing.stdout.readline()
        crashing.kill()
    os.remove(sqlite_path)
    if left == "rubbish":
        with open(sqlite_path, "wb") as file:
            file.write(b"rubbish" * 1000)

    kept = restored(backup, sqlite_path).kept

    assert (kept is None) == (left == "only its log")
    assert (agents(sqlite_path), projections.verify(sqlite_path).verdict) == (["first"], "intact")


def test_a_ledger_that_another_process_has_open_is_left_alone(backup, sqlite_path):
    with spawn(WORKING, sqlite_path, stdin=-1) as working:
        working.stdout.readline()

        with pytest.raises(StoreError, match="open in another process"):
            restored(backup, sqlite_path)

    assert agents(sqlite_path) == ["first", "later"]


def test_sealed_events_that_are_lost_are_not_hidden(backup, sqlite_path):
    with shop(sqlite_path, [], seal=True) as ledger:
        ledger.run(agent="later").finish("failed")
        ledger.seal()

    done = cli("restore", backup, "--db", sqlite_path)

    assert (done.returncode, "lacks 2 sealed events" in done.stderr) == (0, True)
    assert projections.verify(sqlite_path).verdict == "broken"


def test_a_restore_that_fails_changes_nothing(backup, sqlite_path, tmp_path):
    before = sorted(tmp_path.iterdir()), os.stat(sqlite_path).st_ino

    with pytest.raises(ZeroDivisionError):
        restored(backup, sqlite_path, lambda *_: 1 / 0)
    with pytest.raises(ConfigurationError, match="same file"):
        restored(sqlite_path, sqlite_path)
    with pytest.raises(StoreError, match="No such file"):
        restored(backup, str(tmp_path / "nowhere" / "ledger.db"))
    with connect(str(backup)) as raw:
        raw.execute("DELETE FROM contents")
    with pytest.raises(StoreError, match=r"nothing was restored, because .* is broken"):
        restored(backup, sqlite_path)

    assert (sorted(tmp_path.iterdir()), os.stat(sqlite_path).st_ino) == before


@pytest.mark.parametrize(
    ("there", "said"),
    [("a ledger", "holds a different ledger"), ("text", "is not a ledger"), ("a database", "is not a ledger")],
)
def test_something_else_is_replaced_only_by_force(backup, tmp_path, there, said):
    path = tmp_path / "other"
    if there == "a ledger":
        with shop(path, []) as ledger:
            ledger.run(agent="other").finish("failed")
    elif there == "text":
        path.write_text("Buy milk.\n")
    else:
        with connect(str(path)) as raw:
            raw.execute("CREATE TABLE customers (name)")
    before = path.read_bytes()

    with pytest.raises(StoreError, match=f"{said}.*--force"):
        restored(backup, str(path))
    assert path.read_bytes() == before

    done = cli("restore", backup, "--db", path, "--force", "--json")
    assert (agents(str(path)), Path(json.loads(done.stdout)["kept"]).read_bytes()) == (["first"], before)


def test_what_holds_nothing_needs_no_force_and_a_folder_is_never_replaced(backup, tmp_path):
    (tmp_path / "blank").touch()
    Store(tmp_path / "new").close()

    assert [restored(backup, str(tmp_path / name)).events for name in ("blank", "new")] == [10, 10]
    with pytest.raises(StoreError, match="not a file"):
        restored(backup, str(tmp_path))


def test_a_schema_is_restored_only_once_it_is_vacant(backup, postgres_url):
    assert restored(backup, postgres_url).events == 10

    with pytest.raises(StoreError, match="ALTER SCHEMA"):
        restored(backup, postgres_url)
    assert agents(postgres_url) == ["first"]
