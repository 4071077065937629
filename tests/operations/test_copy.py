import io
import json
import os
import threading
from contextlib import closing

import pytest
from eventsourcing.persistence import Tracking

import projections
from ledger import Ledger, LedgerError, StoreError, tool
from ledger._proof.copying import copy
from ledger._proof.sealer import Sealer
from ledger._store import Store
from projections import verify
from projections._bundle import write_bundle
from tests.support import AllowAll, cli, connect

echo = tool(id="echo")(lambda text: text)


@pytest.fixture(params=["sqlite", "postgres"])
def elsewhere(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "copy.db")
    return request.getfixturevalue("postgres_url") + "_copy"


def work(ledger, key="k", subject="s1"):
    with ledger.run(agent="a", subjects=[subject]) as run:
        return run.id, run.execute("echo", {"text": f"nul\0 {subject}"}, idempotency_key=key)


def test_a_moved_ledger_has_the_same_bytes_proofs_and_keys(open_ledger, location, elsewhere, tmp_path, monkeypatch):
    with open_ledger(echo) as ledger:
        run_id, _ = work(ledger)
        work(ledger, "k2", "s2")
        ledger.erase(subject="s2", reason="asked")
        projections.metrics(ledger)
        checkpoint = ledger.seal()

    done = cli("copy", location, elsewhere, "--json")

    assert json.loads(done.stdout) == {"events": checkpoint.size}
    with Ledger(elsewhere, tools=[echo], policy=AllowAll()) as moved:
        assert list(moved._store.scan(content=True)) == list(ledger._store.scan(content=True))
        assert projections.receipt(moved, run_id) == projections.receipt(ledger, run_id)
        assert work(moved)[1].replayed
    assert verify(elsewhere).verdict == "intact"
    assert verify(location).verdict == "broken", "the ledger has gone on elsewhere, so this one is stale"
    key = cli("key", "--db", elsewhere).stdout.strip()
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "auditor"))
    assert cli("verify", "--db", elsewhere, "--key", key).returncode == 0


def test_a_backup_of_a_live_ledger_verifies_after_the_original_has_gone_on(open_ledger, elsewhere):
    ledger, stop = open_ledger(echo), threading.Event()
    work(ledger)
    ledger.seal()

    def keep_writing():
        while not stop.wait(0.005):
            work(ledger, None)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        events = copy(ledger._store, elsewhere, lambda *_: (work(ledger, None), ledger.seal()))
    finally:
        stop.set()
        writer.join()

    assert events < ledger.seal().size
    assert verify(elsewhere).verdict == verify(ledger).verdict == "intact"


def test_an_erasure_during_a_copy_reaches_the_copy(open_ledger, elsewhere):
    ledger, pending = open_ledger(echo), ["s1"]
    work(ledger)
    ledger.seal()

    copy(ledger._store, elsewhere, lambda *_: pending and ledger.erase(subject=pending.pop(), reason="asked"))

    with closing(Store(elsewhere, "read")) as store:
        assert not any(b"nul" in (row.content or b"") for row in store.scan(content=True))
    assert verify(elsewhere).verdict == "intact"


def test_an_interrupted_copy_can_be_run_again_but_nothing_is_overwritten(open_ledger, location, elsewhere):
    ledger = open_ledger(echo)
    work(ledger)

    with pytest.raises(ZeroDivisionError):
        copy(ledger._store, elsewhere, lambda *_: 1 / 0)

    assert copy(ledger._store, elsewhere) == ledger._store.head()
    for taken in (elsewhere, location):
        with pytest.raises(StoreError, match="already holds a ledger"):
            copy(ledger._store, taken)


def test_copying_does_not_launder_a_truncated_ledger(sqlite_path, tmp_path):
    with Ledger(sqlite_path, tools=[echo], policy=AllowAll()) as ledger:
        work(ledger)
        ledger.seal()
        with connect(sqlite_path) as raw:
            raw.execute("VACUUM INTO ?", (str(tmp_path / "older.db"),))
        work(ledger, None)

    assert cli("copy", tmp_path / "older.db", tmp_path / "copy.db").returncode == 0

    assert verify(tmp_path / "copy.db").verdict == "broken"


def test_erasing_from_a_backup_or_exporting_it_disowns_neither_it_nor_its_original(open_ledger, location, elsewhere):
    ledger = open_ledger(echo)
    work(ledger)
    pinned = ledger.seal()
    copy(ledger._store, elsewhere)

    with Ledger(elsewhere) as backup:
        Sealer(backup._store).seal_for_bundle()
        write_bundle(backup._store, io.BytesIO())
        assert backup.erase(subject="s1", reason="asked").runs
        Sealer(backup._store).seal_for_bundle()
        with pytest.raises(LedgerError, match="that its original lacks"):
            write_bundle(backup._store, io.BytesIO())
    work(ledger, None)

    assert ledger.seal().size > pinned.size
    assert verify(location).verdict == verify(elsewhere).verdict == "intact"
    assert cli("checkpoint", "--db", elsewhere).stdout == str(pinned)


def test_a_backup_that_its_original_has_left_behind_signs_no_bundle(open_ledger, elsewhere):
    ledger = open_ledger(echo)
    work(ledger)
    ledger.seal()
    copy(ledger._store, elsewhere)
    work(ledger, None)
    ledger.seal()

    with closing(Store(elsewhere, "read")) as backup, pytest.raises(LedgerError, match="export from its original"):
        write_bundle(backup, io.BytesIO())


def test_a_copy_keeps_the_cursors_of_feeds_and_not_those_of_caches(open_ledger, elsewhere):
    ledger = open_ledger(echo)
    work(ledger)
    projections.rebuild(ledger)
    ledger._store.recorder.insert_tracking(Tracking("feed:training", 3))

    copy(ledger._store, elsewhere)

    with connect(elsewhere) as raw:
        assert raw.execute("SELECT * FROM tracking").fetchall() == [("feed:training", 3)]


def test_a_backup_from_before_the_first_seal_is_not_called_broken(open_ledger, elsewhere):
    ledger = open_ledger(echo, seal=False)
    work(ledger)
    copy(ledger._store, elsewhere)

    work(ledger, None)
    ledger.seal()

    assert verify(elsewhere).verdict == "unanchored"


def test_restoring_a_backup_does_not_hide_what_was_lost(sqlite_path, tmp_path, ledger_home):
    with Ledger(sqlite_path, tools=[echo], policy=AllowAll()) as ledger:
        work(ledger)
        ledger.seal()
        kept = copy(ledger._store, tmp_path / "backup.db")
        work(ledger, None)
    os.remove(sqlite_path)

    assert cli("copy", tmp_path / "backup.db", sqlite_path).returncode == 0

    assert verify(sqlite_path).position == kept + 1
    (ledger_home / "ledgers" / ledger._store.ledger_id / "checkpoint").unlink()
    assert cli("seal", "--db", sqlite_path).returncode == 0
    assert verify(sqlite_path).verdict == "intact"
