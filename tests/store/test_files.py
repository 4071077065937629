"""A SQLite file that is deleted or replaced while it is open."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from ledger import Ledger, OutcomeNotRecorded, StoreError, tool
from ledger import _clock as clock
from ledger._proof.copying import copy
from ledger._store import Store
from tests.frozen.formats import FOLDERS, thaw_sqlite
from tests.store.writes import pay, row, shop
from tests.support import AllowAll, connect, spawn

MISHAPS = {
    "deleted": lambda path, backup: path.unlink(),
    "deleted with its folder": lambda path, backup: shutil.rmtree(path.parent),
    "moved with its folder": lambda path, backup: path.parent.rename(backup.with_name("elsewhere")),
    "replaced": lambda path, backup: backup.rename(path),
    "overwritten": lambda path, backup: spawn(
        "import shutil, sys; shutil.copyfile(*sys.argv[1:])", backup, path
    ).communicate(),
    "emptied": lambda path, backup: os.truncate(path, 0),
    "without its log": lambda path, backup: os.remove(f"{path}-wal"),
    "without its log's index": lambda path, backup: os.remove(f"{path}-shm"),
}


@pytest.fixture
def used(tmp_path):
    """A ledger that has grown since its backup."""
    (tmp_path / "data").mkdir()
    path, backup = tmp_path / "data" / "ledger.db", tmp_path / "backup.db"
    with shop(path, []) as ledger, ledger.run(agent="a") as run:
        copy(ledger._store, backup)
        for number in range(10):
            pay(run, f"old-{number}")
    return path, backup


@pytest.mark.parametrize("mishap", MISHAPS)
def test_no_tool_runs_once_the_file_is_gone(used, mishap):
    with shop(used[0], paid := []) as ledger:
        run = ledger.run(agent="a")
        pay(run, "A")

        MISHAPS[mishap](*used)

        for _ in range(2):
            with pytest.raises(StoreError, match="while it was open"):
                run.execute("pay", {"order": "B"})
    assert paid == ["A"]


def test_a_call_during_which_the_file_goes_says_that_its_outcome_is_not_recorded(sqlite_path):
    ledger = Ledger(sqlite_path, tools=[tool(id="clean")(lambda: os.remove(sqlite_path))], policy=AllowAll())

    with ledger, pytest.raises(OutcomeNotRecorded):
        ledger.run(agent="a").execute("clean")


@pytest.mark.parametrize("other", ["its backup", "another ledger"])
def test_a_file_that_was_overwritten_between_connections_is_not_taken_for_ours(used, other):
    path, backup = used
    if other == "another ledger":
        Store(backup := backup.with_name("other.db")).close()
    with closing(Store(path)) as store:
        if other == "its backup":
            store.database.append([row()])
        store.close()  # As before a fork.
        shutil.copyfile(backup, path)

        with pytest.raises(StoreError, match="was replaced"):
            store.database.append([row()])


def test_a_reader_does_not_go_on_showing_a_file_that_was_replaced(used):
    with closing(Store(used[0], "read")) as store:
        MISHAPS["replaced"](*used)

        with pytest.raises(StoreError, match="was replaced"):
            store.head()


def test_what_sqlite_itself_does_to_the_files_is_no_mishap(used):
    with closing(Store(used[0])) as store, connect(str(used[0])) as raw:
        head = store.head()
        for statement in ("PRAGMA wal_checkpoint", "DELETE FROM contents", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            raw.execute(statement).fetchall()
            (used[0].parent / statement).touch()

            assert store.database.append([row()]) == (head := head + 1)


def fill_log(store):
    """Until SQLite has moved the log into the file, and has begun it again."""
    for _ in range(30):
        store.database.append([row(body=bytes(4000), keys=(clock.new_id(),)) for _ in range(25)])


@pytest.mark.parametrize("since", ["nothing", "a write", "a full log", "another writer's full log"])
@pytest.mark.parametrize("made_by", ["copy", "VACUUM INTO", "cp"])
def test_a_file_whose_log_has_filled_takes_no_write_once_overwritten(tmp_path, made_by, since):
    path, backup = tmp_path / "ledger.db", tmp_path / "backup.db"
    with closing(Store(path)) as store, closing(Store(path)) as other:
        fill_log(store)
        if made_by == "copy":
            copy(store, backup)
        elif made_by == "cp":
            subprocess.run(["cp", path, backup], check=True)
        else:
            with connect(str(path)) as raw:
                raw.execute("VACUUM INTO ?", (str(backup),))
        if since == "a write":
            store.database.append([row()])
        elif since != "nothing":
            fill_log(store if since == "a full log" else other)

        subprocess.run(["cp", backup, path], check=True)

        if made_by == "cp" and since in ("nothing", "a write"):  # The very same bytes.
            assert store.database.append([row()]) == store.head()
        else:
            with pytest.raises(StoreError, match="was overwritten"):
                store.database.append([row()])


def test_a_copy_that_is_sound_and_up_to_date_is_still_another_file(tmp_path):
    path, backup = tmp_path / "ledger.db", tmp_path / "backup.db"
    with closing(Store(path)) as store, connect(str(path)) as raw:
        store.database.append([row()])
        copy(store, backup)
        raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        subprocess.run(["cp", backup, path], check=True)

        with pytest.raises(StoreError, match="was overwritten"):
            store.database.append([row()])


def test_writers_that_move_the_log_into_the_file_neither_alarm_each_other_nor_lose_their_locks(tmp_path):
    filling = """
        import sys
        from ledger._store import Store
        from tests.store.test_files import fill_log
        store = Store(sys.argv[1])
        for _ in range(4):
            fill_log(store)
        store.close()
    """
    with closing(Store(path := tmp_path / "ledger.db")) as store:
        fill_log(store)
        others = [spawn(filling, path) for _ in range(2)]
        for _ in range(4):
            fill_log(store)
        for other in others:
            other.communicate()

        assert [other.returncode for other in others] == [0, 0]
        assert os.path.exists(f"{path}-wal")  # Whoever closes and finds no lock on the file removes it.
        assert store.database.append([row()]) == 13 * 750 + 1


def test_a_file_of_the_first_release_is_marked_once_it_is_written_to(tmp_path):
    path, backup = thaw_sqlite(FOLDERS[0], tmp_path), tmp_path / "backup.db"
    shutil.copyfile(path, backup)
    with closing(Store(path)) as store:
        store.database.append([row()])
        subprocess.run(["cp", backup, path], check=True)

        with pytest.raises(StoreError, match="was overwritten"):
            store.database.append([row()])
