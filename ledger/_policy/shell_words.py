"""Undoing the quotes of a shell word, as bash does."""

import re

from ledger._policy.rule import CannotTell

ANY = "\x01"
"""Stands for text that is known only when the command runs. It may be empty, or several words."""

# Forms such as ${x@P}, ${x:n} and $((x)) are left out: they can run what a variable holds.
_EXPANSION = (
    r"\$(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]|\(\([0-9 +*/%-]*\)\)"
    r"|\{#?[A-Za-z0-9_]+(?:(?::?[-+?]|[#%/])[\w ./*?:,=+@#%~-]*)?\})"
)
_BARE = re.compile(
    rf"(?P<any>{_EXPANSION}|[*?{ANY}])|\\(?P<escaped>.)|'(?P<single>[^']*)'|\$'(?P<ansi>[^'\\]*)'"
    r'|"(?P<double>(?:\\.|[^"\\])*)"|(?P<open>[{\[])'
    rf"""|(?P<plain>[^ \t\n'"\\$`;&|<>()*?{{\[{ANY}]+|\$(?![\w{{(\['"\\]))""",
    re.DOTALL,
)
_QUOTED = re.compile(
    rf'(?P<any>{_EXPANSION})|\\(?P<escaped>[$`"\\\n])|(?P<plain>[^$`\\]+|\\|\$(?![{{(\[]|\\\n))', re.DOTALL
)


def unreadable() -> CannotTell:
    return CannotTell("the target is not shell text that can be parsed with certainty")


def unquote(word: str) -> str:
    """The word as the command gets it, with `ANY` for each expansion. Substitutions must already be `ANY`."""
    parts: list[str] = []
    expands_from = None
    for kind, text, end in _pieces(_BARE, word):
        if kind == "open" and expands_from is None and _expands(text, word[end:]):
            expands_from = len(parts)
        parts.append(unquote_double(text) if kind == "double" else _meaning(kind, text))
    return "".join(parts if expands_from is None else [*parts[:expands_from], ANY])


def unquote_double(text: str) -> str:
    return "".join(_meaning(kind, piece) for kind, piece, _ in _pieces(_QUOTED, text))


def _expands(bracket: str, rest: str) -> bool:
    return "]" in rest if bracket == "[" else "}" in rest and ("," in rest or ".." in rest)


def _meaning(kind: str, text: str) -> str:
    return ANY if kind == "any" else "" if (kind, text) == ("escaped", "\n") else text


def _pieces(pattern: re.Pattern[str], text: str) -> list[tuple[str, str, int]]:
    pieces, at = [], 0
    while at < len(text):
        found = pattern.match(text, at)
        if not found or not found.lastgroup:
            raise unreadable()
        if found[0] == "\\\n" and not text[at - 1 : at].isspace():
            raise unreadable()  # It could join `$` to what follows.
        at = found.end()
        pieces.append((found.lastgroup, found[found.lastgroup], at))
    return pieces
