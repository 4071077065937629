"""The Run aggregate. It has only a start and a finish, so parallel calls never contend for its version."""

from dataclasses import dataclass
from typing import Literal

from ledger._domain.event import RunEvent
from ledger._domain.ids import derived_id
from ledger._domain.result import Provenance

RunEnding = Literal["completed", "failed", "cancelled", "unknown"]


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
    runner: str | None = None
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


@dataclass(frozen=True, slots=True)
class RunState:
    started: RunStarted
    finished: RunFinished | None = None


def evolve(run: RunState | None, event: RunStarted | RunFinished) -> RunState | None:
    if isinstance(event, RunStarted):
        return RunState(event)
    return run and RunState(run.started, event)
