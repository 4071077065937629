"""What the parser has found so far, and the `Script` that follows from it. Words are still in their quotes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from ledger._policy.shell.script import ANY, UNKNOWN, Command, Script, Unreadable, Words, require
from ledger._policy.shell.words import evaluates, expand, unquote, variables

_DECLARERS = ("export", "declare", "typeset", "local", "readonly")
_SETTERS = (*_DECLARERS, "unset", "read", "mapfile", "readarray", "getopts", "let")
_KEYWORDS = ("if", "then", "elif", "else", "fi", "do", "done", "while", "until", "for", "case", "esac", "{", "}", "!")
_NUMERIC_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_MOST_READINGS = 256
_MOST_READ = 1024 * 1024
_MOST_ASSIGNED = 256


@dataclass
class Written:
    """One command."""

    assigned: frozenset[str]
    """The variables that the text has surely set by now."""
    words: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    fed_by: list[str] = field(default_factory=list)
    redirects: int = 0


class Draft:
    def __init__(self) -> None:
        self.commands: list[Written] = []
        self.assigned: frozenset[str] = frozenset()
        self.functions: set[str] = set()
        self.assigns = self.evaluates = False
        self._values: dict[str, dict[str, None]] = defaultdict(dict)
        self._quotes_a_command = False

    def notice(self, word: str) -> str:
        self.evaluates |= evaluates(word)
        # Arithmetic runs the command in a value such as `a[$(x)]`.
        self._quotes_a_command |= bool(re.search(r"\$\(|`", unquote(word).partition("[")[2]))
        return word

    def assign(self, name: str, word: str, *, lasting: bool) -> None:
        self._set(name, [unquote(word)], lasting)

    def loop(self, name: str, words: Sequence[str]) -> None:
        self._set(name, [value for word in words for value in expand(word, {})], lasting=True)

    def _set(self, name: str, values: list[str], lasting: bool) -> None:
        self.assigns = True
        self._values[name].update(dict.fromkeys(values))
        if lasting and len(self.assigned) < _MOST_ASSIGNED:
            self.assigned |= {name}

    def finish(self) -> Script:
        for written in self.commands:
            if written.fed_by and unquote(written.fed_by[0]) in self.functions:
                written.fed_by = [ANY]
        commands = [_command(written, None) for written in self.commands]
        # What these set is not among the values that we have.
        unsure: set[str] = set(self._values) if "IFS" in self._values else set()
        for words in (command.words for command in commands if command.words):
            require(words[0] not in _KEYWORDS and not re.match(r"\w+(\[.*)?\+?=", words[0]))
            sets = words[0] in _SETTERS or _names_variable(words)
            self.assigns |= sets
            self.evaluates |= _computes(words, sets)
            if words[0] in ("eval", "command", "builtin") or (words[0] in _DECLARERS and "-n" in words):
                unsure.update(self._values)
            elif sets and words[0] not in _DECLARERS:
                unsure.update(words)
        if self.evaluates and self._quotes_a_command:
            raise Unreadable("the target computes with variables, which may run a command that it quotes")
        return Script(tuple(commands), tuple(self._readings(unsure)), self.assigns, self.evaluates)

    def _readings(self, unsure: set[str]) -> Iterator[Command]:
        spent = 0
        for written in self.commands:
            words = (*written.words, *written.reads, *written.writes, *written.inputs)
            choices: dict[str, Sequence[str]] = {}
            for name in sorted({name for word in words for name in variables(word)}):
                given = list(self._values.get(name, ()))[: _MOST_READINGS + 1]
                sure = name in written.assigned and name not in unsure
                choices[name] = given if sure and given else [*given, "~" if name == "HOME" else ANY]
            count = prod(map(len, choices.values()))
            spent += count * sum(len(value) for values in (words, *choices.values()) for value in values)
            spent += count * sum(map(len, written.fed_by))
            if count > _MOST_READINGS or spent > _MOST_READ:
                choices = {}
            for values in product(*choices.values()):
                yield _command(written, dict(zip(choices, values, strict=True)))


def _command(written: Written, values: Mapping[str, str] | None) -> Command:
    def read(words: list[str]) -> Words:
        if values is None:
            return tuple(map(unquote, words))
        return tuple(part for word in words for part in expand(word, values))

    stdin = "\n".join(" ".join(read([word])) for word in written.inputs) if written.inputs else None
    fed_by = tuple(map(unquote, written.fed_by))
    return Command(read(written.words), read(written.reads), read(written.writes), stdin, fed_by)


def _computes(words: Words, sets: bool) -> bool:
    """Bash evaluates these as arithmetic, and so too the subscript in a variable's name, quoted or not."""
    if words[0] == "[[":
        return any(word in (*_NUMERIC_TESTS, "-v") for word in words)
    return sets and (words[0] == "let" or any(re.match(r"(?:-v)?\w+\[|-[a-zA-Z]*i\Z", word) for word in words))


def _names_variable(words: Words) -> bool:
    """Whether this is, or may expand to, a builtin with an option that takes the name of a variable."""
    if words[0] in ("test", "["):
        return any(word == "-v" or UNKNOWN.search(word) for word in words)
    option = {"printf": "v", "wait": "p"}.get(words[0])
    return bool(option and len(words) > 1 and re.match(rf"-?{UNKNOWN.pattern}|-\w*{option}", words[1]))
