"""How values read on a page."""

import glob
import json
import re
import unicodedata
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup, escape

from ledger._domain.times import moment
from projections._history.fold import ERASED


class Look(NamedTuple):
    word: str
    icon: str
    tone: str


_LOOKS = {
    "succeeded": Look("Succeeded", "check", "good"),
    "completed": Look("Completed", "check", "good"),
    "passed": Look("Passed", "check", "good"),
    "done": Look("Done", "check", "good"),
    "allowed": Look("Allowed", "check", "good"),
    "approved": Look("Approved", "person", "good"),
    "achieved": Look("Achieved", "flag", "good"),
    "failed": Look("Failed", "cross", "bad"),
    "missed": Look("Missed", "flag", "bad"),
    "timed_out": Look("Timed out", "clock", "bad"),
    "denied": Look("Denied", "ban", "stop"),
    "rejected": Look("Rejected", "ban", "stop"),
    "unknown": Look("Unknown", "question", "warn"),
    "doubt": Look("In doubt", "question", "warn"),
    "pending": Look("Pending", "pause", "wait"),
    "escalated": Look("Escalated", "person", "wait"),
    "running": Look("Running", "play", "wait"),
    "active": Look("Active", "play", "wait"),
    "applied": Look("Applied", "pencil", "plain"),
    "resolved": Look("Resolved", "person", "plain"),
    "enforced": Look("Enforced", "shield", "plain"),
    "observed": Look("Observed", "eye", "plain"),
    "imported": Look("Imported", "import", "plain"),
    "changed": Look("Changed", "pencil", "warn"),
    "added": Look("Added", "plus", "wait"),
    "dropped": Look("Dropped", "minus", "stop"),
    "same": Look("Same", "equal", "plain"),
}
_VERDICTS = {"allow": "allowed", "ask": "escalated", "deny": "denied"}
_UNUSUAL = re.compile(r"[^\n\t -~]")
# Unicode calls these letters, marks or symbols, yet they draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_JOINERS = "\u200c\u200d"


def look(status: str) -> Look:
    """A status always has an icon and a word, so that colour is never all there is."""
    return _LOOKS.get(_VERDICTS.get(status, status)) or Look(status.replace("_", " ").capitalize(), "minus", "plain")


def _spelled(character: str) -> str:
    return json.dumps(character)[1:-1] if character != "\x7f" else "\\u007f"


def visible(text: str) -> str:
    """Controls and changes of direction are spelled out. Spaces and joiners, which prose needs, stay."""

    def spell(found: re.Match[str]) -> str:
        one = found[0]
        return one if one.isprintable() or one in _JOINERS or unicodedata.category(one) == "Zs" else _spelled(one)

    return _UNUSUAL.sub(spell, text)


def exact(text: str) -> Markup:
    """For what a person answers for: every character that cannot be seen is spelled out and marked."""

    def spell(found: re.Match[str]) -> str:
        one = found[0]
        return one if one.isprintable() and not _BLANK.match(one) else f"<mark>{_spelled(one)}</mark>"

    return Markup(_UNUSUAL.sub(spell, str(escape(text))))


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def as_line(value: Any) -> str:
    return ERASED if value == ERASED else json.dumps(value, ensure_ascii=False)


def clip(value: Any, length: int) -> str:
    """One line, with a mark where it is cut."""
    text = value if isinstance(value, str) else as_line(value)
    line = visible(" ".join(text[: 4 * length].split()))
    return line if len(line) <= length and len(text) <= 4 * length else f"{line[: length - 1]}…"


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def rate(share: float | None) -> str:
    """Neither a rare thing nor a nearly universal one is rounded away."""
    if share is None:
        return "\u2013"
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def percent(share: float) -> str:
    return f"{share:.3f}%"


def amount(number: Decimal) -> str:
    return f"{number.normalize():,f}"


def file_url(path: str) -> str:
    """The page of all that touched this very path, though it may hold a wildcard's characters."""
    return f"/files?{urlencode({'path': glob.escape(path)})}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 0.1:
        return "<0.1\u00a0ms"
    for unit, size, below in (("ms", 1, 999.5), ("s", 1000, 120), ("min", 60_000, 120), ("h", 3_600_000, 48)):
        if (amount := milliseconds / size) < below:
            return f"{amount:.{1 if amount < 10 else 0}f}".removesuffix(".0") + f"\u00a0{unit}"
    return f"{milliseconds / 86_400_000:,.0f}\u00a0d"


def between(start: str | None, end: str | None) -> float | None:
    """In milliseconds, if both times are known and in order."""
    return (moment(end) - moment(start)).total_seconds() * 1000 if start and end and start <= end else None


def when(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:19]}"
