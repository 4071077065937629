"""Starting and ending runs."""

# ruff: noqa: RUF012 - Pydantic copies each default.

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from ledger._domain import lease
from ledger._domain.run import RunEnding, is_cancelled
from ledger._gate.commands import StartRun
from ledger._remote.wire import MOST_LISTED
from ledger._runtime.callers import caller
from ledger._server.v1.routes import UUID, At, Id, Reply, Shape, perform, reply, roles_of, route
from ledger._server.visit import Visit


class NewRun(Shape):
    agent: Annotated[str, Field(min_length=1)] | None = None
    """The token's name, unless the run has a parent: a sub-agent is recorded as `TOKEN-NAME/agent`."""
    agent_version: str | None = None
    task: str | None = None
    task_key: str | None = None
    """The same for runs of the same task."""
    scope: Any = None
    subjects: Annotated[list[str], Field(max_length=MOST_LISTED)] = []
    """The people whose data it handles, by which it can later be erased."""
    parent: Annotated[str, Field(pattern=UUID)] | None = None
    """A run, or the call that launched this one."""


class Finish(Shape):
    status: Literal["completed", "failed", "cancelled"] = "completed"
    message: str | None = None


class Reason(Shape):
    reason: str | None = None


class Run(Reply):
    run_id: str
    agent: str
    finished: RunEnding | None
    cancelled: bool
    """It takes no more calls, and those that run should stop."""


class Renewal(Shape):
    runs: Annotated[list[Annotated[str, Field(pattern=UUID)]], Field(max_length=MOST_LISTED)]


class Leases(Reply):
    runs: list[str]
    """Those that now have a lease. The others have finished, or are not this agent's."""
    seconds: float
    """How long a lease lasts. Renew it about four times as often."""


@route("POST", "/leases", roles_of("renew"), response_model=Leases)
async def renew_leases(at: At, body: Renewal) -> Response:
    """Take or renew a lease on each of these runs. A run whose lease lapses reads as `unknown`."""
    held = await perform(at, "renew", runs=tuple(map(str.lower, body.runs)), take=True)
    return reply(Leases(runs=held, seconds=lease.LEASE_SECONDS))


@route("PUT", "/runs/{run_id}", roles_of("start"), response_model=Run)
async def start_run(at: At, run_id: Id, body: NewRun | None = None) -> Response:
    """Start a run. If it exists, it stays as it is."""
    run = body or NewRun()
    command = StartRun(
        agent=run.agent or at.actor.name,
        agent_version=run.agent_version,
        task=run.task,
        task_key=run.task_key,
        scope=run.scope,
        subjects=tuple(run.subjects),
        parent=run.parent and run.parent.lower(),
        run_id=run_id,
    )
    await perform(at, "start", command=command)
    return await _run(at, run_id)


@route("POST", "/runs/{run_id}/finish", roles_of("finish"), response_model=Run)
async def finish_run(at: At, run_id: Id, body: Finish | None = None) -> Response:
    """Finish a run. The first finish stands. A call that waits for approval can still be resumed."""
    await perform(at, "finish", run_id=run_id, **vars(body or Finish()))
    return await _run(at, run_id)


@route("POST", "/runs/{run_id}/cancel", roles_of("cancel"), response_model=Run)
async def cancel_run(at: At, run_id: Id, body: Reason | None = None) -> Response:
    """Cancel a run, its descendants, and their calls that wait."""
    await perform(at, "cancel", run_id=run_id, reason=body and body.reason)
    return await _run(at, run_id)


async def _run(at: Visit, run_id: str) -> Response:
    line = await caller().blocking(partial(at.store.lineage, run_id))
    started, finished, _ = line[0]
    status = finished.status if finished else None
    return reply(Run(run_id=run_id, agent=started.agent, finished=status, cancelled=is_cancelled(line)))
