"""A SQLite file that is deleted or replaced while it is open."""

import os
import shutil
from contextlib import closing

import pytest

from ledger import Ledger, OutcomeNotRecorded, StoreError, tool
from ledger._proof.copying import copy
from ledger._store import Store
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
