"""Decisions on a call that waits for a person. Rivals write the same version, so the store admits one."""

from collections.abc import Collection

from ledger._domain.call import Call, denial_of
from ledger._domain.event import Content, Event
from ledger._domain.invocation import Invocation, ToolApproved, ToolDenied, ToolEscalated
from ledger._errors import IllegalTransitionError


def approve(call: Call, now: str, by: str, agents: Collection[str], content: Content) -> list[Event]:
    """`agents` are those of the call's run and its ancestors, who may not approve their own work."""
    if by.strip().casefold() in {agent.strip().casefold() for agent in agents}:
        raise IllegalTransitionError(f"{by!r} is the agent of this run or of an ancestor, and cannot approve its calls")
    return [_unanswered(call, now, "approve").then(ToolApproved, now, content=content).last]


def reject(call: Call, now: str, decision_id: str, content: Content) -> list[Event]:
    _unanswered(call, now, "reject")
    return withdraw(call, now, decision_id, "rejected", content)


def withdraw(call: Call, now: str, decision_id: str, reason: str, content: Content | None = None) -> list[Event]:
    """Deny a waiting call, whether approved or not, and fail its action."""
    attempt = call.latest
    asked = attempt.find(ToolEscalated) if attempt and attempt.waiting else None
    if attempt is None or asked is None:
        raise IllegalTransitionError(f"action {call.id} is not waiting for approval")
    denial = attempt.then(
        ToolDenied,
        now,
        decision_id=decision_id,
        reason=reason,
        rule=asked.rule,
        policy_digest=asked.policy_digest,
        content=content,
    ).last
    assert isinstance(denial, ToolDenied)
    return [denial, call.end(now, "denied", denial_of(denial))]


def _unanswered(call: Call, now: str, verb: str) -> Invocation:
    attempt = call.latest
    if attempt is None or not attempt.waiting:
        problem = f"it is not waiting for approval (its status is {call.status(now)})"
    elif attempt.expired(now):
        problem = "the request has expired"
    elif attempt.find(ToolApproved):
        problem = "it is already approved"
    else:
        return attempt
    raise IllegalTransitionError(f"cannot {verb} action {call.id}: {problem}")
