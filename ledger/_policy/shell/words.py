"""Undoing the quotes of a shell word, as bash does. Its substitutions must already be marks."""

import re
from collections.abc import Iterator, Mapping

from ledger._policy.shell.script import ANY, NAME, TEXT, Unreadable, Words

_SPLIT = "\x07"
_PARAMETER = r"\$(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])"
_INDEX = r"(?:\[[\w@*$+ -]+\])?"
_TERM = rf"[\w\s+*/%<>=!&|^~?:,#.\[\]{ANY}-]|\$(?=[\w#?{ANY}])|\$\{{#?\w+{_INDEX}(?::-\w*)?\}}"
_ARITHMETIC = rf"\$\(\((?:{_TERM}|\((?:{_TERM}|\((?:{_TERM})*\))*\))*\)\)"


def _braced(inner: str) -> str:
    """`${x@P}` is left out, since it runs what the variable holds."""
    piece = rf"""[^'"`$\\{{}}()\n]|\\[^\n]|\$(?=[\w@*#?])|{inner}"""
    operand = rf"""(?:{piece}|"(?:{piece})*")*"""
    return rf"\$\{{[#!]?(?:[A-Za-z0-9_]+{_INDEX}|[@*#?])(?:[-+?=:#%/^,]{operand}|@[QULu])?\}}"


_BRACED = _braced(_braced(_ARITHMETIC))
_EXPANSION = f"{_PARAMETER}|{_ARITHMETIC}|{_BRACED}"
# Any expansion but these may compute with a variable, or set one.
_INERT = re.compile(
    rf"{_PARAMETER}|\$\(\([0-9 +*/%()-]*\)\)"
    r"|\$\{#?(?:\w+(?:\[(?:-?\d+|[@*])\])?|[@*#?])"
    r"(?:(?::?[-+?]|[#%/^,@])(?:[^$]|\$\w|\$\{\w+\})*|(?:: ?-?\d+){1,2})?\}"
)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}")
_BARE = re.compile(
    rf"(?P<bare>{_EXPANSION}|{ANY})|(?P<wild>[*?{NAME}]|\[[\w.-]+\])|\\(?P<escaped>.)|'(?P<single>[^']*)'"
    rf"""|\$'(?P<ansi>(?:\\.|[^'\\])*)'|"(?P<double>(?:\\.|[^"\\$]|\$(?!\{{)|{_BRACED})*)"|(?P<open>[{{\[])"""
    rf"""|(?P<plain>[^ \t\n'"\\$`;&|<>()*?{{\[{ANY}{NAME}]+|\$(?![\w{{(\['"\\]))""",
    re.DOTALL,
)
_QUOTED = re.compile(
    rf'(?P<quoted>{_EXPANSION}|{ANY})|\\(?P<escaped>[$`"\\\n])|(?P<plain>[^$`\\{ANY}]+|\\|\$(?![{{(\[]|\\\n))',
    re.DOTALL,
)
_PLAIN = re.compile(r"[\w./=:@%+,~-]*")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_CHOICE = re.compile(r"([^{}'\"\\$]*)\{([^{}'\"\\$,]*,[^{}'\"\\$]*)\}([^{}'\"\\$]*)")
_MOST_CHOICES = 64


def unquote(word: str, values: Mapping[str, str] | None = None) -> str:
    """The word as the command gets it, with a mark for each expansion."""
    if _PLAIN.fullmatch(word):
        return word
    parts: list[str] = []
    closes = {"[": word.rfind("]"), "{": min(word.rfind("}"), max(word.rfind(","), word.rfind("..")))}
    for kind, text, end in _pieces(word):
        if kind == "open" and closes[text] >= end:
            return "".join(parts) + ANY
        parts.append(_meaning(kind, text, values or {}))
    return "".join(parts)


def expand(word: str, values: Mapping[str, str]) -> Words:
    """The words that it becomes if these variables have these values."""
    choice = _CHOICE.fullmatch(word)
    if choice and word.count(",") < _MOST_CHOICES:
        return tuple(filter(None, (unquote(choice[1] + one + choice[3]) for one in choice[2].split(","))))
    text = unquote(word, values)
    return tuple(filter(None, text.split(_SPLIT))) if _SPLIT in text else (text,)


def variables(word: str) -> set[str]:
    """Those that it expands just as they are."""
    found = (_VARIABLE.fullmatch(text) for text in _expansions(word))
    return {one[1] or one[2] for one in found if one}


def evaluates(word: str) -> bool:
    return any(not _INERT.fullmatch(text) for text in _expansions(word))


def _expansions(word: str) -> Iterator[str]:
    return (
        text for kind, text, _ in _pieces(word if "$" in word else "") if kind in ("bare", "quoted") and text != ANY
    )


def _meaning(kind: str, text: str, values: Mapping[str, str]) -> str:
    if kind in ("bare", "quoted"):
        variable = _VARIABLE.fullmatch(text)
        value = values.get(variable[1] or variable[2]) if variable else None
        if text in ("$?", "$$", "$#", "$!"):
            return TEXT
        if kind == "quoted":
            return (ANY if "@" in text else TEXT) if value is None else value.replace(ANY, TEXT)
        if value is None:
            return ANY
        return re.sub(r"[ \t\n]+", _SPLIT, re.sub(r"[*?]|\[.*", NAME, value.replace(TEXT, ANY))) or _SPLIT
    if kind == "ansi":
        known = set(re.findall(r"(?s)\\(.)", text)) <= _ESCAPES.keys()
        return re.sub(r"\\(.)", lambda escape: _ESCAPES[escape[1]], text) if known else TEXT
    return NAME if kind == "wild" else "" if (kind, text) == ("escaped", "\n") else text


def _pieces(text: str, pattern: re.Pattern[str] = _BARE) -> list[tuple[str, str, int]]:
    pieces: list[tuple[str, str, int]] = []
    at = 0
    while at < len(text):
        found = pattern.match(text, at)
        if not found or not found.lastgroup:
            raise Unreadable
        if found[0] == "\\\n" and re.search(r"\$\w*\Z", text[max(0, at - 256) : at]):
            raise Unreadable  # It joins a `$`, or a variable's name, to what follows.
        at, kind = found.end(), found.lastgroup
        pieces += _pieces(found[kind], _QUOTED) if kind == "double" else [(kind, found[kind], at)]
    return pieces
