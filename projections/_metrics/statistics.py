"""Summaries whose memory does not grow with the number of calls."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from math import comb
from typing import Any, Literal

from ledger._domain.times import moment
from projections._metrics.model import Latency, TimeBucket

Unit = Literal["minute", "hour", "day", "month"]

_DIGITS = 3
LARGEST_K = 10
# For each unit, the longest span in hours that it is used for, and how much of a stamp names it.
_UNITS: dict[Unit, tuple[float, int]] = {
    "minute": (3, 16),
    "hour": (4 * 24, 13),
    "day": (180 * 24, 10),
    "month": (float("inf"), 7),
}
_ORIGIN = "0000-01-01T00:00:00.000000Z"


class Durations:
    """Microseconds, counted by their first three digits. The sum and the longest are exact."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._sum = self._longest = 0

    def add(self, microseconds: int) -> None:
        self._counts[round(microseconds, _DIGITS - len(str(microseconds)))] += 1
        self._sum += microseconds
        self._longest = max(self._longest, microseconds)

    @classmethod
    def merged(cls, parts: Iterable["Durations"]) -> "Durations":
        whole = cls()
        for part in parts:
            whole._counts.update(part._counts)
            whole._sum += part._sum
            whole._longest = max(whole._longest, part._longest)
        return whole

    def latency(self) -> Latency | None:
        if not (values := sorted(self._counts)):
            return None
        ranks = list(accumulate(self._counts[value] for value in values))
        percentiles = {
            f"p{share}": min(values[bisect_left(ranks, ranks[-1] * share / 100)], self._longest) / 1000
            for share in (50, 90, 95, 99)
        }
        return Latency(count=ranks[-1], sum=self._sum / 1000, max=self._longest / 1000, **percentiles)


class Buckets:
    """Counts over time, in a unit that grows with the span."""

    def __init__(self) -> None:
        self.unit: Unit = "minute"
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._first = self._last = ""

    def at(self, time: str | None) -> Counter[str]:
        """The counts to add to. Those of no known time are thrown away."""
        if time is None:
            return Counter()
        if not self._first <= (minute := time[:16]) <= self._last:
            self._first, self._last = min(self._first or minute, minute), max(self._last, minute)
            self._widen((moment(self._last) - moment(self._first)).total_seconds() / 3600)
        return self._counts[time[: _UNITS[self.unit][1]]]

    def _widen(self, hours: float) -> None:
        unit = next(unit for unit, (longest, _) in _UNITS.items() if hours <= longest)
        if unit != self.unit:
            finer, self._counts, self.unit = self._counts, defaultdict(Counter), unit
            for start, counts in finer.items():
                self._counts[start[: _UNITS[unit][1]]].update(counts)

    def listed(self) -> list[TimeBucket]:
        return [
            TimeBucket(start=start + _ORIGIN[len(start) :], **self._counts[start]) for start in sorted(self._counts)
        ]


def chance_all_pass(runs: int, passes: int, k: int) -> float:
    """One task's pass^k: of all ways to draw k of its runs, the share in which every one passed."""
    return comb(passes, k) / comb(runs, k)


def pass_k(tasks: list[tuple[int, int]]) -> dict[str, Any]:
    """From each task's runs and passes, the mean over the tasks that were run at least k times."""
    chances = {
        str(k): sorted(chance_all_pass(runs, passes, k) for runs, passes in tasks if runs >= k)
        for k in range(1, min(max((runs for runs, _ in tasks), default=0), LARGEST_K) + 1)
    }
    return {
        "pass_k": {k: round(sum(each) / len(each), 6) for k, each in chances.items()},
        "pass_k_tasks": {k: len(each) for k, each in chances.items()},
    }
