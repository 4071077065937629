"""The list of runs."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import get_args

from ledger import _clock as clock
from ledger._domain.lease import NEWS, heard_at
from ledger._domain.result import Provenance, Status
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError, UnknownIdError
from ledger._store import Store
from projections._cost import Usage, usage_of
from projections._history.fold import RunStatus, run_status, text
from projections._history.presence import has_lapsed
from projections._index import Index, consult
from projections._index.rows import CallRow, RunRow
from projections._index.runs import PAGE, IndexedRun, likely_runs, with_their_rows
from projections._query import ids
from projections._query.arguments import bound, named
from projections._query.ids import RunId
from projections._query.labels import Labels, labelled_in
from projections._query.period import Period, Time, period
from projections._query.served import served
from projections._query.source import Source, all_opened
from projections._view import View

_LONGEST_PAGE = 1000


class RunSummary(View):
    run_id: str
    parent_run_id: str | None
    ledger_id: str
    agent: str
    agent_version: str | None
    task: str | None
    task_key: str | None
    status: RunStatus
    achieved: bool | None
    provenance: Provenance
    started_at: str | None
    finished_at: str | None
    recorded_at: str
    """When the ledger learned of it, which for an import is not when it started."""
    calls: int
    """Its own tool calls, refused ones too."""
    by_status: dict[Status, int]
    """Of those calls. A status that none has is left out."""
    applied: int
    """Calls that changed something."""
    in_doubt: int
    """Calls that are over, and may or may not have changed something, and that wait for a person to say which."""
    linked: int
    """Calls that another action is the record of. They are in none of the counts above."""
    last_heard_at: str | None
    """As on a receipt."""
    usage: Usage | None
    """Its own, without its children's."""
    labels: dict[str, str]
    """Those that it was given itself."""


@dataclass(frozen=True)
class _Filter:
    agent: str | None
    status: str | None
    tool: str | None
    task_key: str | None
    period: Period
    search: str
    labels: Labels = None

    def takes_start(self, row: RunRow) -> bool:
        return (
            self.agent in (None, row.agent)
            and self.task_key in (None, row.task_key)
            and self.period.holds(row.started_at)
        )

    def takes(self, run: IndexedRun, status: RunStatus) -> bool:
        row, tools = run.row, {call.tool_id for call in run.calls}
        words = filter(None, (text(run.started, "task"), row.task_key, row.agent, row.run_id, *tools))
        return (
            self.status in (None, status)
            and self.tool in (None, *tools)
            and (not self.search or any(self.search in word.casefold() for word in words))
        )


@served
def runs(
    source: "Source | Sequence[Source]",
    *,
    agent: str | None = None,
    status: str | None = None,
    tool: str | None = None,
    task_key: str | None = None,
    since: Time = None,
    until: Time = None,
    search: str | None = None,
    before: "RunId | None" = None,
    limit: int | None = None,
    labels: Labels = None,
) -> list[RunSummary]:
    """Runs, child runs too, the last recorded first. For the next page, give the last one's id as `before`.

    `search` finds text, in any case, in a run's task, task key, agent, id or tool ids.
    """
    if status not in (None, *get_args(RunStatus)):
        raise ConfigurationError(f"a run's status is one of {', '.join(get_args(RunStatus))}, not {status!r}")
    limit = bound(limit, "limit")
    agent, tool, task_key = map(named, (agent, tool, task_key))
    wanted = _Filter(agent, status, tool, task_key, period(since, until), str(search or "").strip().casefold(), labels)

    def answer(indexes: list[Index]) -> list[RunSummary]:
        now, bounds = clock.now(), _bounds(indexes, before)
        streams = [_summaries(index, wanted, now, below) for index, below in zip(indexes, bounds, strict=True)]
        return list(islice(heapq.merge(*streams, key=lambda run: (run.recorded_at, run.run_id), reverse=True), limit))

    def floor(store: Store) -> int:
        """Where the log says by itself which runs make the page, the position before the oldest of them."""
        if limit is None or limit > _LONGEST_PAGE or wanted != _Filter(agent, None, None, None, Period(None, None), ""):
            return 0
        if before is not None and len(stores) > 1:
            return 0
        end = store.head() + 1 if before is None else _start_of(store, before).position or 0
        page = ids.starts_before(store, end, limit, agent=agent)
        return page[-1] - 1 if len(page) == limit else 0

    with all_opened(source, "write") as stores:
        return consult(stores, answer, floor=floor)


def _start_of(store: Store, run: RunId) -> RunStarted:
    return store.run(ids.resolve(store, run, "run")).started


def _bounds(indexes: list[Index], before: "RunId | None") -> list[int | None]:
    """For each ledger, the position below which the page starts."""
    if before is None or not indexes:
        return [None] * len(indexes)
    for home in indexes:
        try:
            mark = _start_of(home.store, before)
            break
        except UnknownIdError as error:
            if home is indexes[-1] or isinstance(error, ids.AmbiguousIdError):
                raise
    bounds: list[int | None] = []
    for index in indexes:
        rows = () if index is home else index.rows(RunRow, "recorded_at <= ?", (mark.timestamp,), page=PAGE)
        older = (row.position + 1 for row in rows if (row.recorded_at, row.run_id) < (mark.timestamp, mark.run_id))
        bounds.append(mark.position if index is home else next(older, 0))
    return bounds


def status_of(store: Store, run: RunRow, calls: Collection[CallRow], now: str) -> RunStatus:
    """`calls` are as they read at `now`. The latest of each status is enough."""
    status = partial(
        run_status,
        now,
        ending=run.ending,
        cancelled=bool(run.cancelled),
        imported=run.provenance == "imported",
        active_at=max([run.recorded_at, *(call.recorded_at for call in calls)]),
        calls={call.status for call in calls if call.tool_id is not None},
    )
    held = status(lapsed=False)
    return status(lapsed=has_lapsed(store, store.run(run.run_id).started)) if held == "running" else held


def _last_heard_at(store: Store, run: RunRow) -> str | None:
    news = None if run.ending or run.provenance == "imported" else store.newest(run.run_id, NEWS)
    return heard_at(news) if news else None


def _summaries(index: Index, wanted: _Filter, now: str, before: int | None) -> Iterator[RunSummary]:
    labelled = labelled_in(index, wanted.labels)
    likely = likely_runs(
        index,
        agent=wanted.agent,
        task_key=wanted.task_key,
        status=wanted.status,
        tool=wanted.tool,
        since=wanted.period.since,
        until=wanted.period.until,
        before=before,
    )
    rows = (row for row in likely if wanted.takes_start(row) and (labelled is None or row.run_id in labelled))
    for run in with_their_rows(index, rows, now):
        status = status_of(index.store, run.row, run.calls, now)
        if wanted.takes(run, status):
            yield _summary(index.store, run, status)


def _summary(store: Store, run: IndexedRun, status: RunStatus) -> RunSummary:
    calls = [call for call in run.calls if call.tool_id is not None]
    counted = [call for call in calls if not call.linked]
    return RunSummary(
        **{name: getattr(run.row, name) for name in RunRow._fields if name in RunSummary.model_fields},
        ledger_id=store.ledger_id,
        agent_version=run.started.agent_version if run.started else None,
        task=text(run.started, "task"),
        status=status,
        achieved=run.achieved,
        calls=len(counted),
        by_status=dict(Counter(call.status for call in counted)),
        applied=sum(call.effect == "applied" for call in counted),
        in_doubt=sum(call.in_doubt for call in counted),
        linked=len(calls) - len(counted),
        last_heard_at=_last_heard_at(store, run.row),
        usage=usage_of(run.responses),
        labels=run.labels,
    )
