"""The calls that a Codex script spells out as `tools.name(argument)`. Nothing is evaluated."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from ledger._importers.exact import unpacked

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?"""
    r"|-?[\w$]+|=>|&&|\|\||\S)",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_BRANCHES = frozenset(
    {"if", "for", "while", "switch", "try", "catch", "function", "return", "exit", "Promise", "=>", "?", "&&", "||"}
)
_LONGEST_ARGUMENT = 500
_MOST_CALLS = 1000


class Planned(NamedTuple):
    tool: str
    arguments: Any
    """None unless it is a literal."""
    certain: bool
    """Nothing before it can skip or repeat it, so it is made once unless the script fails first."""


class Outline(NamedTuple):
    calls: list[Planned]
    prints_output: bool
    """It takes a result apart, so that what it prints may be a command's own words."""
    throws: bool


def outline(script: str) -> Outline:
    tokens = [token for token in _TOKEN.findall(script) if token]
    constants: dict[str, str] = {}
    calls: list[Planned] = []
    certain = True
    for at, token in enumerate(tokens):
        certain = certain and token not in _BRANCHES
        match tokens[at : at + 5]:
            case ["const", constant, "=", value, after] if after not in ("+", ".") and (known := _string(value)):
                constants[constant] = known
            case ["tools", ".", tool, "(", _] if len(calls) < _MOST_CALLS:
                calls.append(Planned(tool, _literal(tokens[at + 4 : at + _LONGEST_ARGUMENT], constants), certain))
    return Outline(calls, "output" in tokens or "content" in tokens, "throw" in tokens)


def _string(token: str) -> str | None:
    if len(token) < 2 or token[0] not in "\"'`" or token[-1] != token[0] or (token[0] == "`" and "${" in token):
        return None
    return _ESCAPE.sub(
        lambda found: _ESCAPED.get(found[3], found[3]) if found[3] else chr(int(found[1] or found[2], 16)), token[1:-1]
    )


def _literal(tokens: list[str], constants: dict[str, str]) -> Any:
    """The value before the closing bracket, by way of JSON."""
    words = []
    with suppress(ValueError):
        tokens = tokens[: tokens.index(")") + 1]
        for token, after in pairwise(tokens):
            value = _string(token)
            if value is None:
                value = token if after == ":" else constants.get(token)
            if token != "," or after not in ("}", "]", ")"):
                words.append(token if value is None else json.dumps(value))
    parsed = unpacked(f"[{' '.join(words)}]")
    return parsed[0] if isinstance(parsed, list) and parsed else None
