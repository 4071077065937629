"""Taking here-documents out of shell text, since the grammar misreads most of what can share a line with one."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tree_sitter import Node

from ledger._policy.shell.script import require

QUOTE = "\ue001"
"""Stands for a double quote in the body of a here-document, where it is an ordinary character."""

_OPERATOR = re.compile(rb"""(?<!<)<<(-?)[ \t]*(?:([\w.-]+)|'([\w .-]+)'|"([\w .-]+)"|\\([\w.-]+))(?=[\s;&|<>)])""")
_LINE_END = re.compile(rb"(?<!\\)\n")
_IN_BODY = re.compile(rb'(?s)\\[^"]|\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`|(\\?")')
_MOST_PARSED = 4 * 1024 * 1024


class Heredoc(NamedTuple):
    body: bytes
    expands: bool
    line_end: int
    """Where the body was. The parser must find that this newline ends a command."""

    def as_word(self) -> bytes:
        """A word in double quotes, which bash expands as it does the body."""
        body = re.sub(rb"(\\\\)|\\\n", rb"\1", self.body)
        body = _IN_BODY.sub(lambda found: found[0].replace(b'"', QUOTE.encode()) if found[1] else found[0], body)
        return b'"' + body + b'"'


def lift(source: bytes, parse: Callable[[bytes], Node]) -> tuple[bytes, dict[int, Heredoc]]:
    """The text with `<___` for each `<<END`, and the bodies by where that stands."""
    lifted: dict[int, Heredoc] = {}
    at = parsed = 0
    while (found := _OPERATOR.search(source, at)) and (line := _LINE_END.search(source, found.end())):
        start, at = found.span()
        parsed += len(source)
        require(parsed <= _MOST_PARSED)
        token = parse(source).descendant_for_byte_range(start, start + 2)
        if not token or token.type not in ("<<", "<<-") or (token.parent and token.parent.type == "binary_expression"):
            continue
        body, rest = _split(source[line.end() :], found[found.lastindex or 0], strip_tabs=bool(found[1]))
        # Bash joins continued lines before it looks for the delimiter.
        require(not found[2] or not re.search(rb"(?m)(?:^\t*[\w.-]*\\\n|\\\n\Z)", body))
        lifted[start] = Heredoc(body, bool(found[2]), line.start())
        source = source[:start] + b"<".ljust(at - start, b"_") + source[at : line.end()] + rest
    return source, lifted


def _split(text: bytes, delimiter: bytes, *, strip_tabs: bool) -> tuple[bytes, bytes]:
    """The body, and what follows it. With no delimiter, bash takes all the rest."""
    start = rb"(?m)^" + (rb"\t*" if strip_tabs else b"") + re.escape(delimiter)
    end = re.search(start + rb"(?:\n|\Z)", text)
    body, rest = (text[: end.start()], text[end.end() :]) if end else (text, b"")
    # Within `$(…)`, bash also stops at `END)`.
    require(not re.search(start + rb".*\)", body))
    return re.sub(rb"(?m)^\t+", b"", body) if strip_tabs else body, rest
