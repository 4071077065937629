"""A flag means the same in every command."""

import json
from collections import defaultdict

import pytest

from tests.cli.conftest import OTHERS, READERS, words
from tests.cli.tree import COMMANDS, flags

# Each flag that several commands take, and the kind of value that it takes. None is a switch.
SHARED = {
    "--agent": "NAME",
    "--all": None,
    "--by": "NAME",
    "--complete": None,
    "--cwd": "DIR",
    "--db": "PATH|URL",
    "--dry-run": None,
    "--force": None,
    "--format": "NAME",
    "--json": None,
    "--key": "KEY|FILE",
    "--label": "K=V",
    "--limit": "N",
    "--no-messages": None,
    "--observe": None,
    "--outcome": "achieved|missed",
    "--policy": "FILE",
    "--reason": "TEXT",
    "--role": "ROLE",
    "--run": "RUN",
    "--server": "NAME",
    "--settings": "FILE",
    "--since": "TIME",
    "--status": "STATUS",
    "--subject": "TEXT",
    "--tool": "ID",
    "--timestamp": "URL",
    "--timestamp-ca": "FILE",
    "--token-file": "FILE",
    "--tools": "FILE",
    "--until": "TIME",
    "--watch": "DIR",
    "--yes": None,
}


def test_a_flag_takes_the_same_kind_of_value_everywhere():
    uses = defaultdict(list)
    for name in COMMANDS:
        for flag, option in flags(name).items():
            if flag.startswith("--"):
                uses[flag].append(None if option.is_flag else option.metavar)

    shared = {flag: set(values) for flag, values in uses.items() if len(values) > 1}

    # `import` has its folders as arguments already, so there `--watch` is a switch.
    assert shared == {flag: {value} for flag, value in SHARED.items()} | {"--watch": {"DIR", None}}
    assert uses["--watch"].count(None) == 1


def test_a_letter_stands_for_one_flag():
    spellings = {tuple(sorted(option.opts)) for name in COMMANDS for option in flags(name).values()}

    assert {both for both in spellings if len(both) > 1} == {("--follow", "-f"), ("--output", "-o"), ("--yes", "-y")}


def test_flags_that_belong_together_come_together():
    for name in COMMANDS:
        assert ("--since" in flags(name)) == ("--until" in flags(name)), name
        assert "--reason" not in flags(name) or "--by" in flags(name), name
    assert {name for name in COMMANDS if "--db" not in flags(name)} == {
        "copy",
        "policy check",
        "hook uninstall",
        "hook doctor",
    }


def test_these_tests_leave_out_no_command_that_needs_a_ledger():
    tried = {name for name in COMMANDS for line in READERS + OTHERS if f"{line} ".startswith(f"{name} ")}

    untried = {name for name in COMMANDS if "--db" in flags(name)} - tried

    assert untried == {
        "demo",
        "import",
        "mcp",
        "restore",
        "hook claude-code",
        "hook codex",
        "hook install",
        "policy init",
        "token add",
        "token list",
        "token revoke",
    }


@pytest.mark.parametrize("line", READERS)
def test_a_reading_command_prints_json_and_adds_no_event(command, shop, line):
    before = command("events", "--json")

    code, out, err = command(*words(line), "--json")

    assert (code, type(json.loads(out)) in (list, dict)) == (3 if line.startswith("assert") else 0, True), err
    assert command("events", "--json") == before


@pytest.mark.parametrize("line", [line for line in READERS if "RUN" in line] + ["export --run RUN"])
def test_a_run_is_named_by_its_id_its_start_its_end_or_last(command, shop, line):
    names = (shop.run_id, shop.run_id[:23], shop.run_id[-8:].upper(), "last")

    whole, *others = (command(*words(line, name)) for name in names)

    assert whole[1]
    assert others == [whole] * 3


@pytest.mark.parametrize("line", READERS)
def test_the_flag_beats_the_variable_which_beats_the_default(command, shop, folder, monkeypatch, line):
    usual = command(*words(line))[0]

    monkeypatch.setenv("LEDGER_DB", "another place.db")
    assert command(*words(line))[0] == 1
    assert command(*words(line), "--db", "ledger.db")[0] == usual
    (folder / "another place.db").symlink_to("ledger.db")
    assert "no ledger" not in command(*words(line))[2]


@pytest.mark.parametrize(("name", "other"), [("receipt", "markdown"), ("chain", "mermaid"), ("metrics", "prometheus")])
def test_json_is_short_for_a_format(command, shop, name, other):
    text, as_json, third = (command(name, "--format", form) for form in ("text", "json", other))

    assert (text, as_json) == (command(name), command(name, "--json"))
    assert (third[0], third[1] in ("", text[1], as_json[1])) == (0, False)
    assert command(name, "--format", other, "--json")[0] == command(name, "--format", "svg")[0] == 2
