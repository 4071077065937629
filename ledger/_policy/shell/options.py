"""Telling a command's options from its operands, with one name for the spellings of each option."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ledger._policy.shell.programs import ALIASES, OPTIONS, WHOLE_WORD_OPTIONS
from ledger._policy.shell.script import Command

_LONGEST_NAME = 3


class Option(NamedTuple):
    name: str
    value: str | None = None


class Operand(NamedTuple):
    text: str
    at: int
    """Its place among the command's words."""
    after_option: bool = False
    """It follows an option that we do not know, and may be that option's value."""


class Arguments(NamedTuple):
    options: tuple[Option, ...]
    operands: tuple[Operand, ...]


def family(program: str) -> str:
    """The name without a version: `python` for `python3.12`, and `vite` for `vite@latest`."""
    return re.sub(r"(?:(?<=^python)|(?<=^pip))[\d.]+\Z|(?<=\w)@.*", "", program)


def unaliased(command: Command) -> Command:
    """`npm install` for `npm i`."""
    for length in range(1, _LONGEST_NAME + 1):
        if name := ALIASES.get(" ".join((command.program, *command.words[1:length]))):
            return command._replace(words=(*name.split(), *command.words[length:]))
    return command


def read_arguments(command: Command) -> Arguments:
    """`-rf` is `-r` and `-f`, and `--output=x` is `--output` with a value."""
    found = list(scan(command))
    options = [one for one in found if isinstance(one, Option)]
    operands = [one for one in found if isinstance(one, Operand)]
    if command.program == "git" and operands:
        _spell_out_git(options, operands)
    return Arguments(tuple(options), tuple(operands))


def scan(command: Command) -> Iterator[Option | Operand]:
    name = known_as = family(command.program)
    words = enumerate(command.words[1:], 1)
    ended = after_option = False
    for at, word in words:
        if ended or not word.startswith("-") or word == "-":
            yield Operand(word, at, after_option)
            if f"{name} {word}" in OPTIONS:
                name = known_as = f"{name} {word}"
            after_option = False
            continue
        known = _known(known_as)
        for spelling, value in _split(word, known, clusters=name not in WHOLE_WORD_OPTIONS):
            option, takes_value = known.get(spelling, (spelling, False))
            after_option = spelling not in known and value is None and word != "--"
            yield Option(option, next(words, (0, None))[1] if takes_value and value is None else value)
        ended = word == "--"


@cache
def _table(name: str) -> dict[str, tuple[str, bool]]:
    """By spelling, the option's name and whether it takes a value."""
    entries = ((entry.rstrip("=").split("|"), entry.endswith("=")) for entry in OPTIONS[name].split())
    return {spelling: (spellings[0], valued) for spellings, valued in entries for spelling in spellings}


def _known(name: str) -> dict[str, tuple[str, bool]]:
    return _table(name) if name in OPTIONS else {}


def _split(word: str, known: dict[str, tuple[str, bool]], *, clusters: bool) -> Iterator[tuple[str, str | None]]:
    spelling, equals, value = word.partition("=")
    if spelling in known or word.startswith("--") or not clusters or not _is_cluster(word, known):
        # A long option may be cut short, as long as that leaves no doubt.
        longer = [one for one in known if len(spelling) > 3 and re.match(rf"{re.escape(spelling)}[a-z]", one)]
        yield (longer[0] if spelling not in known and len(longer) == 1 else spelling), (value if equals else None)
        return
    for at, letter in enumerate(word[1:], 2):
        if known.get(f"-{letter}", ("", False))[1] or not word[at : at + 1].isalnum():
            yield f"-{letter}", word[at:] or None
            return
        yield f"-{letter}", None


def _is_cluster(word: str, known: dict[str, tuple[str, bool]]) -> bool:
    return word[:2] in known or bool(re.match(r"-[a-zA-Z0-9]+(?![\w-])", word) and not word[1:].isdigit())


def _spell_out_git(options: list[Option], operands: list[Operand]) -> None:
    if operands[0].text == "branch" and Option("-D") in options:
        options.remove(Option("-D"))
        options += (Option("-d"), Option("-f"))
    if operands[0].text == "push":
        for operand in operands[1:]:
            # `+a:b` forces a onto b, and `:b` deletes b.
            options += [Option(name) for sign, name in (("+", "-f"), (":", "-d")) if operand.text.startswith(sign)]
            if (branch := operand.text.lstrip("+").rpartition(":")[2]) != operand.text:
                operands.append(Operand(branch, operand.at))
