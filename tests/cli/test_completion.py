"""Completion, installed and asked for as a user does it: in real shells, with an empty home."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from ledger._domain import actors, result, speech
from projections._exports import FORMATS
from projections._history.fold import RunStatus
from tests.cli.tree import COMMANDS, flags
from tests.support import ROOT, missing, spawn

PROGRAMS = ("ledger", "execution-ledger")
# What readline does at a tab: it calls the function that `complete` names, and lists files if that finds nothing.
BASH = """
source ~/.bashrc
read -ra COMP_WORDS <<< "$1"
[[ $1 == *" " ]] && COMP_WORDS+=("")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
how=$(complete -p "${COMP_WORDS[0]}")
function=${how#*-F }
"${function%% *}" "${COMP_WORDS[0]}"
[[ ${#COMPREPLY[@]} == 0 && $how == *"-o default"* ]] && COMPREPLY=($(compgen -f -- "${COMP_WORDS[-1]}"))
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def shell(name, script, *arguments):
    if not shutil.which(name):
        missing(name)
    done = subprocess.run([name, "-c", script, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def install(name, program):
    # A shell would hand its process to a last command, and could then not be detected.
    assert f"{name} completion installed" in shell(name, f"{program} --install-completion; true")


@pytest.fixture
def offered(command, monkeypatch):
    """What bash is told for a line, by this process."""

    def offered(line):
        monkeypatch.setenv("_LEDGER_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"ledger {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split(" "))))
        code, out, err = command()
        assert (code, err) == (0, "")
        return out.split()

    return offered


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", ["bash", pytest.param("fish", marks=pytest.mark.slow)])
def test_a_shell_completes_commands_flags_choices_and_files(name, program):
    def tab(line):
        script = (BASH, "bash") if name == "bash" else ("complete -C $argv[1]",)
        return shell(name, *script, f"{program} {line}").splitlines()

    install(name, program)

    assert tab("rec") == ["receipt"]
    assert tab("policy ex") == ["explain"]
    assert sorted(tab("runs --")) == sorted([*flags("runs"), "--help"])
    assert tab("resolve 1234 --effect ") == ["applied", "none"]
    assert tab("policy check pol") == tab("mcp --policy pol") == ["policy.toml"]


def test_every_command_and_flag_is_offered(offered):
    assert set(offered("")) == {name.split()[0] for name in COMMANDS}
    assert set(offered("hook ")) == {name.split()[1] for name in COMMANDS if name.startswith("hook ")}
    assert set(offered("token add -")) == {*flags("token add"), "--help", "-h"}
    assert offered("--version rec") == ["receipt"]


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("receipt --format", ["text", "json", "markdown"]),
        ("export --format", FORMATS),
        ("export --outcome", ["achieved", "missed"]),
        ("export --split", ["train", "test"]),
        ("runs --status", get_args(RunStatus)),
        ("search a --status", get_args(result.Status)),
        ("search a --role", get_args(speech.Role)),
        ("token add ana --role", get_args(actors.Role)),
        ("policy explain --class", get_args(result.ActionClass)),
        ("metrics --by", ["model", "agent", "agent-version"]),
        ("approve 1234 --session", ["command", "rule"]),
        ("hook install", ["claude-code", "codex"]),
        ("policy init", ["claude-code", "codex"]),
    ],
)
def test_fixed_choices_are_offered(offered, line, choices):
    assert sorted(offered(f"{line} ")) == sorted(choices)


def test_completing_creates_nothing_and_asks_no_server(offered, folder, ledger_home, monkeypatch):
    before = list(folder.iterdir())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        monkeypatch.setenv("LEDGER_TOKEN", "token")

        for db in ("new.db", f"http://127.0.0.1:{server.getsockname()[1]}"):
            for name in ("demo", "import", "receipt", "token add ana --role admin", "hook codex"):
                offered(f"{name} --db {db} ")

        with pytest.raises(BlockingIOError):
            server.accept()
    assert (list(folder.iterdir()), list(ledger_home.iterdir())) == (before, [])


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_completing_loads_nothing_heavy(name):
    source = """
        import sys
        from ledger._cli.app import run
        run([])
        print("Loaded:", *{name.partition(".")[0] for name in sys.modules})
    """
    line = {"COMP_WORDS": "ledger runs --s", "COMP_CWORD": "2", "_TYPER_COMPLETE_ARGS": "ledger runs --s"}
    asked = {"_LEDGER_COMPLETE": f"complete_{name}", "_TYPER_COMPLETE_FISH_ACTION": "get-args", **line}

    offered, _, loaded = spawn(source, env=os.environ | asked).communicate()[0].partition("Loaded:")

    assert "--since" in offered
    assert set(loaded.split()).isdisjoint({"rich", "eventsourcing", "cryptography", "cel", "sqlite3", "urllib3"})
