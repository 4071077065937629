"""Secrets that their place in a structure gives away: a field, a pair of name and value, a program's arguments."""

from collections.abc import Callable, Collection
from typing import Any

from ledger._content.scanning import MASK
from ledger._content.scanning.arguments import MOST_WORDS, PROGRAMS, secret_arguments
from ledger._content.scanning.looks import is_mixed, is_secret_field, stands_in
from ledger._content.scanning.names import Sign

MOST_LEARNED = 64

_COMMANDS = frozenset(("command", "commands", "cmd", "script", "shell_command", "command_line", "commandLine"))


def learn(secret: str, known: set[str]) -> list[str]:
    """Add a secret to those known, and return what is new. "Bearer abc" and "user:abc" may come back as "abc"."""
    learned = []
    for part in (secret, secret.rpartition(" ")[2], secret.partition(":")[2]):
        if 6 <= len(part) <= 4096 and len(known) < MOST_LEARNED and MASK not in part and part not in known:
            known.add(part)
            learned.append(part)
    return learned


class Fields:
    """A walk that hides such values in place, and gathers the texts that are left."""

    def __init__(
        self, sign: Callable[[object], Sign], known: set[str], commands: Collection[str], *, programs: bool
    ) -> None:
        self._sign = sign
        self._known = known
        self._command_fields = _COMMANDS.union(commands) if commands else _COMMANDS
        self._programs = programs
        self.changed = False
        # Not sets: which secrets are learned depends on the order, and a set's differs from process to process.
        self.texts: dict[str, None] = {}
        self.keys: dict[str, bool] = {}
        """Each key, and whether it needs a closer look."""
        self.commands: set[str] = set()

    def walk(self, value: Any, listed: bool = False) -> None:
        items, keys, texts = value, self.keys, self.texts
        if type(value) is dict:
            items = value.values()
            for key in value:
                telling = keys.get(key)
                if telling is None:
                    telling = keys[key] = (
                        key in self._command_fields or key in ("value", "Value") or self._sign(key) > Sign.FAINT
                    )
                if telling:
                    self._member(value, key)
        elif len(value) > 1 and type(value[0]) is str:
            self._words(value, listed)
        for item in items:
            kind = type(item)
            if kind is str:
                texts[item] = None
            elif kind is dict or kind is list:
                self.walk(item, items is value)

    def _member(self, members: dict[str, Any], key: str) -> None:
        self._judge(members, key, key)
        item = members[key]
        if key in ("value", "Value"):  # Environments and headers often come as {"name": …, "value": …}.
            for label in ("name", "key", "Name", "Key"):
                if label in members:
                    self._judge(members, key, members[label])
        elif key == "commands" and type(item) is list:
            self.commands.update(line for line in item if type(line) is str)
        elif key in self._command_fields and type(item) is list:
            self.commands.update(program for program in item[:1] if type(program) is str)
        elif key in self._command_fields and type(item) is str:
            self.commands.add(item)
            if type(members.get("args")) is list:
                self._arguments(item, members["args"], 0)

    def _words(self, words: list[Any], listed: bool) -> None:
        # A header and its value, but not the two names in ["password", "email"].
        is_pair = len(words) == 2 and type(words[1]) is str and " " not in words[0] and words[0][:1] != "-"
        if is_pair and self._sign(words[0]) and (listed or is_mixed(words[1]) or not words[1].isidentifier()):
            self._judge(words, 1, words[0])
        for index, word in enumerate(words[:-1], 1):
            if type(word) is not str:
                continue
            if word[:1] != "-":
                if index <= 4:  # After `sudo` or `docker exec db`, say.
                    self._arguments(word, words, index)
            elif word in ("-c", "-lc", "-ic", "-ec") and words[0].endswith("sh") and type(words[index]) is str:
                self.commands.add(words[index])
            elif not (type(words[index]) is str and words[index].startswith("--")):
                self._judge(words, index, word)

    def _arguments(self, program: str, words: list[Any], first: int) -> None:
        if self._programs and program.rpartition("/")[2] in PROGRAMS:
            given = [word if type(word) is str else "-" for word in words[first : first + MOST_WORDS]]
            for index, start in secret_arguments([program, *given]):
                word = given[index - 1]
                if not stands_in(word[start:]):
                    words[first + index - 1] = word[:start] + self._hidden(word[start:])

    def _judge(self, holder: Any, place: str | int, name: object) -> None:
        sign = self._sign(name)
        if sign > Sign.FAINT and _is_secret(sign, holder[place]):
            holder[place] = self._hidden(holder[place])

    def _hidden(self, value: Any) -> str:
        self.changed = True
        if type(value) is dict or type(value) is list:
            for item in value.values() if type(value) is dict else value:
                self._hidden(item)
        elif value is not None and type(value) is not bool:
            learn(str(value), self._known)
        return MASK


def _is_secret(sign: Sign, value: Any) -> bool:
    if value is None or type(value) is bool or value in ("", MASK):
        return False
    if sign is Sign.DECLARED:
        return True
    if type(value) is str:
        return is_secret_field(sign, value)
    if type(value) is dict and value.get("type") in ("string", "object", "array") and "value" not in value:
        return False  # A schema.
    if sign is not Sign.LIKELY:
        return sign is Sign.CERTAIN and value not in ([], {})
    if type(value) is dict or type(value) is list:
        # {"token": {"symbol": "ETH"}} is no credential.
        return any(_is_secret(sign, item) for item in (value.values() if type(value) is dict else value))
    return len(str(value)) >= 6
