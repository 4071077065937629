"""What goes wrong again and again, across runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from projections._extract import Extract, select
from projections._history.fold import History, time_of
from projections._learning.intervals import differ
from projections._learning.quoting import named, quoted
from projections._learning.sightings import Key, Kind, Sighting, sightings
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._view import View

_EXAMPLES, _MESSAGE_LENGTH = 3, 300


class PatternExample(View):
    run_id: str
    action_id: str
    message: str | None
    input: Any
    mended_by: str | None
    """The later call that put it right."""


class Trend(View):
    """The share of runs that show it, in the older and the newer half of them."""

    earlier: float
    later: float
    direction: Literal["rising", "falling", "steady"]
    """It is steady unless the difference is beyond chance, at 95%."""


class Pattern(View):
    kind: Kind
    summary: str
    tool: str
    layer: str | None
    message: str | None
    """With its particulars masked."""
    calls: int
    runs: int
    put_right: int
    """Of those calls, by a later one."""
    remedies: dict[str, int]
    """How often each argument was changed by the call that put it right."""
    between: dict[str, int]
    """How often each other tool succeeded between the failure and the call that put it right."""
    miss_rate_with: float | None
    """Among the judged runs that show it. A higher rate than without it is no proof that it is the cause."""
    miss_rate_without: float | None
    judged_with: int
    judged_without: int
    trend: Trend | None
    last_seen_at: str | None
    examples: list[PatternExample]
    """Each from another run: first those that were put right, and then the newest."""


@served
def patterns(
    source: Source,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    tool: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
) -> list[Pattern]:
    """Those in the most runs first. Runs count by their start, and erased ones are left out."""
    with opened(source) as store:
        extract = Extract(
            store, select(store, run=run, agent=agent, tool=tool, labels=labels, since=since, until=until)
        )
        return patterns_in(extract.histories(), extract.selection.tool, extract.now)


class _Seen:
    def __init__(self) -> None:
        self.runs: dict[int, None] = {}
        self.calls = self.put_right = 0
        self.remedies, self.between, self.last = Counter[str](), Counter[str](), ""
        self.examples: list[PatternExample] = []

    def add(self, run: int, sighting: Sighting, now: str) -> None:
        call, mended = sighting.calls[-1], sighting.mended_by
        self.runs[run] = None
        self.calls += len(sighting.calls)
        self.put_right += mended is not None
        self.remedies.update(sighting.changed)
        self.between.update(sighting.between)
        self.last = max(self.last, time_of(call.started, call.started.provenance) or "")
        failure = call.failure(now)
        example = PatternExample(
            run_id=call.run_id,
            action_id=call.id,
            message=failure.message[:_MESSAGE_LENGTH] if failure else None,
            input=call.arguments,
            mended_by=mended and mended.id,
        )
        by_run: dict[str, PatternExample] = {}
        for one in sorted([example, *self.examples], key=lambda one: one.mended_by is None):
            by_run.setdefault(one.run_id, one)
        self.examples = [*by_run.values()][:_EXAMPLES]


def patterns_in(histories: Iterable[History], tool: str | None, now: str) -> list[Pattern]:
    seen: dict[Key, _Seen] = defaultdict(_Seen)
    runs: list[tuple[str | None, bool | None]] = []
    for history in histories:
        if not history.erased:
            for sighting in sightings(history, now):
                if tool in (None, sighting.key.tool):
                    seen[sighting.key].add(len(runs), sighting, now)
            runs.append((history.time(history.started), history.achieved))
    # Logs are imported in any order, so their own times count where each run has one.
    order = (
        sorted(range(len(runs)), key=lambda run: runs[run][0] or "")
        if all(time for time, _ in runs)
        else range(len(runs))
    )
    later, verdicts = set(order[len(runs) // 2 :]), Counter(achieved for _, achieved in runs)
    found = []
    for key, one in seen.items():
        own = Counter(runs[run][1] for run in one.runs)
        rest = verdicts - own
        found.append(
            Pattern(
                **key._asdict(),
                summary=_summary(key),
                calls=one.calls,
                runs=len(one.runs),
                put_right=one.put_right,
                remedies=dict(one.remedies.most_common(5)),
                between=dict(one.between.most_common(5)),
                miss_rate_with=_miss_rate(own),
                miss_rate_without=_miss_rate(rest),
                judged_with=own[True] + own[False],
                judged_without=rest[True] + rest[False],
                trend=_trend(len(later & one.runs.keys()), len(one.runs), len(later), len(runs)),
                last_seen_at=one.last or None,
                examples=one.examples,
            )
        )
    return sorted(found, key=lambda pattern: (-pattern.runs, -pattern.calls, pattern.summary))


def _miss_rate(verdicts: Counter[bool | None]) -> float | None:
    judged = verdicts[True] + verdicts[False]
    return round(verdicts[False] / judged, 4) if judged else None


def _trend(recent: int, showing: int, later: int, runs: int) -> Trend | None:
    if not (earlier := runs - later):
        return None
    was, now = (showing - recent) / earlier, recent / later
    moved = differ(showing - recent, earlier, recent, later)
    direction: Any = ("rising" if now > was else "falling") if moved else "steady"
    return Trend(earlier=round(was, 4), later=round(now, 4), direction=direction)


def _summary(key: Key) -> str:
    tool, said = named(key.tool), quoted(key.message, 200)
    if key.kind == "loop":
        return f"{tool} was called over and over with the same input and result"
    if key.kind == "repeated_denial":
        return f"{tool} was tried again after it had been denied" + f" ({said})" * bool(key.message)
    if key.kind == "put_right":
        return f"{tool} did not succeed at first, and then did " + (
            f"with another {said}" if key.message else "as it was"
        )
    return f"{tool} {'was denied' if key.layer == 'authorization' else 'failed'}: {said}"
