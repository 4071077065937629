import io
import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import pytest

from ledger import Ledger
from ledger._store import Store
from projections._exports import FORMATS
from projections._extract import Extract, Selection
from projections._verify import verify
from tests.exports.scene import TOOLS, bulk, command, record
from tests.support import AllowAll, cli, connect


@pytest.fixture
def location(sqlite_path):
    return sqlite_path


@pytest.fixture
def scene(open_ledger):
    return record(open_ledger)


@pytest.mark.slow
def test_all_of_10050_calls_are_exported(sqlite_path, capsys):
    with Ledger(sqlite_path, seal=False) as ledger:
        bulk(ledger._store, map(str, range(10_050)))

    rows = command(capsys, "export", "--db", sqlite_path, "--format", "csv").out.splitlines()
    events = command(capsys, "export", "--db", sqlite_path).out

    assert len(rows) == 1 + 10_050
    assert events.count('"type":"tool.succeeded"') == 10_050


def test_memory_does_not_grow_with_the_log(sqlite_path):
    def peak(runs):
        for _ in range(runs):
            bulk(store, ["x"] * 10)
        tracemalloc.start()
        with open(os.devnull, "wb") as nowhere:
            FORMATS["jsonl"].write(Extract(store, Selection()), nowhere)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    store = Store(sqlite_path)
    peak(10)

    assert 1.3 * peak(0) > peak(90)
    store.close()


@pytest.mark.parametrize("name", ["jsonl", "csv", "ocsf", "prov", "episodes"])
def test_what_is_appended_meanwhile_is_not_seen(open_ledger, name):
    ledger = open_ledger(*TOOLS)
    with ledger.run(agent="a") as run:
        run.execute("read", {"path": "early"})
        extract, file = Extract(ledger._store, Selection()), io.BytesIO()
        run.execute("read", {"path": "belated"})

    FORMATS[name].write(extract, file)

    assert b"early" in file.getvalue()
    assert b"belated" not in file.getvalue()


def test_a_file_is_private_and_its_ending_picks_the_format(scene, location, tmp_path, capsys):
    done = command(capsys, "export", "--db", location, "-o", tmp_path / "calls.csv")

    assert (done.code, done.out) == (0, "")
    assert "wrote 9 calls" in done.err
    assert (tmp_path / "calls.csv").stat().st_mode & 0o777 == 0o600


def test_a_file_named_as_a_bundle_is_one(scene, location, tmp_path, capsys):
    command(capsys, "seal", "--db", location)

    command(capsys, "export", "--db", location, "-o", tmp_path / "all.bundle")

    assert command(capsys, "verify", tmp_path / "all.bundle").code == 0


def test_a_failed_export_leaves_the_old_file_and_nothing_else(scene, location, tmp_path, capsys):
    (folder := tmp_path / "out").mkdir()
    (folder / "log.jsonl").write_text("old")
    with connect(location) as raw:
        raw.execute("DROP TRIGGER contents_no_update")
        raw.execute("UPDATE contents SET body = x'7b' WHERE position = (SELECT max(position) FROM contents)")

    done = command(capsys, "export", "--db", location, "-o", folder / "log.jsonl")

    assert (done.code, "is damaged" in done.err) == (1, True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"log.jsonl": "old"}


def test_the_ledger_is_not_overwritten_under_any_name(scene, location, tmp_path, capsys):
    (tmp_path / "soft").symlink_to(location)
    (tmp_path / "hard").hardlink_to(location)

    for path in (location, f"{location}-wal", tmp_path / "soft", tmp_path / "hard"):
        done = command(capsys, "export", "--db", location, "-o", path)
        assert (done.code, "the ledger itself" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--format", "xml"], 2, "there is no format 'xml'"),
        (["--format", "bundle", "--tool", "read"], 2, "cannot honour --tool"),
        (["--format", "episodes", "--no-content"], 2, "cannot honour --no-content"),
        (["--format", "html"], 2, "needs --run"),
        (["--since", "1h", "--until", "2h"], 2, "must be earlier"),
        (["--run", "nothing"], 1, "there is no run"),
        (["-o", "."], 2, "is a folder"),
        (["-o", "no/such/folder.csv"], 1, "cannot write no/such/folder.csv"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(open_ledger, location, capsys, flags, code, cause):
    open_ledger()

    done = command(capsys, "export", "--db", location, *flags)

    assert (done.code, done.out) == (code, "")
    assert cause in done.err


def test_a_bundle_from_the_command_verifies(scene, location, tmp_path, capsys):
    scene.ledger.seal()
    key = command(capsys, "key", "--db", location).out.strip()

    command(capsys, "export", "--db", location, "--format", "bundle", "--run", scene.run.id, "-o", tmp_path / "b")

    assert command(capsys, "verify", tmp_path / "b", "--key", key).code == 0
    assert verify(location).verdict == "intact"


def test_progress_is_shown_only_on_a_terminal(sqlite_path, tmp_path):
    with Ledger(sqlite_path, policy=AllowAll()) as ledger:
        bulk(ledger._store, ["x"])
    arguments = [sys.executable, "-m", "ledger", "export", "--db", sqlite_path]
    ours, theirs = pty.openpty()

    shown = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    piped = subprocess.run(arguments, capture_output=True)

    assert b"Exporting" in screen
    assert (piped.stderr, piped.stdout) == (b"", shown.stdout)


def test_exporting_a_bundle_seals_what_it_signs(sqlite_path, tmp_path):
    with Ledger(sqlite_path, seal=False) as ledger:
        ledger.run(agent="a").finish()
        ledger.seal()
        ledger.run(agent="a").finish()
    assert verify(sqlite_path).unsealed

    assert cli("export", "--db", sqlite_path, "-o", tmp_path / "all.bundle").returncode == 0

    assert verify(sqlite_path).unsealed == 0
