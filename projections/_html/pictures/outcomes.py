"""Outcomes over time: one strip for each kind, so that a rare failure is not lost under the successes."""

from typing import NamedTuple

from ledger._domain.times import moment
from projections._metrics.view import Metrics

KINDS = ("succeeded", "denied", "failed", "timed_out", "cancelled", "pending", "running", "unknown", "replayed")
_SECONDS = {"minute": 60, "hour": 3600, "day": 86400}
_NAMED = {"minute": 16, "hour": 16, "day": 10, "month": 7}
_FEWEST_SLOTS = 24


class Column(NamedTuple):
    x: float
    height: float
    calls: int
    start: str


class Strip(NamedTuple):
    kind: str
    total: int
    peak: int
    columns: list[Column]


class Chart(NamedTuple):
    """In percent of a strip."""

    strips: list[Strip]
    column_width: float
    first: str
    last: str


def draw(metrics: Metrics) -> Chart | None:
    if not (buckets := metrics.over_time):
        return None
    slots = [_slot(bucket.start, metrics.bucket) for bucket in buckets]
    used = slots[-1] - slots[0] + 1
    step = 100 / used
    width = 0.8 * 100 / max(used, _FEWEST_SLOTS)
    names = [bucket.start[: _NAMED[metrics.bucket]].replace("T", " ") for bucket in buckets]
    strips = []
    for kind in KINDS:
        counts = [getattr(bucket, kind) for bucket in buckets]
        if peak := max(counts):
            columns = [
                Column((slot - slots[0] + 0.5) * step - width / 2, max(100 * count / peak, 5), count, name)
                for slot, count, name in zip(slots, counts, names, strict=True)
                if count
            ]
            strips.append(Strip(kind, sum(counts), peak, columns))
    return Chart(strips, width, names[0], names[-1])


def _slot(start: str, unit: str) -> int:
    time = moment(start)
    return time.year * 12 + time.month if unit == "month" else int(time.timestamp() // _SECONDS[unit])
