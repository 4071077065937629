"""Looking a command up in a table, and telling whether its arguments have a given form."""

import re
import shlex
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ledger._policy.shell.options import Operand, family, scan, unaliased
from ledger._policy.shell.script import ANY, NAME, TEXT, UNKNOWN, Command, Unreadable, Words
from ledger._policy.shell.wrappers import reachable

UNSHOWN = "…"
"""Stands for an expansion in a command that is spelt out."""
_LONGEST_NAME = 3


class Form(NamedTuple):
    """Lists are parted by spaces. With no field set, any arguments will do."""

    unless: str = ""
    """Options that it must not have, alone, in a cluster or cut short."""
    needs: str = ""
    """Options of which it must have one."""
    only: str | None = None
    """All the options that it may have. `-n=` takes any value, and `-X=GET` takes that one."""
    options_first: bool = False
    """The program takes all that follows an operand for operands."""
    most: int | None = None
    """How many operands it may have."""
    never: str = ""
    """A pattern that no argument may hold."""
    script: str = ""
    """A pattern for the whole of each `-e`, or else of the first operand."""


class Entry(NamedTuple):
    name: str
    """The program and its subcommands."""
    before: Words
    """The arguments among those."""
    arguments: Words


def names(listed: str) -> list[str]:
    """`git add|rm, ls` is `git add`, `git rm` and `ls`."""
    found = []
    for item in filter(None, map(str.split, listed.split(","))):
        spelt = [""]
        for choice in item:
            spelt = [f"{start} {word}".lstrip() for start in spelt for word in choice.split("|")]
        found += spelt
    return found


def look_up(command: Command, table: Container[str]) -> Entry | None:
    """The longest name in the table that the command starts with."""
    command, operands = _start_of(command)
    for count in range(len(operands), -1, -1):
        named = operands[:count]
        if (name := " ".join((family(command.program), *(one.text for one in named)))) in table:
            places = [0, *(one.at for one in named)]
            before = tuple(word for at, word in enumerate(command.words[: places[-1]]) if at not in places)
            return Entry(name, before, command.words[places[-1] + 1 :])
    return None


@lru_cache(maxsize=16)
def _start_of(command: Command) -> tuple[Command, list[Operand]]:
    """Each table asks again."""
    command = unaliased(command)
    return command, list(islice((one for one in scan(command) if isinstance(one, Operand)), _LONGEST_NAME))


def fits(arguments: Words, form: Form) -> bool:
    """False also if an expansion could make it so."""
    if form == Form():
        return True
    if has_option(arguments, form.unless) or (form.never and any(re.search(form.never, word) for word in arguments)):
        return False
    options, operands = split(arguments, form.only or "")
    if any(ANY in word for word in arguments) or any(word.startswith(TEXT) for word in _unguarded(arguments, operands)):
        return False
    if any(UNKNOWN.search(name) for name, _ in options):
        return False
    if form.options_first and list(arguments[len(arguments) - len(operands) :]) != operands:
        return False
    if form.only is not None:
        known = form.only.split()
        if not all(name in known or f"{name}=" in known or f"{name}={value}" in known for name, value in options):
            return False
    if form.most is not None and (len(operands) > form.most or (form.most and NAME in "".join(operands))):
        return False
    scripts = [value for name, value in options if name == "-e"] or operands[:1]
    if form.script and not all(re.fullmatch(form.script, one) and not UNKNOWN.search(one) for one in scripts):
        return False
    return not form.needs or any(name in form.needs.split() for name, _ in options)


def _unguarded(arguments: Words, operands: list[str]) -> list[str]:
    """The operands before any `--`."""
    return operands[: len(operands) - len(arguments[arguments.index("--") + 1 :])] if "--" in arguments else operands


def has_option(arguments: Words, listed: str) -> bool:
    """Whether any word may be one of these options."""
    options = listed.split()
    for word in arguments if options else ():
        name = word.partition("=")[0]
        if name.startswith("--"):
            if len(name) > 2 and any(option.startswith(name) for option in options):
                return True
        elif (cluster := re.match(r"-(\w+)", name)) and (
            name in options or any(len(option) == 2 and option[1] in cluster[1] for option in options)
        ):
            return True
    return False


def split(arguments: Words, listed: str) -> tuple[list[tuple[str, str]], list[str]]:
    """The options with their values, and the operands. Only an option that is listed with `=` takes a next word."""
    whole = {option.partition("=")[0] for option in listed.split()}
    valued = {option.partition("=")[0] for option in listed.split() if "=" in option}
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if word == "--":
            operands += words
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif word.startswith("--") or name in whole:
            options.append((name, next(words, "") if name in valued and not equals else value))
        else:
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in valued:
                    options.append((f"-{letter}", word[at:] or next(words, "")))
                    break
                options.append((f"-{letter}", ""))
    return options, operands


def spelt(words: Words) -> Words:
    return tuple(UNKNOWN.sub(UNSHOWN, word.replace(NAME, "*")) for word in words)


def started(command: Command) -> Iterator[Command]:
    """The command, and then what it starts in turn, as far as that is known."""
    with suppress(Unreadable):
        yield from reachable(shlex.join(spelt(command.words)))
