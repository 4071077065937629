"""A SQLite file that is too large to rewrite while writers wait."""

import random
import sqlite3
from contextlib import closing

import pytest

from ledger._store import scrub
from tests.proof import scene
from tests.proof.scene import ANN
from tests.proof.test_erasure import everything
from tests.proof.test_subjects import verdict


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(scrub, "QUICKLY_REWRITTEN", 0)


def test_the_copies_that_a_row_left_behind_when_it_was_moved_go_too(sqlite_path, monkeypatch):
    chance = random.Random(3)
    with scene.opened(sqlite_path, seal=False) as ledger:
        runs = [ledger.run(agent="a") for _ in range(12)]
        for _ in range(600):
            number = chance.randrange(12)
            runs[number].check(f"<person-{number}>" * chance.randrange(1, 60), "passed")
        with monkeypatch.context() as only_deleting:
            only_deleting.setattr(scrub, "_zero_slack", lambda path: 0)
            for number, run in enumerate(runs):
                ledger.erase(run_id=run.id, reason="test")
                if (text := f"<person-{number}>".encode()) in everything(sqlite_path):
                    break
            else:
                pytest.skip("this SQLite left no copy")

        rewrites = ledger._store.database.query("PRAGMA schema_version")  # A VACUUM counts this up.
        assert ledger.erase(run_id=run.id, reason="again").residue is None
        scene.grow(ledger, 3)

        assert text not in everything(sqlite_path)
        assert ledger._store.database.query("PRAGMA integrity_check") == [("ok",)]
        assert ledger._store.database.query("PRAGMA schema_version") == rewrites
    assert verdict(sqlite_path) == "intact"


@pytest.mark.parametrize("setting", ["page_size=512", "page_size=65536", "auto_vacuum=FULL"])
def test_what_another_program_deleted_carelessly_goes_too(sqlite_path, setting):
    scene.record(sqlite_path)
    with closing(sqlite3.connect(sqlite_path, isolation_level=None)) as other:
        other.executescript(f"PRAGMA journal_mode=DELETE; PRAGMA {setting}; VACUUM; PRAGMA secure_delete=OFF")
        other.execute("CREATE TABLE notes (text)")
        other.executemany("INSERT INTO notes VALUES (?)", [("a",), (ANN,), ("b",), (ANN * 20_000,)])
        other.execute("DELETE FROM notes WHERE length(text) > 1")
    with scene.opened(sqlite_path) as ledger:
        assert ledger.erase(subject=ANN, reason="asked").residue is None

        assert ANN.encode() not in everything(sqlite_path)
        assert ledger._store.database.query("SELECT text FROM notes") == [("a",), ("b",)]
        assert ledger._store.database.query("PRAGMA integrity_check") == [("ok",)]


def test_a_reader_that_keeps_old_pages_alive_is_reported(sqlite_path, monkeypatch):
    scene.record(sqlite_path)
    monkeypatch.setattr(scrub, "READER_PATIENCE", 0.01)
    with scene.opened(sqlite_path) as ledger, closing(sqlite3.connect(sqlite_path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM contents").fetchall()
        assert "in the middle of reading" in ledger.erase(subject=ANN, reason="asked").residue

        reader.execute("COMMIT")
        assert ledger.erase(subject=ANN, reason="asked").residue is None
        assert ANN.encode() not in everything(sqlite_path)
