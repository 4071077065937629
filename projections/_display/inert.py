"""Recorded text made fit to show, and the words and marks that every view shares."""

import io
import re
import shutil
from typing import TYPE_CHECKING, Any

from ledger._domain.text import spelled_out

if TYPE_CHECKING:
    from rich.text import Text

_PIPED_WIDTH = 120
_MARKS = {
    "green": {"succeeded": "✓", "completed": "✓", "passed": "✓", "achieved": "✓", "done": "✓"},
    "red": {"failed": "✗", "missed": "✗", "denied": "⊘"},
    "yellow": {"timed_out": "◷", "cancelled": "■", "unknown": "?", "skipped": "○"},
    "cyan": {"pending": "…", "running": "▸", "active": "▸", "planned": "○"},
}


def line(value: object, limit: int = 300) -> str:
    """One line of at most `limit` characters, with anything unprintable spelled out."""
    text = "" if value is None else str(value)
    text = re.sub(r"[ \t]*\r?\n\s*", " ↵ ", text[: limit * 4].strip(" \t\r\n"))
    return shortened(spelled_out(text), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def marked(status: str) -> "Text":
    """A status as a mark and a word, so that colour is never all there is."""
    from rich.text import Text

    style, mark = next(((style, marks[status]) for style, marks in _MARKS.items() if status in marks), ("", "·"))
    return Text(f"{mark} {status.replace('_', ' ')}", style)


def clock_time(stamp: str | None) -> str:
    return line(f"{stamp[:10]} {stamp[11:19]}") if stamp else "time not known"


def span(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.3g} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def width() -> int:
    return max(40, shutil.get_terminal_size((_PIPED_WIDTH, 24)).columns)


def as_text(view: Any) -> str:
    """As on a terminal, but with no colour."""
    from rich.console import Console

    page = io.StringIO()
    Console(file=page, width=width(), color_system=None, markup=False, force_jupyter=False).print(view)
    return "\n".join(row.rstrip() for row in page.getvalue().splitlines())
