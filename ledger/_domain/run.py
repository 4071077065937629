"""The Run aggregate: one agent's work on one task. Its events, its state, and whether it still takes calls.

Its own stream has only a start and a finish, so parallel calls never contend for its version.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ledger._domain.event import Absent, Content, Event, RunEvent
from ledger._domain.ids import derived_id
from ledger._domain.result import Failure, Provenance

RunEnding = Literal["completed", "failed", "cancelled", "unknown"]
Reach = Literal["open", "finished", "cancelled"]
"""How far gone a run may be and still take a call. A resume outlives its finish, an undoing its cancellation too."""

RUN_CANCELLED = Failure("cancelled", "the run was cancelled", "cancellation")
RUN_FINISHED = Failure("context_missing", "the run has finished; start a new one", "actionability")


class RunStarted(RunEvent):
    """Content: `task`, `scope`, `subjects`, and for an import `source`."""

    type: Literal["run.started"] = "run.started"
    agent: str
    agent_version: str | None = None
    task_key: str | None = None
    parent_run_id: str | None = None
    parent_action_id: str | None = None
    provenance: Provenance = "enforced"
    tools: dict[str, str] | None = None
    """The tools on offer: each id, with a digest of its description and schemas."""
    policy_digest: str | None = None
    subject_keys: tuple[str, ...] | None = None
    """Each subject, blinded with the ledger's secret."""
    source_key: str | None = None
    """A derived id by which an adapter or importer finds this run again."""
    authenticated: bool | None = None
    """A server checked that whoever started it holds this agent's token."""
    runner: str | None = None
    leased: bool | None = None
    """It goes on only while a process holds it, unlike a run that hooks or a workflow carry on."""
    runner_place: str | None = None
    """For such a run without a server, where the number in `runner` means that process."""
    trace_id: str | None = None
    span_id: str | None = None


class RunFinished(RunEvent):
    """Content: `message`."""

    type: Literal["run.finished"] = "run.finished"
    originator_version: int = 2
    status: RunEnding


class CancelRequested(RunEvent):
    """The only event of the stream `cancellation_id(run_id)`. Content: `by`, `reason`."""

    type: Literal["cancel.requested"] = "cancel.requested"


def cancellation_id(run_id: str) -> str:
    return derived_id("cancellation", run_id)


class Run(NamedTuple):
    started: RunStarted
    finished: RunFinished | None = None
    cancellation: CancelRequested | None = None

    @property
    def id(self) -> str:
        return self.started.run_id


Lineage = Sequence[Run]
"""A run, its parent, and so on to the root."""


def evolve(run: Run | None, event: Event) -> Run | None:
    """Events that are not the run's own, such as those of its actions, change nothing."""
    if type(event) is RunStarted:
        return Run(event)
    if run and type(event) is RunFinished:
        return run._replace(finished=event)
    if run and type(event) is CancelRequested:
        return run._replace(cancellation=event)
    return run


def fold_run(run: Run | None, events: Iterable[Event]) -> Run | None:
    for event in events:
        run = evolve(run, event)
    return run


def is_cancelled(lineage: Lineage) -> bool:
    """Cancelling a run cancels its descendants too."""
    return any(run.cancellation for run in lineage)


def closure(lineage: Lineage, reach: Reach) -> Failure | None:
    """Why the run takes no more calls, if it does not."""
    if reach != "cancelled" and is_cancelled(lineage):
        return RUN_CANCELLED
    return RUN_FINISHED if reach == "open" and lineage[0].finished else None


def closing_events(lineage: Lineage, reach: Reach) -> Absent:
    """Checked inside each call's first commit, so that no call slips in after a finish or a cancellation."""
    cancellations = () if reach == "cancelled" else tuple((cancellation_id(run.id), 1) for run in lineage)
    return ((lineage[0].id, 2), *cancellations) if reach == "open" else cancellations


def finish(
    lineage: Lineage, now: str, status: RunEnding, content: Content | None, source_time: str | None = None
) -> list[Event]:
    """The first finish stands, and a cancelled run finishes as cancelled."""
    run = lineage[0]
    if run.finished:
        return []
    status = "cancelled" if is_cancelled(lineage) else status
    return [
        RunFinished(
            originator_id=run.id, run_id=run.id, timestamp=now, source_time=source_time, status=status, content=content
        )
    ]


def cancel(run: Run, now: str, content: Content | None) -> list[Event]:
    if run.cancellation:
        return []
    return [CancelRequested(originator_id=cancellation_id(run.id), timestamp=now, run_id=run.id, content=content)]
