"""Telling a command's options from its operands, with one name for the spellings of each option."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from ledger._policy.shell.programs import ALIASES, FOLDER_WALKERS, OPTIONS, SIGNAL_OPTIONS, WHOLE_WORD_OPTIONS
from ledger._policy.shell.script import Command, Words

_Known = dict[str, tuple[tuple[str, ...], bool]]
"""By spelling, all the option's spellings and whether it takes a value."""

_ALIASED = {name.split()[0] for name in ALIASES}


class Option(NamedTuple):
    name: str
    value: str | None
    spellings: tuple[str, ...]


class Operand(NamedTuple):
    text: str
    at: int
    """Its place among the command's words."""
    after_option: bool = False
    """It follows an option that we do not know, and may be that option's value."""


class Arguments(NamedTuple):
    options: tuple[Option, ...]
    operands: tuple[Operand, ...]


@lru_cache(maxsize=256)
def family(program: str) -> str:
    """The name without a version: `python` for `python3.12`, and `vite` for `vite@latest`."""
    return re.sub(r"(?:(?<=^python)|(?<=^pip))[\d.]+\Z|(?<=\w)@.*", "", program)


def unaliased(command: Command) -> Command:
    """`npm install` for `npm i`."""
    if command.program in SIGNAL_OPTIONS:
        return command._replace(words=_with_plain_signal(command.words, SIGNAL_OPTIONS[command.program]))
    if command.program in _ALIASED:
        operands = list(islice((one for one in scan(command) if isinstance(one, Operand)), 2))
        for named in (operands[:count] for count in range(len(operands) + 1)):
            if name := ALIASES.get(" ".join((command.program, *(one.text for one in named)))):
                places = {0, *(one.at for one in named)}
                rest = (word for at, word in enumerate(command.words) if at not in places)
                return command._replace(words=(*name.split(), *rest))
    return command


def _with_plain_signal(words: Words, options: str) -> Words:
    line = re.sub(rf"\x02(?!-sig)(?:{options})[\x02=]?(?=[^\x02])", "\x02-", "\x02".join(words))
    line = re.sub(r"(?i)\x02-(?:sig)?kill(?![^\x02])", "\x02-9", line)
    return tuple(line.split("\x02"))


def walked(command: Command, given: Arguments) -> list[str]:
    """The operands that the program would go into, if they are folders."""
    program, operands = command.program, given.operands
    if program in ("grep", "rg") and not any(option.name in ("-e", "-f") for option in given.options):
        operands = operands[1:]
    elif program == "find":
        operands = tuple(one for at, one in enumerate(operands) if not (at and one.after_option))
    elif program not in FOLDER_WALKERS and not any(f"{program} {one.text}" in FOLDER_WALKERS for one in operands[:2]):
        return []
    return [operand.text for operand in operands]


def read_arguments(command: Command) -> Arguments:
    """`-rf` is `-r` and `-f`, and `--output=x` is `--output` with a value."""
    found = list(scan(command))
    options = [one for one in found if isinstance(one, Option)]
    operands = [one for one in found if isinstance(one, Operand)]
    if command.program == "git" and operands:
        _spell_out_git(options, operands)
    return Arguments(tuple(dict.fromkeys(options)), tuple(operands))


def leading_options(command: Command) -> list[Option]:
    """Those before the first word that is surely an operand. The later ones may be for a script or a command."""
    leading = takewhile(lambda one: isinstance(one, Option) or one.after_option, scan(command))
    return [one for one in leading if isinstance(one, Option)]


def scan(command: Command) -> Iterator[Option | Operand]:
    name = family(command.program)
    words = enumerate(command.words[1:], 1)
    ended = after_option = False
    for at, word in words:
        if ended or not word.startswith("-") or word == "-":
            yield Operand(word, at, after_option)
            if f"{name} {word}" in OPTIONS:
                name = f"{name} {word}"
            after_option = False
            continue
        known = _table(name) if name in OPTIONS else {}
        for spelling, value in _split(word, known, clusters=name not in WHOLE_WORD_OPTIONS):
            spellings, takes_value = known.get(spelling, ((spelling,), False))
            after_option = spelling not in known and value is None and word != "--"
            value = next(words, (0, None))[1] if takes_value and value is None else value
            yield Option(spellings[0], value, spellings)
        ended = word == "--"


@cache
def _table(name: str) -> _Known:
    entries = ((tuple(entry.rstrip("=").split("|")), entry.endswith("=")) for entry in OPTIONS[name].split())
    return {spelling: entry for entry in entries for spelling in entry[0]}


def _split(word: str, known: _Known, *, clusters: bool) -> Iterator[tuple[str, str | None]]:
    spelling, equals, value = word.partition("=")
    if spelling in known or word.startswith("--") or not clusters or not _is_cluster(word, known):
        # A long option may be cut short, as long as that leaves no doubt.
        longer = [one for one in known if len(spelling) > 3 and re.match(rf"{re.escape(spelling)}[a-z]", one)]
        yield (longer[0] if spelling not in known and len(longer) == 1 else spelling), (value if equals else None)
        return
    for at, letter in enumerate(word[1:], 2):
        if known.get(f"-{letter}", ((), False))[1] or not word[at : at + 1].isalnum():
            yield f"-{letter}", word[at:] or None
            return
        yield f"-{letter}", None


def _is_cluster(word: str, known: _Known) -> bool:
    return word[:2] in known or bool(re.match(r"-[a-zA-Z0-9]+(?![\w-])", word) and not word[1:].isdigit())


def _spell_out_git(options: list[Option], operands: list[Operand]) -> None:
    implied = set()
    if operands[0].text == "branch" and any(option.name == "-D" for option in options):
        options[:] = (option for option in options if option.name != "-D")
        implied = {"-d", "-f"}
    for operand in operands[1:] if operands[0].text == "push" else ():
        # `+a:b` forces a onto b, and `:b` deletes b.
        implied |= {name for sign, name in (("+", "-f"), (":", "-d")) if operand.text.startswith(sign)}
        ref = operand.text.lstrip("+").rpartition(":")[2]
        names = dict.fromkeys((ref, re.sub(r"^(?:refs/)?(?:heads|tags)/", "", ref)))
        operands += (Operand(name, operand.at) for name in names if name != operand.text)
    options += (Option(name, None, _table(f"git {operands[0].text}")[name][0]) for name in sorted(implied))
