"""Counting what happened. Actions and invocations are counted apart, and no two ways of failing are merged."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, get_args

import orjson

from ledger import _clock as clock
from ledger._domain.run import RunStarted
from ledger._store import Store
from projections._cost import Bill, cost_of, total
from projections._history.fold import RunStatus, verdict
from projections._index import Index, consult
from projections._index.rows import CallRow, GoalRow, Row, RunRow, UsageRow
from projections._index.runs import outcomes_of
from projections._metrics.model import ActionCounts, Breakdown, GoalCounts, ToolCounts
from projections._metrics.statistics import Buckets, Durations, pass_k
from projections._metrics.view import Metrics
from projections._query.arguments import named
from projections._query.labels import Labels, labelled_in
from projections._query.period import Period, Time, period
from projections._query.served import served
from projections._query.source import Source, all_opened
from projections._runs import status_of

_ROWS_AT_ONCE = 2000
_RANKED = 10


@served
def metrics(
    source: "Source | Sequence[Source]",
    *,
    agent: str | None = None,
    tool: str | None = None,
    since: Time = None,
    until: Time = None,
    labels: Labels = None,
) -> Metrics:
    """A call counts by when it started, and a run and its goals by when the run did.

    With `tool`, runs and goals are those that called it.
    """
    during = period(since, until)

    def answer(indexes: list[Index]) -> Metrics:
        tally = _Tally(during, named(agent), named(tool), clock.now())
        for index in indexes:
            tally.add_ledger(index, labelled_in(index, labels))
        return tally.metrics()

    with all_opened(source, "write") as stores:
        return consult(stores, answer)


class _Group:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.durations = Durations()

    def breakdown(self) -> Breakdown:
        return Breakdown(**self.counts, latency_ms=self.durations.latency())


class _Seen:
    """What has been read of a run so far: enough for its status and its verdict, however long it is."""

    def __init__(self) -> None:
        self.latest: dict[tuple[str, bool], CallRow] = {}
        self.goals: dict[str | None, GoalRow] = {}
        self.called = False
        self.counted_fully: set[str] = set()
        """Responses whose earlier rows are outdated."""


class _Tally:
    def __init__(self, during: Period, agent: str | None, tool: str | None, now: str) -> None:
        self.during, self.agent, self.tool, self.now = during, agent, tool, now
        self.runs, self.actions, self.goals = Counter[str](), Counter[str](), Counter[str]()
        self.codes, self.layers = Counter[str](), Counter[str]()
        self.in_doubt = 0
        self.by_tool: dict[str, _Group] = defaultdict(_Group)
        self.by_agent: dict[str, _Group] = defaultdict(_Group)
        self.statuses: dict[str, Counter[str]] = defaultdict(Counter)
        self.over_time = Buckets()
        self.bills: dict[str, dict[str, Bill]] = {by: defaultdict(Bill) for by in ("agent", "model", "day")}
        self.trials, self.passes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()

    def add_ledger(self, index: Index, labelled: set[str] | None) -> None:
        """Newest first, a run's own row comes after all that it did. So only runs that overlap are held at once."""
        kinds: list[Any] = [RunRow, CallRow, GoalRow, UsageRow]
        rows: Iterator[Row] = heapq.merge(*map(index.rows, kinds), key=itemgetter(0), reverse=True)
        unfinished = defaultdict[str, _Seen](_Seen)
        while page := list(islice(rows, _ROWS_AT_ONCE)):
            starts: dict[str, RunRow | RunStarted] = {row.run_id: row for row in page if isinstance(row, RunRow)}
            starts |= _starts(index.store, {row.run_id for row in page} - starts.keys())
            for row in page:
                if (run := starts.get(row.run_id)) is None or self.agent not in (None, agent := run.agent):
                    continue
                if labelled is not None and row.run_id not in labelled:
                    continue
                if isinstance(row, UsageRow):
                    self._add_usage(run, row, unfinished[row.run_id])
                elif isinstance(row, CallRow):
                    self._see_call(agent, row.at(self.now), unfinished[row.run_id])
                elif isinstance(row, GoalRow):
                    unfinished[row.run_id].goals.setdefault(row.goal_id, row)
                elif isinstance(row, RunRow):
                    self._add_run(index.store, row, unfinished.pop(row.run_id, _Seen()))

    def _see_call(self, agent: str, call: CallRow, seen: _Seen) -> None:
        kind = call.status, call.tool_id is None
        if call.recorded_at > seen.latest.setdefault(kind, call).recorded_at:
            seen.latest[kind] = call
        if self.tool in (None, call.tool_id):
            seen.called = True
            if self.during.holds(call.time) and not call.linked:
                self._add_call(agent, call)

    def _add_usage(self, run: RunRow | RunStarted, row: UsageRow, seen: _Seen) -> None:
        if row.response_id in seen.counted_fully or self.tool is not None:
            return
        if row.version > 1:
            seen.counted_fully.add(row.response_id)
        time = row.source_time or (None if run.provenance == "imported" else row.recorded_at)
        if self.during.holds(time):
            cost, model = cost_of(response := row.response), row.tokens and (row.model or "unknown")
            for by, name in (("agent", run.agent), ("model", model), ("day", time and time[:10])):
                if name:
                    self.bills[by][name].add(response, cost)

    def _add_run(self, store: Store, run: RunRow, seen: _Seen) -> None:
        if not self.during.holds(run.started_at) or (self.tool is not None and not seen.called):
            return
        self.runs[status_of(store, run, seen.latest.values(), self.now)] += 1
        outcomes = outcomes_of(goal for goal in seen.goals.values() if goal.judged)
        achieved = verdict(outcomes_of(seen.goals.values()))
        # A run whose verdict still waits on a goal has neither passed nor failed.
        decided = achieved is not None or None in outcomes or 0 < len(outcomes) == len(seen.goals)
        if decided and run.task_key is not None:
            self.trials[run.agent, run.task_key] += 1
            self.passes[run.agent, run.task_key] += achieved is True
        # A verdict on the whole task that only repeats those on its goals is not one more goal.
        if (whole := outcomes.pop(None, None)) != verdict(outcomes):
            outcomes[None] = whole
        self.goals.update("achieved" if done else "missed" for done in outcomes.values() if done is not None)

    def _add_call(self, agent: str, call: CallRow) -> None:
        self.actions["started"] += 1
        self.statuses[agent][call.status] += 1
        self.in_doubt += call.in_doubt
        if call.ended:
            self.actions["completed" if call.status == "succeeded" else "failed"] += 1
            if call.error_code and call.layer:
                self.codes[call.error_code] += 1
                self.layers[call.layer] += 1
        for status, started, duration_us in orjson.loads(call.attempts):
            groups = self.by_tool[call.tool_id or ""], self.by_agent[agent]
            for counts in (groups[0].counts, groups[1].counts, self.over_time.at(call.time)):
                counts[status] += 1
                counts["started"] += started
            if duration_us is not None:
                for group in groups:
                    group.durations.add(duration_us)

    def metrics(self) -> Metrics:
        by_tool = {name: group.breakdown() for name, group in sorted(self.by_tool.items())}
        slow = {name: row.latency_ms.p95 for name, row in by_tool.items() if row.latency_ms}
        denied = {name: row.denied for name, row in by_tool.items() if row.denied}
        used = {by: {name: bills[name].usage() for name in sorted(bills)} for by, bills in self.bills.items()}
        busy = {name: counts.total() for name, counts in self.statuses.items()}
        return Metrics(
            since=self.during.since,
            until=self.during.until,
            runs={status: self.runs[status] for status in get_args(RunStatus)},
            actions=ActionCounts(**self.actions),
            tools=ToolCounts(**sum((group.counts for group in self.by_tool.values()), Counter[str]())),
            in_doubt=self.in_doubt,
            latency_ms=Durations.merged(group.durations for group in self.by_tool.values()).latency(),
            by_tool=by_tool,
            by_agent={name: group.breakdown() for name, group in sorted(self.by_agent.items())},
            by_error_code=_ranked(self.codes),
            by_failure_layer=_ranked(self.layers),
            goals=GoalCounts(**self.goals),
            slowest_tools=list(_ranked(slow))[:_RANKED],
            most_denied_tools=list(_ranked(denied))[:_RANKED],
            **pass_k([(runs, self.passes[task]) for task, runs in self.trials.items() if runs > 1]),
            usage=total(used["agent"].values()),
            usage_by_agent=used["agent"],
            usage_by_model=used["model"],
            usage_by_day=used["day"],
            actions_by_agent={name: _ranked(self.statuses[name]) for name in _ranked(busy)},
            bucket=self.over_time.unit,
            over_time=self.over_time.listed(),
        )


def _starts(store: Store, run_ids: set[str]) -> dict[str, RunStarted]:
    if not run_ids:
        return {}
    starts = store.search.events(streams=run_ids, versions=(1, 1))
    return {started.run_id: started for started in starts if isinstance(started, RunStarted)}


def _ranked(values: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(values.items(), key=lambda item: (-item[1], item[0])))
