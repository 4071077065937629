import subprocess
import sys

import pytest

from tests.support import ROOT, missing
from tests.support.postgres import find_binaries

EVERYWHERE = {"SIGKILL", "paused writer", "paused with the write lock", "fork", "clock steps back", "full disk"}
FAULTS = {"sqlite": EVERYWHERE, "postgres": EVERYWHERE | {"PostgreSQL restart", "dropped COMMIT reply"}}


def chaos(*arguments):
    command = [sys.executable, "-m", "scripts.faults.chaos", "--seed", "1", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("store", FAULTS)
def test_a_short_round_of_every_fault_breaks_no_promise(store):
    if store == "postgres" and find_binaries() is None:
        missing("PostgreSQL")

    done = chaos("--store", store, "--kills", "15", "--seconds", "150")

    assert done.returncode == 0, done.stdout + done.stderr
    lines = (line.strip().partition(" ") for line in done.stdout.splitlines())
    assert {name for count, _, name in lines if count.isdigit() and int(count)} >= FAULTS[store]


def test_a_round_whose_faults_did_not_happen_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    done = chaos("--store", "sqlite", "--seconds", "0")

    assert done.returncode == 1
    assert "0 SIGKILL   FAILED: 500 were to happen" in done.stdout


@pytest.mark.timeout(400)
def test_a_short_round_through_a_server_breaks_no_promise():
    done = chaos("--server", "--store", "sqlite", "--kills", "10", "--seconds", "150")

    assert done.returncode == 0, done.stdout + done.stderr
    assert all(line in done.stdout for line in ("10 SIGKILL of the server", "1 dropped server reply", "1 late request"))
