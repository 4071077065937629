import os
import shutil
import signal
import stat
import threading

import pytest

from ledger import Ledger, StoreError
from ledger._proof import automatic, tables
from ledger._proof.errors import InconsistentHistoryError
from ledger._proof.home import Home
from ledger._proof.sealer import Sealer
from ledger._store.schema import ledger_id_of
from projections import verify
from tests.proof import scene
from tests.support import eventually, spawn


def sealed(location):
    report = verify(location)
    return report.verdict, report.unsealed


def test_sqlite_is_sealed_on_close_with_a_private_key_outside_the_store(sqlite_path, ledger_home):
    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 2)

    assert sealed(sqlite_path) == ("intact", 0)
    assert {stat.S_IMODE(path.stat().st_mode) for path in ledger_home.rglob("*")} == {0o600, 0o700}
    with open(sqlite_path, "rb") as file:
        assert b"PRIVATE" not in file.read()


def test_on_postgres_only_an_explicit_seal_makes_the_key(postgres_url, ledger_home, command):
    with scene.opened(postgres_url) as ledger:
        scene.grow(ledger, 1)
    assert (verify(postgres_url).verdict, list(ledger_home.iterdir())) == ("unanchored", [])

    assert command("seal", "--db", postgres_url)[0] == 0
    with scene.opened(postgres_url) as ledger:
        scene.grow(ledger, 1)

    assert sealed(postgres_url) == ("intact", 0)


def test_an_open_ledger_is_sealed_in_the_background_and_the_thread_then_ends(location, monkeypatch):
    monkeypatch.setattr(automatic, "INTERVAL", 0.02)
    before = set(threading.enumerate())
    with scene.opened(location) as ledger:
        ledger.seal()
        for _ in range(2):
            scene.grow(ledger, 1)
            eventually(lambda: tables.sealed_size(ledger._store) == ledger._store.head())
            eventually(lambda: all(thread.name != "ledger-sealer" for thread in set(threading.enumerate()) - before))


def test_a_seal_reads_only_what_is_new_and_a_bounded_stretch_before_it(sqlite_path, monkeypatch):
    with scene.opened(sqlite_path, seal=False) as ledger:
        scene.grow(ledger, 400)
        ledger.seal()
        scene.grow(ledger, 50)
        read, hash_them = [], tables.leaf_hashes
        monkeypatch.setattr(tables, "leaf_hashes", lambda leaves: read.extend(leaves) or hash_them(leaves))

        size = ledger.seal().size

    assert size > 2700
    assert 302 < len(read) < 302 + 768
    assert sealed(sqlite_path) == ("intact", 0)


@pytest.mark.parametrize("change", [lambda at: scene.cut(at, 20), lambda at: scene.backdate(at, 5)])
def test_the_sealer_refuses_a_history_that_contradicts_its_checkpoint(location, change, caplog, command):
    made = scene.record(location)
    change(location)
    scene.tamper(location, "DELETE FROM checkpoints")

    with scene.opened(location) as ledger:
        scene.grow(ledger, 10)
        with pytest.raises(InconsistentHistoryError, match="refusing to seal"):
            ledger.seal()

    assert "is not being sealed" in caplog.text
    assert command("seal", "--db", location)[0] == 1
    assert made.home.checkpoint() == made.checkpoint
    assert verify(location).verdict == "broken"


def test_an_old_change_is_never_signed_over_and_a_damaged_frontier_is_rebuilt(sqlite_path):
    with scene.opened(sqlite_path, seal=False) as ledger:
        scene.grow(ledger, 200)
        ledger.seal()
        frontier = Home(ledger._store.ledger_id).folder / "frontier"
        frontier.write_text("512\n" + "00" * 32)
        scene.grow(ledger, 1)
        ledger.seal()
        assert sealed(sqlite_path) == ("intact", 0)

        scene.backdate(sqlite_path, 5)
        scene.grow(ledger, 1)
        ledger.seal()

        with pytest.raises(InconsistentHistoryError):
            Sealer(ledger._store).seal(full=True)
    assert verify(sqlite_path).position == 5


def test_a_copy_that_forks_from_its_original_is_not_signed(sqlite_path, tmp_path):
    scene.record(sqlite_path)
    copy = shutil.copy(sqlite_path, tmp_path / "copy.db")
    assert sealed(copy) == ("intact", 0)

    for location in (sqlite_path, copy):
        with scene.opened(location) as ledger:
            scene.grow(ledger, 1)

    assert (verify(sqlite_path).verdict, verify(copy).verdict) == ("intact", "broken")


def test_a_forged_history_under_a_new_id_is_not_adopted(sqlite_path, command):
    scene.record(sqlite_path)
    scene.backdate(sqlite_path, 5)
    with scene.unguarded(sqlite_path) as sql:
        sql("UPDATE ledger_meta SET value = ? WHERE name = 'secret'", "00" * 32)
        sql("UPDATE ledger_meta SET value = ? WHERE name = 'ledger_id'", ledger_id_of("00" * 32))
        sql("DELETE FROM checkpoints")
        sql("DELETE FROM leaf_marks")

    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)

    assert command("seal", "--db", sqlite_path)[0] == 1
    assert verify(sqlite_path).verdict == "broken"
    assert command("seal", "--adopt", "--db", sqlite_path)[0] == 0
    assert "held another ledger before" in verify(sqlite_path).notes[0]


def test_starting_afresh_at_the_same_path_works(sqlite_path):
    scene.record(sqlite_path)
    os.remove(sqlite_path)

    with scene.opened(sqlite_path) as ledger:
        scene.grow(ledger, 1)

    assert sealed(sqlite_path) == ("intact", 0)


def test_a_home_that_cannot_be_used_fails_no_call(sqlite_path, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "file" / "home"))

    with scene.opened(sqlite_path) as ledger, ledger.run(agent="a") as run:
        assert run.execute("note", {"text": "x"}).ok
        with pytest.raises(StoreError, match=r"cannot write to .*home"):
            ledger.seal()

    assert caplog.text.count("is not being sealed") == 1
    assert verify(sqlite_path).verdict == "unanchored"


def test_writers_run_without_the_key_while_another_machine_signs(location, move_home, command):
    Ledger(location).close()
    signer = spawn("from ledger._cli import main; main()", "seal", "--every", "20ms", "--db", location)
    try:
        assert signer.stdout.readline() == "Sealed 0 events.\n"
        key = command("key", "--db", location)[1].strip()
        home = move_home()
        with scene.opened(location) as ledger:
            scene.grow(ledger, 2)
            eventually(lambda: tables.sealed_size(ledger._store) == ledger._store.head())
    finally:
        signer.send_signal(signal.SIGTERM)
        signer.communicate()

    assert (signer.returncode, list(home.iterdir())) == (0, [])
    code, report, _ = command("verify", "--db", location, "--key", key, "--json")
    assert (code, report["unsealed"]) == (0, 0)


def test_rotation_leaves_old_checkpoints_good(location, tmp_path, command, move_home):
    made = scene.record(location)
    (tmp_path / "old").write_text(str(made.checkpoint))

    new = command("key", "--rotate", "--db", location)[1].strip()
    with scene.opened(location) as ledger:
        scene.grow(ledger, 1)

    assert new != made.key
    assert command("verify", "--db", location, "--checkpoint", tmp_path / "old")[0] == 0
    (tmp_path / "keys").write_text(command("key", "--all", "--db", location)[1])
    move_home()
    assert command("verify", "--db", location, "--key", tmp_path / "keys", "--checkpoint", tmp_path / "old")[0] == 0
    assert command("verify", "--db", location, "--key", new, "--json")[1]["unsealed"] == 0
    report = command("verify", "--db", location, "--key", made.key, "--json")[1]
    assert (report["sealed"], "not trusted signed" in report["notes"][0]) == (made.size, True)


def test_sealing_with_the_wrong_home_says_that_it_made_a_second_key(sqlite_path, command, move_home):
    Ledger(sqlite_path).close()
    assert command("seal", "--db", sqlite_path)[2] == ""
    move_home()

    assert "made a new key" in command("seal", "--db", sqlite_path)[2]
    assert command("seal", "--db", sqlite_path)[2] == ""


WRITER = """
import os, sys
from ledger._proof import automatic
from tests.proof import scene

automatic.INTERVAL = 0.005
print(flush=True)
sys.stdin.read()
with scene.opened(sys.argv[1]) as ledger:
    scene.grow(ledger, 10)
    child = os.fork()
    scene.grow(ledger, 10)
    ledger.seal()
if child == 0:
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_processes_that_start_together_and_fork_share_one_key_and_one_history(location, ledger_home):
    writers = [spawn(WRITER, location, stdin=-1, stderr=-1) for _ in range(4)]
    for writer in writers:
        writer.stdout.readline()

    for writer in writers:
        writer.stdin.close()

    assert ["not being sealed" in writer.stderr.read() for writer in writers] == [False] * 4
    assert [writer.wait() for writer in writers] == [0] * 4
    assert sealed(location) == ("intact", 0)
    assert verify(location).events >= 12 * 62
    assert [len(keys.read_text().split()) for keys in ledger_home.rglob("verifier.keys")] == [1]


def test_a_program_that_never_closes_exits_and_is_sealed(sqlite_path):
    program = """
        import sys
        from ledger._proof import automatic
        from tests.proof import scene

        automatic.INTERVAL = automatic._PATIENCE = 3600
        scene.grow(scene.opened(sys.argv[1]), 1)
        assert "cryptography" not in sys.modules
    """

    assert spawn(program, sqlite_path).wait() == 0
    assert sealed(sqlite_path) == ("intact", 0)
