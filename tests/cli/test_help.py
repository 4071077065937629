import pkgutil
import re

import pytest

from ledger._cli import commands
from ledger._cli.app import TASKS
from tests.cli import reference
from tests.cli.tree import COMMANDS, flags
from tests.support import spawn


def test_the_help_lists_every_command_under_its_task(command):
    code, out, _ = command("--help")

    sections = re.findall(r"^(\w+):\n((?:  .*\n)+)", out, re.M)
    assert code == 0
    assert [(task, tuple(re.findall(r"^  (\w+)", rows, re.M))) for task, rows in sections[:-1]] == list(TASKS.items())
    modules = {module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__)}
    assert modules == {name for names in TASKS.values() for name in names}


def test_the_help_loads_nothing_heavy():
    source = """
        import sys
        from ledger._cli.app import run
        run(["--help"])
        print("Loaded:", *{name.partition(".")[0] for name in sys.modules})
    """

    loaded = set(spawn(source).communicate()[0].partition("Loaded:")[2].split())

    assert "typer" in loaded
    assert loaded.isdisjoint({"rich", "eventsourcing", "cryptography", "cel", "sqlite3", "tree_sitter"})


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_explains_each_parameter_in_a_users_terms(command, name):
    code, out, err = command(*name.split(), "--help")

    assert (code, err) == (0, "")
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []
    assert [one.help for one in COMMANDS[name].params if not re.fullmatch(r"[A-Z].*\.", one.help)] == []
    assert [flag for flag in flags(name) if flag not in out] == []
    assert re.findall(r"<\w.*?>|\bNone\b|\[\[|\.{4}|…\.", out) == []
    assert max(map(len, out.splitlines())) <= 80
    assert command(*name.split(), "-h")[1] == out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "Start:"),
        ("recipt", "Did you mean 'receipt'"),
        ("approve last", "Missing option '--by'"),
        ("runs --limit -1", "'--limit'"),
        ("runs --since soon", "'soon' is not a time"),
        ("seal --every often", "'often' is not a duration"),
        ("erase --reason asked", "exactly one of"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why_on_stderr(command, shop, line, said):
    code, out, err = command(*line.split())

    assert (code, out, said in err) == (2, "", True), err


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.generated(), "run scripts/reference"


def test_the_reference_has_every_command_with_each_of_its_flags():
    entries = dict(re.findall(r"^#{3,4} ledger (.+?)\n(.*?)(?=^#|\Z)", reference.generated(), re.M | re.S))

    for name in COMMANDS:
        assert [flag for flag in flags(name) if not re.search(rf"[` ]{flag}[`, ]", entries[name])] == [], name


def test_the_version_is_printed(command):
    assert re.fullmatch(r"execution-ledger \d+\.\d+\.\d+\n", command("--version")[1])
