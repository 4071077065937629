import os
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest

import projections
from ledger import ConfigurationError, Ledger, StoreError
from ledger import _clock as clock
from ledger._store import Store
from tests.support import connect, spawn, types
from tests.support.postgres import free_port


@pytest.mark.parametrize("text", [b"x", b"name,amount\n" * 100])
def test_a_file_that_is_not_a_ledger_is_named_and_left_alone(tmp_path, text):
    (tmp_path / "notes").write_bytes(text)

    with pytest.raises(StoreError, match="notes is not a ledger"):
        Ledger(tmp_path / "notes")

    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("notes", text)]


def test_someone_elses_database_is_left_alone(sqlite_path):
    with connect(sqlite_path) as other:
        other.execute("CREATE TABLE orders (id)")
    before = Path(sqlite_path).read_bytes()

    with pytest.raises(StoreError, match="database of something else"):
        Ledger(sqlite_path)

    assert Path(sqlite_path).read_bytes() == before


def test_a_bad_location_is_named(tmp_path):
    for location, complaint in ((tmp_path, "not a file"), (tmp_path / "no" / "l.db", "folder does not exist")):
        with pytest.raises(StoreError, match=complaint):
            Ledger(location)
    with pytest.raises(ConfigurationError, match="durable"):
        Ledger(":memory:")


@pytest.mark.parametrize("access", ["read", "write"])
def test_only_a_writer_creates_a_ledger(location, access, tmp_path):
    with pytest.raises(StoreError, match="there is no ledger"):
        Store(location, access)

    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/x@127.0.0.1:{port}/db",
        "postgresql://me:hunter2?x@127.0.0.1:{port}/db",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_an_unreachable_server_is_reported_without_its_password(url):
    with pytest.raises((StoreError, ConfigurationError), match=r"cannot reach|URL") as refusal:
        Ledger(url.format(port=free_port()))

    assert "hunter2" not in f"{refusal.value} {refusal.value.__cause__}"


def test_a_newer_format_is_refused_by_name(open_ledger, location):
    open_ledger().close()
    with connect(location) as raw:
        sqlite = isinstance(raw, sqlite3.Connection)
        raw.execute("DROP TRIGGER ledger_meta_no_update" if sqlite else "DROP TRIGGER append_only ON ledger_meta")
        raw.execute("UPDATE ledger_meta SET value = '2' WHERE name = 'format'")

    with pytest.raises(StoreError, match="format 2, and this release reads format 1"):
        open_ledger()


def test_a_reader_passes_over_what_it_does_not_know_and_imports_nothing(open_ledger):
    ledger = open_ledger()
    run = ledger.run(agent="a")
    for state in (b'{"type":"antigravity:fly","v":1}', b'{"type":"check.recorded","v":2}'):
        ledger._store.database.append([(clock.new_id(), 1, "antigravity:fly", state, None, [run.id])])

    assert len(types(ledger, run.id)) == 3
    assert [event.type for event in ledger._store.run_events(run.id)] == ["run.started"]


@pytest.mark.parametrize("statement", ["UPDATE stored_events SET topic = 'x'", "DELETE FROM stored_events"])
def test_the_database_refuses_to_change_events(open_ledger, location, statement):
    open_ledger().run(agent="a")

    with connect(location) as raw, pytest.raises(Exception, match="append-only"):
        raw.execute(statement)


def test_the_librarys_environment_variables_change_nothing(open_ledger, monkeypatch):
    monkeypatch.setenv("COMPRESSOR_TOPIC", "eventsourcing.compressor:ZlibCompressor")
    monkeypatch.setenv("PERSISTENCE_MODULE", "no.such.module")
    ledger = open_ledger()

    ledger.run(agent="a")

    assert ledger._store.notification_log.select(2, 1)[0].state.startswith(b'{"type":"run.started"')


def test_files_are_private_and_commits_are_synced(sqlite_path, tmp_path):
    previous = os.umask(0)
    try:
        ledger = Ledger(sqlite_path)
        ledger.run(agent="a")
    finally:
        os.umask(previous)

    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
    with ledger, ledger._store.database.transaction() as transaction:
        assert transaction.execute("PRAGMA synchronous") == [(2,)]


def test_postgres_commits_are_synced_even_where_the_default_is_not_to(postgres_url):
    ledger = Ledger(f"{postgres_url}&options=-csynchronous_commit%3Doff")

    with ledger, ledger._store.database.transaction() as transaction:
        assert transaction.execute("SHOW synchronous_commit") == [("on",)]


def test_a_ledger_can_be_written_while_the_interpreter_exits(sqlite_path):
    program = """
        import atexit, sys
        atexit.register(lambda: run.finish("failed"))  # The first to register is the last to run.
        from ledger import Ledger
        run = Ledger(sys.argv[1]).run(agent="a")
    """

    assert spawn(program, sqlite_path, stderr=subprocess.PIPE).communicate() == ("", "")
    assert [run.status for run in projections.runs(sqlite_path)] == ["failed"]


def test_a_read_only_reader_follows_writers_and_leaves_no_trace(sqlite_path, tmp_path):
    with Ledger(sqlite_path, seal=False) as ledger:
        ledger.run(agent="a")
    files = sorted(tmp_path.iterdir())
    reader = Store(sqlite_path, "read")

    assert (reader.head(), sorted(tmp_path.iterdir())) == (1, files)
    with ledger:
        ledger.run(agent="a")
    assert reader.head() == 2
    with ledger:
        ledger.run(agent="a")
        assert reader.head() == 3
    reader.close()


def test_a_damaged_schema_is_reported_as_damage(sqlite_path):
    Store(sqlite_path).close()
    file = Path(sqlite_path)
    file.write_bytes(file.read_bytes().replace(b"CREATE TABLE contents", b"CREATE \xffABLE contents"))

    with pytest.raises(StoreError, match="is damaged"):
        Store(sqlite_path)
