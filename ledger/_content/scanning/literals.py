"""Cutting what looks secret down to a literal value, so that whoever reads the record sees all that would run.

Any text may be a command, so no text loses a substitution, nor an operator unless it is quoted. A text that is
known to be one also keeps every program's name. Where the two aims conflict, part of a secret is shown.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ledger._content.scanning import Found, pattern
from ledger._content.scanning.looks import is_random, is_unlike_a_program
from ledger._content.scanning.running import is_piped_to_a_shell, read_variables, run_variables, starts_a_command

if TYPE_CHECKING:
    from ledger._content.scanning.shell import Script

Span = tuple[int, int]

_SPECIAL = r"""[\s;&|<>()`$'"\\]"""
_PIECE = r"""[^\s;&|<>()`$'"\\]+"""
_OPERATOR = r"[;&|<>()]"
_SUBSTITUTION = r"\$[({\[]|`|[<>]\(|[\r\n]"
_VARIABLE = r"(?<![$\\])\$(?:[A-Z_][A-Z0-9_]*|[A-Za-z][a-z_]*|\d)\b"
_EVALUATOR = r"(?<![\w.-])(?:eval|(?:s|ba|z|da)?sh)(?![\w.(:/-])"
_SEVERAL_WORDS = r"[\s;&|<>()`]|\$(?:\{|IFS)"


def is_plain(value: str) -> bool:
    """It is one word or part of one, however it is quoted."""
    return not pattern(_SPECIAL).search(value)


class Literals:
    """The literal values of one text."""

    def __init__(self, text: str, *, command: bool) -> None:
        self._text = text
        self._command = command

    @cached_property
    def _script(self) -> "Script | None":
        from ledger._content.scanning.shell import read  # Few texts need the parser, and a hook pays for each import.

        return read(self._text, command=self._command)

    @cached_property
    def _run_variables(self) -> set[str]:
        return run_variables(self._text)

    @cached_property
    def _read_variables(self) -> set[str] | None:
        return read_variables(self._text)

    def within(self, found: Found) -> list[Span]:
        """The parts of what was found that may be hidden."""
        text, (start, end, kind) = self._text, found
        if kind in ("bare", "quoted") and self._is_run(start, end):
            return []
        if kind in ("bare", "quoted") and self._is_passed_on(start, end):
            return self._no_programs(start, end)
        if not self._command and (kind in ("block", "declared") or is_plain(text[start:end])):
            return [(start, end)]
        script = self._script
        if kind == "block":
            return [(start, end)] if script is None or script.literal_end(start, end) == end else []
        if self._command and self._may_be_a_program(start, end):
            return []
        if kind == "declared" and script and script.roles[start] == script.BARE:
            return list(self._words(script, start, end))
        if script:
            end = script.literal_end(start, end)
        single_quoted = text[start - 1 : start] == "'"
        for code in (_SUBSTITUTION,) if single_quoted or (script and self._command) else (_SUBSTITUTION, _VARIABLE):
            if substitution := pattern(code).search(text, start, end):
                end = substitution.start()
        if start == end:
            return []
        return [(start, end)] if self._is_one_value(start, end, kind == "quoted") else list(self._pieces(start, end))

    def _is_run(self, start: int, end: int) -> bool:
        text = self._text
        variable = pattern(r"""\b(\w+)=["']?\Z""").search(text, max(0, start - 80), start)
        if not variable or (is_plain(text[start:end]) and is_random(text[start:end])):
            return False
        return variable[1] in self._run_variables

    def _is_passed_on(self, start: int, end: int) -> bool:
        """Whether it could be a command, and goes to something that could run it."""
        text = self._text
        if is_piped_to_a_shell(text, start):
            return True
        if pattern(r"""["'] ?\| ?sudo -S""").match(text, end) and pattern(r"\s").search(text, start, end):
            return True
        if not self._command:
            return False
        # The parser knows the whole value. The pattern also sees into quotes, and into other languages.
        named = pattern(r"""(?<![\w-])(\w+) ?= ?(?:\\?["'])?\Z""").search(text, max(0, start - 80), start)
        names = [named[1]] if named else []
        if assignment := self._script and self._script.assignment_at(start):
            names.append(assignment.name)
            end = assignment.end if start <= assignment.start + 2 else end
        if not names or not pattern(_SEVERAL_WORDS).search(text, start, end):
            return False
        return self._read_variables is None or not self._read_variables.isdisjoint(names)

    def _no_programs(self, start: int, end: int) -> list[Span]:
        """The parts of its first word that no program is called, up to any substitution or redirect of output."""
        text = self._text
        stop = pattern(rf"[\s>]|{_SUBSTITUTION}|{_VARIABLE}").search(text, start, end)
        end = stop.start() if stop else end
        if self._command and self._script:
            end = self._script.literal_end(start, end)
        pieces = pattern(_PIECE).finditer(text, start, end)
        return [
            one.span() for one in pieces if is_unlike_a_program(one[0]) or ("/" not in one[0] and is_random(one[0]))
        ]

    def _may_be_a_program(self, start: int, end: int) -> bool:
        """Beyond what the parser knows: after `sudo`, in the argument of `sh -c`, or in text that it cannot read."""
        script, value = self._script, self._text[start:end]
        if script and script.roles[start] != script.BARE and start < script.evaluated_from:
            return False
        return starts_a_command(self._text, start) and not (len(value) >= 20 and is_random(value))

    def _is_one_value(self, start: int, end: int, quoted: bool) -> bool:
        script, value = self._script, self._text[start:end]
        spaced, operator = pattern(r"\s").search(value), pattern(_OPERATOR).search(value)
        if not spaced and not operator:
            return script is not None or not self._command or is_plain(value)
        if script is None:
            near = pattern(_EVALUATOR).search(self._text, max(0, start - 200), end + 200)
            return quoted and not (self._command or near or (spaced and operator))
        role = script.roles[start]
        whole = script.roles[start - 1] == script.CODE and script.literal_end(start, end + 1) == end
        if role == script.ASSIGNED and whole:
            return True
        if role == script.BARE or start >= script.evaluated_from:
            return False
        # Quoted text may be a program in another language, or a script on its way to a file.
        return whole or not operator or (not spaced and (quoted or self._text.startswith("@", end)))

    def _pieces(self, start: int, end: int) -> Iterator[Span]:
        """What stands before the first operator or space, and after an operator what no program is called."""
        space = pattern(r"\s").search(self._text, start, end)
        for piece in pattern(_PIECE).finditer(self._text, start, space.start() if space else end):
            if piece.start() == start or (is_unlike_a_program(piece[0]) and (self._script or not self._command)):
                yield piece.span()

    def _words(self, script: "Script", start: int, end: int) -> Iterator[Span]:
        """A user's pattern may match several arguments, as the groups of a card's number are."""
        while start < end and script.roles[start]:
            stop = script.literal_end(start, end)
            yield start, stop
            start = stop + self._text.startswith(" ", stop)
