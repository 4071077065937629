"""What waits for a person: calls to approve, and effects to settle. Both are read from the log, never a cache."""

from typing import Any, Literal

from ledger import _clock as clock
from ledger._domain.action import Action
from ledger._domain.invocation import ToolEscalated, ToolEvent
from ledger._domain.lookups import WAITING
from ledger._domain.result import ActionClass, Provenance, Status
from ledger._store import Store
from projections._history.fold import said, time_of
from projections._query.names import named
from projections._query.source import Source, opened
from projections._view import View

_SETTLING = ("tool.succeeded", "tool.denied", "tool.replayed", "tool.resolved")
"""An attempt with one of these is not worth loading. The domain judges all others."""


class OpenCall(View):
    action_id: str
    run_id: str
    agent: str
    task: str | None
    tool: str
    server: str | None
    action_class: ActionClass | None
    provenance: Provenance
    targets: list[str]
    cwd: str | None
    input: Any
    """As the tool gets it, defaults included, less its secrets. Null if it is erased."""
    redacted: bool
    erased: bool
    idempotency_key: str | None


class Approval(OpenCall):
    state: Literal["waiting", "approved"]
    """An approved call is listed until it is resumed or expires."""
    approved_by: str | None
    rule: str | None
    message: str | None
    """Why the policy asks."""
    requested_at: str
    expires_at: str | None


class InDoubt(OpenCall):
    status: Status
    error_code: str | None
    error_message: str | None
    started_at: str | None
    runner: str | None
    """`host:pid` of the process that ran the last attempt."""
    attempts: int


def approvals(source: Source, *, agent: str | None = None) -> list[Approval]:
    """The calls that are pending, oldest first, each with exactly what would run."""
    now = clock.now()
    with opened(source) as store:
        ids = dict.fromkeys(
            asked.action_id
            for asked in store.filed(WAITING, content=False)
            if isinstance(asked, ToolEscalated) and (asked.expires_at is None or asked.expires_at > now)
        )
        calls = (call for call in map(store.action, ids) if call.status(now) == "pending")
        found = (_approval(store, call) for call in calls if call.started.provenance != "imported")
        return [item for item in found if named(agent) in (None, item.agent)]


def doubts(source: Source, *, agent: str | None = None) -> list[InDoubt]:
    """The writes that are over with their effect unknown, oldest first."""
    now = clock.now()
    with opened(source) as store:
        requests = store.search.events(topics=["tool.requested"], stream_lacks=_SETTLING)
        ids = dict.fromkeys(event.action_id for event in requests if isinstance(event, ToolEvent))
        found = (_doubt(store, call, now) for call in map(store.action, ids) if call.in_doubt(now))
        return [item for item in found if named(agent) in (None, item.agent)]


def _approval(store: Store, call: Action) -> Approval:
    asked, approved = call.attempts[-1].escalated, call.attempts[-1].approved
    assert asked
    return Approval(
        **_open_call(store, call),
        state="approved" if approved else "waiting",
        approved_by=said(approved, "by") if approved else None,
        rule=asked.rule,
        message=said(asked, "message"),
        requested_at=asked.timestamp,
        expires_at=asked.expires_at,
    )


def _doubt(store: Store, call: Action, now: str) -> InDoubt:
    started, failure = call.attempts[-1].started, call.failure(now)
    return InDoubt(
        **_open_call(store, call),
        status=call.status(now),
        error_code=failure.code if failure else None,
        error_message=failure.message or None if failure else None,
        started_at=time_of(started or call.started, call.started.provenance),
        runner=started.runner.rpartition(":")[0] if started and started.runner else None,
        attempts=len(call.attempts),
    )


def _open_call(store: Store, call: Action) -> dict[str, Any]:
    action, run = call.started, store.run(call.run_id).started
    return {
        "action_id": call.id,
        "run_id": call.run_id,
        "agent": run.agent,
        "task": said(run, "task"),
        "tool": action.tool_id or "",
        "server": action.server,
        "action_class": action.action_class,
        "provenance": action.provenance,
        "targets": action.said("targets", []),
        "cwd": action.said("cwd"),
        "input": call.arguments,
        "redacted": bool(action.said("redacted")),
        "erased": action.erased,
        "idempotency_key": action.said("idempotency_key"),
    }
