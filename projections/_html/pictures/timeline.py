"""The timeline. Positions are percentages, so the picture takes any width and its text keeps its size."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from ledger._domain.times import moment
from projections._html.outline import Line
from projections._html.wording import count, duration

MOST_LANES = 60
"""With more lines than this, each tool gets one lane."""
_TOOL_LANES, _CHILD_LANES = 14, 8
_COLUMNS = 28
_LEFT, _WIDTH = 32.0, 43.0
_TICKS = 4
_STEPS_MS = [
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(1000 * seconds for seconds in (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800)),
    *(3_600_000 * hours for hours in (1, 2, 3, 6, 12, 24, 48, 120, 240)),
]
_GRAVITY = ("succeeded", "running", "cancelled", "pending", "denied", "timed_out", "failed", "unknown")

Span = tuple[float, float]


class Bar(NamedTuple):
    start: float
    end: float
    status: str
    action_id: str | None = None
    calls: int = 1


@dataclass
class Lane:
    kind: str
    """`run`, `call`, or `tool` for many calls."""
    label: str
    detail: str = ""
    depth: int = 0
    id: str | None = None
    status: str | None = None
    note: str = ""
    wait: Span | None = None
    """From the request to the end. What no bar covers was spent waiting."""
    bars: list[Bar] = field(default_factory=list)


class Timeline(NamedTuple):
    lanes: list[Lane]
    ticks: list[tuple[float, str]]
    timed: bool
    """False if a call has no time. The axis is then the order of the calls."""
    condensed: bool
    runs_left_out: int


def draw(lines: list[Line]) -> Timeline:
    calls = [line for line in lines if line.call]
    timed = all(line.call.started_at for line in calls if line.call) and bool(calls or lines[0].receipt.started_at)
    spans = _spans(lines, timed)
    low = min(span[0] for line_spans in spans for span in line_spans)
    length = max(span[1] for line_spans in spans for span in line_spans) - low
    placed = [[(_x(start - low, length), _x(end - low, length)) for start, end in own] for own in spans]
    if timed:
        step = next((step for step in _STEPS_MS if step * 6 > length * 1000), length * 1000 / _TICKS)
        offsets = (n * step for n in range(int(length * 1000 / step) + 1))
        ticks = [(_x(offset / 1000, length), duration(offset) if offset else "0") for offset in offsets]
    else:
        numbers = sorted({round(1 + (len(calls) - 1) * n / _TICKS) for n in range(_TICKS + 1)}) if calls else []
        ticks = [(_x(number - 0.5, length), f"#{number:,}") for number in numbers]
    ticks = ticks if length else ticks[:1]
    pairs = list(zip(lines, placed, strict=True))
    if len(lines) <= MOST_LANES:
        return Timeline([_lane(*pair) for pair in pairs], ticks, timed, False, 0)
    runs = [_lane(*pair) for pair in pairs if not pair[0].call]
    shown = runs[: 1 + _CHILD_LANES]
    return Timeline(shown + _by_tool(pairs), ticks, timed, True, len(runs) - len(shown))


def _x(offset: float, length: float) -> float:
    return _LEFT + _WIDTH * (offset / length if length else 0)


def _spans(lines: list[Line], timed: bool) -> list[list[Span]]:
    """For each line its whole extent, and then the stretches in which a tool ran."""
    own = [
        _timed(line) if timed else [(line.number - 0.9, line.number - 0.1)] * 2 if line.call else [] for line in lines
    ]
    before = list(accumulate(bool(line.call) for line in lines))
    points: dict[str | None, list[float]] = defaultdict(list)
    spans: list[list[Span]] = []
    # Backwards, so that a run has seen its calls and its children.
    for index in reversed(range(len(lines))):
        line, found = lines[index], own[index]
        mine = points[line.receipt.run_id]
        mine += found[0] if found else ()
        if not line.call:
            if not timed and not line.depth:
                mine += (0, before[-1])
            if not timed and not mine:
                mine.append(before[index])
            points[line.receipt.parent_run_id] += (min(mine), max(mine)) if mine else ()
            found = [(min(mine), max(mine))] if mine else []
        spans.append(found)
    return spans[::-1]


def _timed(line: Line) -> list[Span]:
    if line.call is None:
        return _extent(line.receipt.started_at, line.receipt.finished_at)
    call, time = line.history.calls[line.call.action_id], line.history.time
    running = []
    for attempt in call.attempts:
        if started := attempt.started:
            outcome = attempt.outcome
            # When a correction was recorded says nothing of when the call ended.
            end = attempt.corrected.source_time if attempt.corrected else time(outcome or started)
            for began, ended in _extent(time(started), end):
                # The start is stamped before it is made durable, which is not the tool's time.
                measured = outcome.duration_us if outcome else None
                running.append((began if measured is None else max(began, ended - measured / 1e6), ended))
    ((first, last),) = _extent(line.call.started_at, time(call.ended or call.started))
    whole = min([first, *(span[0] for span in running)]), max([last, *(span[1] for span in running)])
    return [whole, *(running or [(whole[1], whole[1])])]


def _extent(*stamps: str | None) -> list[Span]:
    known = [moment(stamp).timestamp() for stamp in stamps if stamp]
    return [(min(known), max(known))] if known else []


def _lane(line: Line, spans: list[Span]) -> Lane:
    receipt, call = line.receipt, line.call
    if call is None:
        status = receipt.outcome.status
        bars = [Bar(*span, status) for span in spans]
        return Lane(
            "run", receipt.agent.name, receipt.task.summary or "", line.depth, receipt.run_id, status, bars=bars
        )
    bars = [Bar(*span, call.status) for span in spans[1:]]
    if len(bars) == len(call.attempts) > 1:
        bars = [bar._replace(status=attempt.status) for bar, attempt in zip(bars, call.attempts, strict=True)]
    note = count(len(call.attempts), "attempt") if len(call.attempts) > 1 else duration(call.duration_ms)
    return Lane("call", call.name, call.target or "", line.depth + 1, call.action_id, call.status, note, spans[0], bars)


def _by_tool(pairs: list[tuple[Line, list[Span]]]) -> list[Lane]:
    """Calls that fall in one column become one mark, which shows the gravest of them."""
    calls = [(line.call, spans[0][0]) for line, spans in pairs if line.call]
    totals = Counter(call.name for call, _ in calls)
    named = dict(totals.most_common(_TOOL_LANES))
    columns: dict[str | None, dict[int, Bar]] = {name: {} for name in (*named, None)}
    for call, x in calls:
        lane, column = columns[call.name if call.name in named else None], round((x - _LEFT) / _WIDTH * _COLUMNS)
        at = _x(column, _COLUMNS)
        known = lane.get(column) or Bar(at, at, call.status, call.action_id, 0)
        if _GRAVITY.index(call.status) > _GRAVITY.index(known.status):
            known = known._replace(status=call.status, action_id=call.action_id)
        lane[column] = known._replace(calls=known.calls + 1)
    return [
        Lane(
            "tool",
            count(len(totals) - len(named), "other tool") if name is None else name,
            depth=1,
            note=count(sum(bar.calls for bar in marks.values()), "call"),
            bars=sorted(marks.values(), key=lambda bar: _GRAVITY.index(bar.status)),
        )
        for name, marks in columns.items()
        if marks
    ]
