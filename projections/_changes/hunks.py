"""The hunks of a unified diff, in about linear time. On a large file they may not be the shortest possible."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from projections._subsequence import common

_CONTEXT = 3
_WINDOW = 4000
"""The most lines of each side that are aligned at once, which takes a bit for each pair."""

_Match = tuple[int, int]


class _Edit(NamedTuple):
    old: range
    new: range


def hunks(before: str, after: str) -> list[str]:
    """The lines of the hunks, each with its line feed."""
    old, new = _lines(before), _lines(after)
    groups: list[list[_Edit]] = []
    for edit in _edits(old, new):
        if groups and edit.old.start - groups[-1][-1].old.stop <= 2 * _CONTEXT:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    written = [line for group in groups for line in _hunk(old, new, group)]
    return [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in written]


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at a form feed and the like."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)


def _hunk(old: list[str], new: list[str], edits: list[_Edit]) -> Iterator[str]:
    first, last = edits[0], edits[-1]
    lead, tail = min(_CONTEXT, first.old.start), min(_CONTEXT, len(old) - last.old.stop)
    at, end = first.old.start - lead, last.old.stop + tail
    yield f"@@ -{_span(at, end)} +{_span(first.new.start - lead, last.new.stop + tail)} @@\n"
    for edit in edits:
        yield from (f" {line}" for line in old[at : edit.old.start])
        yield from (f"-{old[index]}" for index in edit.old)
        yield from (f"+{new[index]}" for index in edit.new)
        at = edit.old.stop
    yield from (f" {line}" for line in old[at:end])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _edits(old: list[str], new: list[str]) -> Iterator[_Edit]:
    i = j = 0
    for x, y in (*_matches(old, new), (len(old), len(new))):
        if x > i or y > j:
            yield _Edit(range(i, x), range(j, y))
        i, j = x + 1, y + 1


def _matches(old: list[str], new: list[str]) -> Iterator[_Match]:
    anchors = _anchors(old, new) if max(len(old), len(new)) > _WINDOW else []
    i = j = 0
    for x, y in anchors:
        if x > i and y > j:
            yield from _windowed(old, new, range(i, x), range(j, y))
        yield x, y
        i, j = x + 1, y + 1
    yield from _windowed(old, new, range(i, len(old)), range(j, len(new)))


def _anchors(old: list[str], new: list[str]) -> list[_Match]:
    """The most lines that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: y for y, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(x, places[line]) for x, line in enumerate(old) if line in places]
    ends: list[int] = []
    previous: list[int] = []
    for index, (_, y) in enumerate(pairs):
        length = bisect_left(ends, y, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    found, index = [], ends[-1] if ends else -1
    while index >= 0:
        found.append(pairs[index])
        index = previous[index]
    return found[::-1]


def _windowed(old: list[str], new: list[str], left: range, right: range) -> Iterator[_Match]:
    while left and right:
        ours, theirs = left[:_WINDOW], right[:_WINDOW]
        found = list(common(old[ours.start : ours.stop], new[theirs.start : theirs.stop]))
        if (ours, theirs) == (left, right):
            yield from ((left[x], right[y]) for x, y in found)
            return
        # Near its far edge a window misleads, so the next one starts halfway.
        kept = next((count for count, pair in enumerate(found, 1) if max(pair) >= _WINDOW // 2), 0)
        yield from ((left[x], right[y]) for x, y in found[: kept or None])
        x, y = found[kept - 1] if found else (-1, -1)
        # With nothing in common further on, a side that fills its window moves on, and a shorter one waits.
        left = left[x + 1 if kept or len(left) <= _WINDOW else _WINDOW :]
        right = right[y + 1 if kept or len(right) <= _WINDOW else _WINDOW :]
