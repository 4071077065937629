"""What each character of a shell command is to the shell. Importing this loads the parser."""

import re
from bisect import bisect_right
from typing import NamedTuple

from tree_sitter import Node

from ledger._bash import BoundedParser

_LONGEST = 256 * 1024
_MOST_HEREDOCS = 20  # The grammar's stack of them is small.
_MOST_ROUNDS = 100
_QUOTED = {"string": (1, 1), "raw_string": (1, 1), "ansi_c_string": (2, 1), "heredoc_body": (0, 0), "comment": (1, 0)}
_CONTENT = ("string_content", "heredoc_content", '"', "$")
_WORDS = ("word", "number", "regex", "extglob_pattern")
# These run their arguments, or what they read, as commands. A shell that is given a file runs only that.
_SHELL = re.compile(rb"(?:\S*/)?(?:(?:ba|z|da|k|a|fi|pw)?sh(?! +[\w./])|eval|crontab|at)(?![\w.-])")
# These run only what comes after them.
_RUNNER = re.compile(rb"(?:.*/)?(?:ssh|su|watch|trap|alias|tmux|screen|parallel|script|flock|env|xargs)")


class Assignment(NamedTuple):
    """Where a variable's value stands, with its quotes."""

    start: int
    end: int
    name: str


class Script:
    CODE = 0
    """An operator, a quote, a substitution, a space, or the name of a program or of a redirect's file."""
    BARE = 1
    QUOTED = 2
    ASSIGNED = 3
    """Quoted, as the value of a variable."""

    def __init__(self, source: bytes, root: Node, *, command: bool) -> None:
        self.roles = bytearray(len(source))
        self.evaluated_from = len(source)
        """From here on, quoted text may be run as a command."""
        self._assignments: list[Assignment] = []
        nodes = [(root, self.QUOTED)]
        while nodes:
            node, quoted = nodes.pop()
            kind, start, end = node.type, node.start_byte, node.end_byte
            if kind in _WORDS:
                self._paint(start, end, self.BARE if quoted else self.CODE)
                if (shell := _SHELL.match(source, start, end + 8)) and shell.end() == end:
                    self.evaluated_from = 0
                elif _RUNNER.fullmatch(source, start, end):
                    self.evaluated_from = min(self.evaluated_from, end)
            elif kind in _QUOTED:
                opening, closing = _QUOTED[kind]
                self._paint(start + opening, end - closing, quoted)
            elif kind in _CONTENT:
                continue
            elif kind == "simple_expansion" and not command:
                # In other text, as in "Pa$$w0rd", a dollar may be just that. The caller knows variables by their names.
                self._paint(start, end, self.roles[start] or self.BARE)
                continue
            else:
                self._paint(start, end, self.CODE)
                if kind in ("command_name", "file_redirect"):
                    # PowerShell's assignment is a name to bash.
                    quoted = self.CODE if command and not source.startswith(b"$env:", start) else self.QUOTED
                elif kind == "variable_assignment":
                    quoted = self.ASSIGNED
                    if value := node.child_by_field_name("value"):
                        name = re.split(rb"\W", source[start : value.start_byte])[0].decode()
                        self._assignments.append(Assignment(value.start_byte, end, name))
                elif kind == "command":
                    quoted = self.QUOTED
            for index, child in enumerate(node.children):
                # The grammar hangs a command's later arguments on its redirect.
                nodes.append((child, self.QUOTED if kind == "file_redirect" and index > 2 else quoted))
        self._assignments.sort()

    def assignment_at(self, at: int) -> Assignment | None:
        index = bisect_right(self._assignments, at, key=lambda assignment: assignment.start) - 1
        return self._assignments[index] if index >= 0 and at < self._assignments[index].end else None

    def _paint(self, start: int, end: int, role: int) -> None:
        self.roles[start:end] = bytes([role]) * (end - start)

    def literal_end(self, start: int, end: int) -> int:
        """Where the literal at `start` ends, or `end` if that is sooner."""
        role = self.roles[start]
        return end - len(self.roles[start:end].lstrip(bytes([role]))) if role else start


def read(text: str, *, command: bool) -> Script | None:
    """None if the text is not shell, or is too much to parse quickly."""
    if len(text) > _LONGEST or text.count("<<") > _MOST_HEREDOCS:
        return None
    source = text.encode("ascii", "replace")  # One byte for each character. Only ASCII means anything to a shell.
    root = BoundedParser(rounds=_MOST_ROUNDS, read_bytes=12_800 + 8 * len(source)).parse(source)
    return None if root is None else Script(source, root, command=command)
