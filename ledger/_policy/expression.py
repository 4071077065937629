"""What we need from the text of a CEL expression, since the library shows no syntax tree. It must already compile."""

import re

from ledger._policy.judging import FieldPath

_TOKEN = re.compile(
    r"""//[^\n]*"""
    r'''|[bB]?[rR](?:""".*?"""|\'\'\'.*?\'\'\'|"[^"]*"|'[^']*')'''
    r'''|[bB]?(?:"""(?:\\.|[^\\])*?"""|\'\'\'(?:\\.|[^\\])*?\'\'\'|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')'''
    r"|`[^`]*`|0x[0-9a-fA-F]+[uU]?|(?:\d*\.)?\d+(?:[eE][+-]?\d+)?[uU]?|\w+|[=!<>]=|&&|\|\||\S",
    re.DOTALL,
)
_PLAIN_TEXT = re.compile(r"""(["'])([^"'\\]*)\1""")
_MACROS = ("all", "exists", "exists_one", "existsOne", "map", "filter")


def tokens_of(source: str) -> list[str]:
    return [token for token in _TOKEN.findall(source) if not token.startswith("//")]


def depth_bound(tokens: list[str]) -> int:
    """About how deep its syntax tree can be. A long list is shallow. This one is safe on text that does not compile."""
    opened: list[int] = [0]
    depth = deepest = 0
    for token in tokens:
        if token in ("(", "[", "{"):
            depth += 4
            opened.append(depth)
        elif token in (")", "]", "}") and len(opened) > 1:
            depth = opened.pop() - 3
        elif token == ",":
            depth = opened[-1]
        elif token == "in" or token[-1] in ".!=<>&|?+-*/%":
            depth += 1
        deepest = max(deepest, depth)
    return deepest


def bound_names(tokens: list[str]) -> set[str]:
    """The `x` of `list.all(x, …)` and its like."""
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return {name for macro, bracket, name in triples if macro in _MACROS and bracket == "("}


def input_fields(tokens: list[str]) -> dict[FieldPath, bool]:
    """Each part of `input` that is read, and whether the expression asks if it is there."""
    padded = ["", "", *tokens, "", "", ""]
    fields: dict[FieldPath, bool] = {}
    for start, token in enumerate(padded):
        if token != "input" or padded[start - 1] == ".":
            continue
        path, at = [], start + 1
        while True:
            if padded[at] == "." and padded[at + 2] != "(":
                path.append(padded[at + 1].strip("`"))
                at += 2
            elif padded[at] == "[" and padded[at + 2] == "]" and (key := _PLAIN_TEXT.fullmatch(padded[at + 1])):
                path.append(key[2])
                at += 3
            else:
                break
        tested = padded[start - 2 : start] == ["has", "("]
        if padded[start - 1] == "in" and (key := _PLAIN_TEXT.fullmatch(padded[start - 2])):
            fields[(*path, key[2])] = True
        fields[tuple(path)] = tested or fields.get(tuple(path), False)
    return fields
