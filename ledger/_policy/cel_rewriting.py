"""Rewriting a CEL expression to call our own functions, since the library lets none of its own be replaced."""

import re
from collections.abc import Callable, Iterable, Iterator

from ledger._policy.cel_functions import GETTERS

_RELATIONS = ("==", "!=", "in", "<", "<=", ">", ">=")
_LOOSER = ("&&", "||", "?", ":", ",")
# `[x].map(_v, …)[0]` gives a value a name, so that no operand is written or computed twice.
_CONVERSIONS = {
    "duration": "duration(_duration{}._duration)",
    "timestamp": "timestamp(_timestamp{}._timestamp)",
    "int": "int(_int{}._int)",
    # The library cannot write a boolean, or a negative duration.
    "string": "[{}].map(_v, _string(_v, type(_v) == bool ? '' : type(_v) == type(duration('0s')) "
    "&& _v < duration('0s') ? '-' + string(duration('0s') - _v) : string(_v))._string)[0]",
}
_TIMED_SUM = "[[{0}, {2}]].map(_v, _swapped(_v[0], '{1}', _v[1])._swapped ? _v[1] + _v[0] : _v[0] {1} _v[1])[0]"
_TIMED_TEST = "[[{0}, {2}]].all(_v, {3}(_v[0], _v[1]) ? _v[0] {1} _v[1] : false)"


_Timed = Callable[[str], object]
"""Whether a part of the expression may hold a time."""


def rewritten(tokens: list[str], loop_variables: Iterable[str] = ()) -> str:
    """The expression must already compile.

    `==`, `!=` and `in` become strict: CEL finds `"500" == 500` false, and so would let text slip past a deny rule.
    Tests against `null` stay.
    """
    # The library parses only so deep, so what cannot hold a time is left as shallow as it was. No input is a time.
    sources = {"timestamp", "duration"}.intersection(tokens)
    names = re.compile(rf"\b(?:{'|'.join(map(re.escape, (*sources, *loop_variables)))})\b")
    return _group(iter(tokens), lambda text: sources and names.search(text))


def _group(tokens: Iterator[str], timed: _Timed) -> str:
    """Rewrite up to the bracket that closes this group, and include it."""
    done: list[str] = []
    operands: list[list[str]] = [[]]
    for token in tokens:
        if token in ("(", "[", "{"):
            _append(operands[-1], f"{token} {_group(tokens, timed)}", timed)
        elif token in _RELATIONS:
            operands.append([token])
        elif token in _LOOSER:
            done += (_relation(operands, timed), token)
            operands = [[]]
        elif token in (")", "]", "}"):
            return " ".join((*done, _relation(operands, timed), token))
        else:
            operands[-1].append(token)
    return " ".join((*done, _relation(operands, timed)))


def _append(operand: list[str], group: str, timed: _Timed) -> None:
    """Add a group in brackets, which may be the arguments of a function that we replace."""
    name, method = operand[-1] if operand and group[0] == "(" else "", operand[-2:-1] == ["."]
    if name == "size" or (method and name in GETTERS):
        operand[-1] = f"_{name}{group}._{name}"
    elif name in _CONVERSIONS and not method and group != "(  )" and (name != "int" or timed(group)):
        operand[-1] = _CONVERSIONS[name].format(group if name != "string" else group[1:-1])
    else:
        operand.append(group)


def _relation(operands: list[list[str]], timed: _Timed) -> str:
    left = _sum(operands[0], timed)
    for operator, *rest in operands[1:]:
        right = _sum(rest, timed)
        if operator == "in" or (operator in ("==", "!=") and "null" not in (left, right)):
            test, function = ("in", "_member") if operator == "in" else ("==", "_equal")
            times = timed(left) and timed(right)
            strict = _TIMED_TEST.format(left, test, right, function) if times else f"{function}({left}, {right})"
            left = f"({strict} ? {'false : true' if operator == '!=' else 'true : false'})"
        else:
            left = f"{left} {operator} {right}"
    return left


def _sum(tokens: list[str], timed: _Timed) -> str:
    for at in reversed(range(1, len(tokens) if timed(" ".join(tokens)) else 0)):
        if tokens[at] in ("+", "-") and tokens[at - 1] not in ("+", "-", "*", "/", "%", "!"):
            left, right = _sum(tokens[:at], timed), " ".join(tokens[at + 1 :])
            return (_TIMED_SUM if timed(left) and timed(right) else "{} {} {}").format(left, tokens[at], right)
    return " ".join(tokens)
