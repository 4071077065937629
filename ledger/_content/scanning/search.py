"""One pass over any number of texts, for the words that a secret needs near it.

The automaton lets go of the interpreter's lock, and beside a busy thread it takes milliseconds to get that back.
So the texts of a value are searched together, never one by one.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation, MatchKind

from ledger._content.scanning import Found, arguments, names, shapes
from ledger._content.scanning.assignments import assigned
from ledger._content.scanning.looks import JUDGED

Finder = Callable[[str, int, int], Iterable[Found]]

_FINDERS: list[tuple[str, Finder]] = [
    *((hint, assigned) for hint in names.HINTS),
    *((hint, arguments.passed) for hint in arguments.HINTS),
    ("@", shapes.url_login),
    ("sudo -s", shapes.sudo_password),
    *((hint, shapes.private_key) for hint in shapes.PRIVATE_KEY_HINTS),
    *((hint, shape.find) for shape in shapes.SHAPES for hint in shape.hints),
    *((hint, shape.find) for shape in shapes.BEFORE for hint in shape.hints),
]
_LONGEST_HINT = max(len(hint) for hint, _ in _FINDERS)
_WINDOW = 128 * 1024  # The hits of one window are in memory together.
# A DFA searches a little faster, but takes a hook four times as long to build.
_hits = BytesAhoCorasick(
    [hint.encode() for hint, _ in _FINDERS], implementation=Implementation.ContiguousNFA
).find_matches_as_indexes


def has_hint(data: bytes) -> bool:
    """False if the text or JSON surely holds nothing that `secrets_in` or a field's name would find."""
    if len(data) <= _WINDOW:
        return bool(_hits(data.lower()))
    return any(_hits(data[at : at + _WINDOW + _LONGEST_HINT].lower()) for at in range(0, len(data), _WINDOW))


def secrets_in(texts: Sequence[str]) -> dict[str, list[Found]]:
    """What looks secret in each of the texts that has any."""
    joined, starts = "\0".join(texts), _starts(texts)
    secrets: dict[str, list[Found]] = {}
    text, offset, limit, long = "", 0, 0, range(0)
    for at in range(0, len(joined), _WINDOW):
        # One byte for each character, so that positions agree.
        window = joined[at : at + _WINDOW + _LONGEST_HINT].encode("ascii", "replace").lower()
        for hint, start, end in _hits(window, True):
            if start >= _WINDOW or at + start in long:
                continue
            if not offset <= at + start < limit:
                index = bisect_right(starts, at + start) - 1
                text, offset, limit = texts[index], starts[index], starts[index + 1]
            for found in _FINDERS[hint][1](text, at + start - offset, at + end - offset):
                if found.end > found.start:
                    secrets.setdefault(text, []).append(found)
                if found.end - found.start > JUDGED:  # Reading it again from each hint inside would be quadratic.
                    long = range(offset + found.start, offset + found.end)
    return secrets


def repeats_in(texts: Sequence[str], known: Collection[str]) -> dict[str, list[Found]]:
    """Where each of the texts repeats one of the known secrets."""
    automaton = AhoCorasick(known, MatchKind.LeftmostLongest, False, Implementation.NoncontiguousNFA)
    starts = _starts(texts)
    repeats: dict[str, list[Found]] = {}
    for _, start, end in automaton.find_matches_as_indexes("\0".join(texts)):
        index = bisect_right(starts, start) - 1
        if end < starts[index + 1]:
            repeats.setdefault(texts[index], []).append(Found(start - starts[index], end - starts[index]))
    return repeats


def _starts(texts: Sequence[str]) -> list[int]:
    return [0, *accumulate(len(text) + 1 for text in texts)]
