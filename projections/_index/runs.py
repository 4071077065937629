"""Runs as the index has them, each with all of its rows."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import orjson

from ledger._domain.run import RunStarted
from projections._cost import Response
from projections._history.fold import verdict
from projections._index.reading import Index
from projections._index.rows import TABLES, CallRow, GoalRow, LabelRow, RunRow, UsageRow

PAGE = 64


class IndexedRun(NamedTuple):
    row: RunRow
    started: RunStarted | None
    """With its content, which the index does not hold."""
    calls: list[CallRow]
    """As they read now. Actions without a tool are here too."""
    achieved: bool | None
    responses: list[Response]
    labels: dict[str, str]


def with_their_rows(index: Index, runs: Iterator[RunRow], now: str, page_size: int = PAGE) -> Iterator[IndexedRun]:
    while page := list(islice(runs, page_size)):
        ids = [run.run_id for run in page]
        events = index.store.search.events(positions=[run.position for run in page], content=True)
        starts = {event.position: event for event in events if isinstance(event, RunStarted)}
        calls, goals = index.of_runs(CallRow, ids), index.of_runs(GoalRow, ids)
        usage, labels = index.of_runs(UsageRow, ids), index.of_runs(LabelRow, ids)
        for run in page:
            yield IndexedRun(
                run,
                started=starts.get(run.position),
                calls=[call.at(now) for call in calls[run.run_id]],
                achieved=verdict(outcomes_of(goals[run.run_id])),
                responses=list({row.response_id: row.response for row in usage[run.run_id]}.values()),
                labels={name: value for row in labels[run.run_id] for name, value in orjson.loads(row.labels).items()},
            )


def outcomes_of(goals: Iterable[GoalRow]) -> dict[str | None, bool | None]:
    """The latest word on each goal, from rows that are oldest first."""
    return {goal.goal_id: None if goal.achieved is None else bool(goal.achieved) for goal in goals}


def likely_runs(
    index: Index,
    *,
    agent: str | None,
    task_key: str | None,
    status: str | None,
    tool: str | None,
    since: str | None,
    until: str | None,
    before: int | None,
) -> Iterator[RunRow]:
    """Newest first. The filters only spare reading rows, so hold each run against them again."""
    runs, calls = TABLES[RunRow], TABLES[CallRow]
    given = {"agent = ?": agent, "task_key = ?": task_key, "started_at >= ?": since, "started_at < ?": until}
    if status != "pending":
        given["(ending IS NULL OR ending = ?)"] = status
    if index.stored:
        given[f"EXISTS (SELECT 1 FROM {calls} c WHERE c.run_id = {runs}.run_id AND tool_id = ?)"] = tool
    clauses = [clause for clause, value in given.items() if value is not None]
    if index.stored and status == "pending":
        clauses.append(f"run_id IN (SELECT run_id FROM {calls} WHERE status = 'pending')")
    values = [value for value in given.values() if value is not None]
    return index.rows(RunRow, " AND ".join(clauses) or "TRUE", values, before=before, page=PAGE)
