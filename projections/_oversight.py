"""What waits for a person: calls to approve, and effects to settle. Both are read from the log, never a cache."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from ledger import _clock as clock
from ledger._domain.action import Action, is_in_doubt
from ledger._domain.approvals import ApprovalExtended, Extent, Lender, extension_id
from ledger._domain.invocation import ToolEscalated, ToolEvent
from ledger._domain.lookups import WAITING
from ledger._domain.result import ActionClass, Provenance, Status
from ledger._runtime.processes import may_be_alive
from ledger._store import Store
from projections._history.fold import said, time_of
from projections._history.people import authenticated
from projections._query.arguments import named
from projections._query.labels import Labels, labelled
from projections._query.served import served
from projections._query.source import Source, opened
from projections._view import View

SETTLING = ("tool.succeeded", "tool.denied", "tool.replayed", "tool.resolved")
"""An attempt with one of these is not worth loading, unless it was corrected. The domain judges all others."""
MAY_STILL_RUN = "It may still be running, and may yet take effect. Make sure that it has stopped."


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
    approval_authenticated: bool | None
    """As on a receipt's row."""
    rule: str | None
    message: str | None
    """Why the policy asks."""
    approvers: list[list[str]]
    """For each rule that names who may approve, its names and `group:` entries. An approver must be in every list."""
    requested_at: str
    expires_at: str | None


class SessionApproval(OpenCall):
    """The call is the one that the approver was shown. `ledger reject` with its id ends the approval."""

    extent: Extent
    """It covers the same `command` in the same folder, or all that the same `rule` asks about."""
    rule: str | None
    approved_by: str | None
    approval_authenticated: bool | None
    """As on a receipt's row."""
    approved_at: str
    expires_at: str


class InDoubt(OpenCall):
    status: Status
    error_code: str | None
    error_message: str | None
    started_at: str | None
    runner: str | None
    """`host:pid` of the process that ran the last attempt."""
    attempts: int
    explained: bool
    """It needs no person, because its agent saw how it ended. Such calls are listed only on request."""
    may_still_run: bool
    """Its tool is not known to have stopped, so it may yet take effect."""


C = TypeVar("C", bound=OpenCall)


@served
def approvals(source: Source, *, agent: str | None = None, labels: Labels = None) -> list[Approval]:
    """The calls that are pending, oldest first, each with exactly what would run."""
    now = clock.now()
    with opened(source) as store:
        calls = (call for call in map(store.action, unexpired(store, now)) if call.status(now) == "pending")
        found = (approval_of(store, call) for call in calls if call.started.provenance != "imported")
        return _chosen(store, found, agent, labels)


@served
def session_approvals(source: Source, *, agent: str | None = None, labels: Labels = None) -> list[SessionApproval]:
    """The approvals for the rest of a session that are in force, oldest first."""
    with opened(source) as store:
        # An extension expires with the request that it answered.
        last = (store.latest(extension_id(action_id)) for action_id in unexpired(store, clock.now()))
        found = (session_approval_of(store, event) for event in last if isinstance(event, ApprovalExtended))
        return _chosen(store, found, agent, labels)


@served
def doubts(
    source: Source, *, agent: str | None = None, explained: bool = False, labels: Labels = None
) -> list[InDoubt]:
    """The writes that are over with their effect unknown, oldest first.

    With `explained`, also those that need no person, because their agent saw how they ended.
    """
    now = clock.now()
    with opened(source) as store:
        calls = map(store.action, unsettled(store))
        unknown = (call for call in calls if is_in_doubt(call.status(now), call.effect) and not call.same_as)
        wanted = [call for call in unknown if explained or not call.explained]
        found = (doubt_of(store, call, now) for call in sorted(wanted, key=lambda call: call.started.position or 0))
        return _chosen(store, found, agent, labels)


def _chosen(store: Store, found: Iterable[C], agent: str | None, labels: Labels) -> list[C]:
    runs = labelled(store, labels)
    return [item for item in found if named(agent) in (None, item.agent) and (runs is None or item.run_id in runs)]


def unsettled(store: Store, after: int = 0, through: int | None = None) -> Iterable[str]:
    """The actions whose effect may have become unknown between these positions. It reads all of that stretch."""
    # An attempt that was requested before may have started since, or been measured.
    topics = ["tool.requested", *(("tool.started", "tool.measured") if after else ())]
    events = store.search.events(after=after, through=through, topics=topics, stream_lacks=SETTLING)
    events += store.search.events(after=after, through=through, topics=["tool.corrected"])
    return dict.fromkeys(event.action_id for event in events if isinstance(event, ToolEvent))


def may_still_run(call: Action, now: str) -> bool:
    """Its caller stopped waiting, but its tool is not known to have stopped."""
    return any(may_be_alive(attempt, now) for attempt in call.attempts)


def unexpired(store: Store, now: str, after: int = 0) -> Iterable[str]:
    """The actions that have asked for approval after this position, and whose request still holds."""
    return dict.fromkeys(
        asked.action_id
        for asked in store.filed(WAITING, after=after, content=False)
        if isinstance(asked, ToolEscalated) and (asked.expires_at is None or asked.expires_at > now)
    )


def session_approval_of(store: Store, extended: ApprovalExtended) -> SessionApproval:
    lender = Lender(store.action(extended.action_id), extended)
    asked, approved = lender.attempt.escalated, lender.attempt.approved
    assert asked and approved
    return SessionApproval(
        **open_call(store, lender.action),
        extent=extended.extent,
        rule=asked.rule,
        approved_by=said(approved, "by"),
        approval_authenticated=authenticated(approved),
        approved_at=extended.timestamp,
        expires_at=extended.expires_at,
    )


def approval_of(store: Store, call: Action) -> Approval:
    asked, approved = call.attempts[-1].escalated, call.attempts[-1].approved
    assert asked
    return Approval(
        **open_call(store, call),
        state="approved" if approved else "waiting",
        approved_by=said(approved, "by") if approved else None,
        approval_authenticated=authenticated(approved),
        rule=asked.rule,
        message=said(asked, "message"),
        approvers=asked.said("approvers", []),
        requested_at=asked.timestamp,
        expires_at=asked.expires_at,
    )


def doubt_of(store: Store, call: Action, now: str) -> InDoubt:
    started, failure = call.attempts[-1].started, call.failure(now)
    return InDoubt(
        **open_call(store, call),
        status=call.status(now),
        error_code=failure.code if failure else None,
        error_message=failure.message or None if failure else None,
        started_at=time_of(started or call.started, call.started.provenance),
        runner=started.runner.rpartition(":")[0] if started and started.runner else None,
        attempts=len(call.attempts),
        explained=call.explained,
        may_still_run=may_still_run(call, now),
    )


def open_call(store: Store, call: Action) -> dict[str, Any]:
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
