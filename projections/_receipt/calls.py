"""A receipt's rows for calls."""

from typing import NamedTuple

from ledger._domain.action import Action
from ledger._domain.invocation import Invocation, ToolApproved, ToolDecision, ToolResolved
from projections._history.fold import ERASED, History, text, time_of
from projections._history.people import authenticated
from projections._receipt.measuring import measurement, sandbox_folders
from projections._receipt.model import Attempt, ToolCall

_MESSAGE_LENGTH = 500


class Answers(NamedTuple):
    """What people said of a call, as its row names them."""

    approval: ToolApproved | None
    rejection: ToolDecision | None
    resolution: ToolResolved | None
    mistaken: bool
    """The resolution has since proved wrong."""


def answers_to(call: Action) -> Answers:
    """The newest of each kind, but a later resolution must not hide one that proved wrong."""
    newest_first, decision = call.attempts[::-1], call.latest.decision if call.latest else None
    mistaken = next((one.resolved for one in newest_first if one.resolved and one.resolved.effect != one.effect), None)
    return Answers(
        approval=next((one.approved for one in newest_first if one.approved), None),
        rejection=decision if decision and decision.reason == "rejected" else None,
        resolution=mistaken or next((one.resolved for one in newest_first if one.resolved), None),
        mistaken=mistaken is not None,
    )


def tool_calls(history: History, now: str) -> list[ToolCall]:
    calls = history.tool_calls
    undoers = {
        call.started.compensates: call.id
        for call in calls
        if call.started.compensates and call.status(now) == "succeeded" and not call.replay_of
    }
    artifacts = {artifact.action_id: artifact.originator_id for artifact in reversed(history.artifacts)}
    return [tool_call(call, now, undoers.get(call.id), artifacts.get(call.id)) for call in calls]


def tool_call(call: Action, now: str, compensated_by: str | None = None, artifact_id: str | None = None) -> ToolCall:
    started, failure = call.started, call.failure(now)
    latest = call.latest
    decision, late, begun = (latest.decision, latest.late, latest.started) if latest else (None, None, None)
    targets = [ERASED] if started.erased else [str(target) for target in started.said("targets") or ()]
    attempts = [_attempt(attempt, now) for attempt in call.attempts]
    durations = [attempt.duration_ms for attempt in attempts if attempt.duration_ms is not None]
    message = (failure.message[:_MESSAGE_LENGTH] or (ERASED if started.erased else None)) if failure else None
    approval, rejection, resolution, mistaken = answers_to(call)
    return ToolCall(
        name=started.tool_id or "",
        server=started.server,
        action_class=started.action_class,
        surface=started.surface,
        target=", ".join(targets) or None,
        targets=targets,
        decision=call.decision,
        reason=(failure and failure.reason) or (decision.reason if decision else None),
        rule=decision.rule if decision else None,
        approved_by=text(approval, "by"),
        rejected_by=text(rejection, "by"),
        status=call.status(now),
        effect=call.effect,
        error_code=failure.code if failure else None,
        error_message=message,
        failure_layer=failure.layer if failure else None,
        attempts=attempts,
        late_status=late.status if late else None,
        resolved_by=text(resolution, "by"),
        replay_of=call.replay_of,
        compensates=started.compensates,
        compensated_by=compensated_by,
        provenance=started.provenance,
        observe_only=bool(started.observe_only),
        unenforced_verdict=begun.unenforced_verdict if begun else None,
        erased=started.erased,
        started_at=time_of(started, started.provenance),
        duration_ms=round(sum(durations), 3) if durations else None,
        action_id=call.id,
        invocation_id=call.latest.id if call.latest else None,
        run_id=call.run_id,
        trace_id=started.trace_id,
        span_id=started.span_id,
        tool_call_id=started.tool_call_id,
        policy_decision_id=decision.decision_id if decision else None,
        artifact_id=artifact_id,
        in_doubt=call.in_doubt(now),
        inferred=list(started.inferred or ()),
        inferred_files=started.said("files", []),
        cwd=started.said("cwd"),
        corrected=call.corrected,
        same_as=call.same_as,
        approval_given_for=approval.given_for if approval else None,
        approval_authenticated=authenticated(approval),
        rejection_authenticated=authenticated(rejection),
        resolution_authenticated=authenticated(resolution),
        sandbox=started.sandbox,
        sandbox_folders=sandbox_folders(call),
        measurement=measurement(call),
        resolved_as=resolution.effect if resolution else None,
        resolution_contradicted=mistaken,
    )


def _attempt(attempt: Invocation, now: str) -> Attempt:
    outcome = attempt.outcome
    return Attempt(
        invocation_id=attempt.id,
        status=attempt.status(now),
        error_code=outcome.error_code if outcome else None,
        duration_ms=outcome.duration_us / 1000 if outcome and outcome.duration_us is not None else None,
    )
