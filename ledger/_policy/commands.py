"""A rule's `commands`: whether the commands in a call's target match some patterns."""

import re
from collections.abc import Iterable

from ledger._errors import ConfigurationError
from ledger._policy.protocol import PolicyRequest
from ledger._policy.rule import CannotTell, Gaps

_STAR = "\x00"
_MOST_FORMS = 10_000
_PATTERN_PIECE = re.compile(r"""([ \t]+)|'([^']*)'|"([^"]*)"|\\(.)|([^'"\\;&|<>()`\n])""", re.DOTALL)


class Commands:
    """The parser is imported at the first call that needs it, since most calls are not for a shell."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [_pattern(pattern) for pattern in patterns]

    def needs(self, request: PolicyRequest, gaps: Gaps) -> bool:
        return gaps.targets

    def holds(self, request: PolicyRequest, *, allowing: bool) -> bool:
        if not request.targets:
            raise CannotTell("the call has no target")
        if allowing:
            return all(map(self._allows, request.targets))
        # A list may be one command's arguments, as well as several commands.
        as_arguments = [_quoted(request.targets)] if len(request.targets) > 1 else []
        return any(map(self._catches, (*request.targets, *as_arguments)))

    def _allows(self, target: str) -> bool:
        """Every command matches, whatever its expansions turn out to be."""
        lines = map(_line, allowable(target))
        return all(any(_matches(pattern, line) for pattern in self._patterns) for line in lines)

    def _catches(self, target: str) -> bool:
        """Some command may match."""
        from ledger._policy.shell_words import ANY
        from ledger._policy.wrappers import reachable

        for count, words in enumerate(reachable(target)):
            if count > _MOST_FORMS:
                raise CannotTell("the target holds too many commands")
            line = _line(_STAR if word and not word.strip(ANY) else word for word in words).replace(ANY, _STAR)
            if any(_overlap(pattern, line.split(_STAR)) for pattern in self._patterns):
                return True
        return False


def allowable(target: str) -> tuple[tuple[str, ...], ...]:
    """The target's commands. Raises `CannotTell` if no pattern could allow it."""
    from ledger._policy.shell import parse_shell
    from ledger._policy.shell_words import ANY

    script = parse_shell(target)
    if not script.plain:
        raise CannotTell("the target redirects a file, sets a variable or defines a function")
    if not script.commands:
        raise CannotTell("the target holds no command")
    if any(ANY in words[0] for words in script.commands):
        raise CannotTell("the name of a command is known only when it runs")
    return script.commands


def _quoted(words: Iterable[str]) -> str:
    return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


def _line(words: Iterable[str]) -> str:
    """Words between marks that no shell text may hold. A lone star has none, so it can stand for no word at all."""
    return "".join(word if word == _STAR else f"\x02{word}\x03" for word in words)


def _pattern(text: str) -> list[str]:
    """The literal stretches between the pattern's stars."""
    words: list[str] = []
    at, fresh = 0, True
    while at < len(text):
        found = _PATTERN_PIECE.match(text, at)
        if not found or re.search(r"[\x00-\x03]", found[0]):
            raise ConfigurationError(
                f"the pattern {text!r} is not one command: {text[at]!r} is unquoted or unclosed; "
                "list each command of a chain by itself"
            )
        if not found[1]:
            words += [""] if fresh else []
            words[-1] += _STAR if found[5] == "*" else found[found.lastindex or 0]
        at, fresh = found.end(), bool(found[1])
    if not words:
        raise ConfigurationError("a pattern in commands is blank")
    return _line(words).split(_STAR)


def _matches(pattern: list[str], line: str) -> bool:
    if len(pattern) == 1:
        return line == pattern[0]
    at, end = len(pattern[0]), len(line) - len(pattern[-1])
    if at > end or not line.startswith(pattern[0]) or not line.endswith(pattern[-1]):
        return False
    for stretch in pattern[1:-1]:
        if (at := line.find(stretch, at, end)) < 0:
            return False
        at += len(stretch)
    return True


def _overlap(one: list[str], other: list[str]) -> bool:
    """Whether some line matches both. If both have a star, all between the ends can hide in it."""
    if len(one) == 1 or len(other) == 1:
        return _matches(one, other[0]) if len(other) == 1 else _matches(other, one[0])
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
