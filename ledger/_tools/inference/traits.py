"""Whether shell text only looks, uses the network, or runs tests or a linter."""

import re
from typing import get_args

from ledger._domain.result import Trait
from ledger._policy.shell.options import leading_options
from ledger._policy.shell.parser import parse_shell
from ledger._policy.shell.script import Command, Unreadable
from ledger._policy.shell.wrappers import reachable
from ledger._tools.inference.forms import fits, look_up
from ledger._tools.inference.programs import (
    BEFORE_SUBCOMMAND,
    LOOKERS,
    NETWORK,
    NETWORK_IF,
    PASSERS,
    STEERING_VARIABLES,
)
from ledger._tools.inference.runners import as_runner

_NO_FILE = frozenset(("/dev/null", "/dev/stdout", "/dev/stderr"))
_INSTALLED = re.compile(r"(?:(?:/usr(?:/local)?|/opt/homebrew)?/s?bin/)?[a-z\d.:[_-]+")
_STEERS = re.compile(rf"(?:-v)?(?:{STEERING_VARIABLES})")  # `printf -vPATH` sets one too.
_SET = re.compile(r"(?<![\w$-])(\w+)(?:\+?=|\s+in\b)")
_SETTERS = ("read", "export", "local", "unset", "printf", "env")


def traits_of(text: str) -> tuple[Trait, ...]:
    found: set[Trait] = set()
    commands: list[Command] = []
    try:
        for command in reachable(text):
            commands.append(command)
        if commands and not parse_shell(text).evaluates and not _steers(text) and all(map(_looks, commands)):
            found.add("looks")
    except Unreadable:
        pass  # What was found before still runs.
    for command in commands:
        if _uses_network(command):
            found.add("network")
        if runner := as_runner(command):
            found.add(runner.kind)
    return tuple(trait for trait in get_args(Trait) if trait in found)


def _steers(text: str) -> bool:
    return any(_STEERS.fullmatch(name) for name in _SET.findall(text))


def _looks(command: Command) -> bool:
    if not _NO_FILE.issuperset(command.writes) or any(path.startswith("/dev/tcp") for path in command.reads):
        return False
    if not command.words:
        return True
    if not _INSTALLED.fullmatch(command.words[0]):
        return False
    if command.program in _SETTERS and any(_STEERS.fullmatch(word.partition("=")[0]) for word in command.words[1:]):
        return False
    if command.program in PASSERS:
        return all(option.name in PASSERS[command.program].split() for option in leading_options(command))
    entry = look_up(command, LOOKERS)
    if not entry or not fits(entry.before, BEFORE_SUBCOMMAND):
        return False
    return any(fits(entry.arguments, form) for form in LOOKERS[entry.name])


def _uses_network(command: Command) -> bool:
    if not {"--help", "--version", "--offline"}.isdisjoint(command.words):
        return False
    if entry := look_up(command, NETWORK_IF):
        return any(re.search(NETWORK_IF[entry.name], word) for word in entry.arguments)
    return look_up(command, NETWORK) is not None
