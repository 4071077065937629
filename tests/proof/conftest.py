import json

import pytest

from ledger._cli.app import run


@pytest.fixture
def command(capfd):
    """Runs `ledger` in this process, and returns the exit code, the output and the messages."""

    def command(*arguments):
        capfd.readouterr()
        code = run(list(map(str, arguments)))
        out, err = capfd.readouterr()
        return code, json.loads(out) if "--json" in arguments and out else out, err

    return command


@pytest.fixture
def move_home(tmp_path_factory, monkeypatch):
    """From here on, the test is on a machine that has no keys."""

    def move_home():
        home = tmp_path_factory.mktemp("elsewhere")
        monkeypatch.setenv("LEDGER_HOME", str(home))
        return home

    return move_home
