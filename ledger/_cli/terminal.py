"""Printing. Recorded text goes through `plain`, so it can never act as an escape sequence or as markup."""

import json
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console


def plain(text: object, *, lines: bool = False) -> str:
    """The text with each unprintable character spelled out. Newlines stay only if `lines`."""
    return "".join(c if c.isprintable() or (lines and c == "\n") else ascii(c)[1:-1] for c in str(text))


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def complain(message: str) -> None:
    print(f"ledger: {plain(message, lines=True)}", file=sys.stderr)


def print_json(value: Any, *, compact: bool = False) -> None:
    """ASCII only, since JSON lets through controls that a terminal would obey."""
    print(json.dumps(value, indent=None if compact else 2).replace("\x7f", "\\u007f"))
