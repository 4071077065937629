"""Lining two sequences up along a longest common subsequence."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

Pair = tuple[int | None, int | None]


def align(before: Sequence[Sequence[Hashable]], after: Sequence[Sequence[Hashable]]) -> list[Pair]:
    """Each item is its keys, strictest first. What one key leaves between two matches, the next may pair.

    Every index of each side appears once, in order, with None opposite those that have no partner.
    """
    return list(_between(before, after, range(len(before)), range(len(after)), 0))


def _between(
    before: Sequence[Sequence[Hashable]], after: Sequence[Sequence[Hashable]], left: range, right: range, level: int
) -> Iterator[Pair]:
    if not left or not right or level == len(before[left.start]):
        yield from ((index, None) for index in left)
        yield from ((None, index) for index in right)
        return
    i = j = 0
    for x, y in _common([before[index][level] for index in left], [after[index][level] for index in right]):
        yield from _between(before, after, left[i:x], right[j:y], level + 1)
        yield left[x], right[y]
        i, j = x + 1, y + 1
    yield from _between(before, after, left[i:], right[j:], level + 1)


def _common(left: list[Hashable], right: list[Hashable]) -> Iterator[tuple[int, int]]:
    """The usual table, with each row held as the bits of one integer, so repeated items cost nothing extra.

    difflib is not used: it finds no longest subsequence, and an agent's loops make it cubic.
    """
    width, places = len(right), defaultdict[Hashable, int](int)
    for bit, key in enumerate(reversed(right)):
        places[key] |= 1 << bit
    # It is filled from the end, so that walking it from the start pairs each item as early as it can.
    row = ones = (1 << width) - 1
    rows = []
    for key in reversed(left):
        matched = row & places.get(key, 0)
        row = ((row + matched) | (row - matched)) & ones
        rows.append(row)
    i = j = 0
    while i < len(left) and j < width:
        if left[i] == right[j]:
            yield i, j
            i, j = i + 1, j + 1
        elif rows[-1 - i] >> (width - 1 - j) & 1:  # The subsequence is as long without right[j].
            j += 1
        else:
            i += 1
