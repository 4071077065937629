"""Authorizing one attempt and committing its start. Until that commit is durable, no tool runs."""

from typing import Any

from ledger import _clock as clock
from ledger._domain.call import Call
from ledger._domain.claims import CallCounted, counter_id
from ledger._domain.invocation import (
    ToolApproved,
    ToolAuthorized,
    ToolCancelled,
    ToolDenied,
    ToolEscalated,
    ToolReplayed,
    ToolStarted,
)
from ledger._domain.result import Failure, Result
from ledger._domain.text import label
from ledger._errors import ConfigurationError, ConflictError
from ledger._executor import fingerprints, keys, runner
from ledger._executor.draft import Draft
from ledger._executor.journal import to_write
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Steps, read
from ledger._policy.protocol import Decision

DEFAULT_APPROVAL_TTL_MS = 24 * 3600 * 1000


class Overtaken(Exception):
    """This call turned out to be another's to answer: a waiting twin's, or its own after a rival moved it on."""

    def __init__(self, action_id: str) -> None:
        self.action_id = action_id


def admit(plan: ActionPlan, base: Draft) -> Steps[Result | Call]:
    decision = plan.services.authority.decide(plan.policy_request()) if plan.intent.tool else None
    if decision and decision.timeout_ms and not plan.via.observe_only:
        plan.timeout_ms = min(plan.timeout_ms, decision.timeout_ms)
    # Each conflict means that a rival got its turn, so this ends.
    while True:
        draft = base.copy()
        result = (yield from _decide(plan, draft, decision)) if decision else None
        try:
            yield from _commit(plan, draft, starts=decision is not None and result is None)
        except ConflictError:
            yield from _notice_rival(plan, base)
            if failure := (yield from read(plan.scope.closed)):
                return (yield from refuse(plan, base, failure))
            if not any(event.type in ("key.claimed", "call.counted") for event in draft.events):
                raise
        else:
            return result or draft.call


def _commit(plan: ActionPlan, draft: Draft, *, starts: bool) -> Steps[None]:
    # Before the commit, however slow that is, so that no twin in this process can take the attempt for dead.
    ours = {draft.attempt.id} if starts and not plan.via.observed else set()
    runner.at_work.update(ours)
    try:
        yield to_write(draft.events, () if plan.via.observe_only else plan.scope.absent)
    except BaseException:
        runner.at_work.difference_update(ours)
        raise


def refuse(plan: ActionPlan, base: Draft, failure: Failure) -> Steps[Result]:
    """Record that the action ends here, with nothing more run."""
    draft = base.copy()
    result = _refused(plan, draft, failure)
    try:
        yield to_write(draft.events)
    except ConflictError:
        yield from _notice_rival(plan, base)
        raise
    return result


def _notice_rival(plan: ActionPlan, base: Draft) -> Steps[None]:
    call, store = base.call, plan.services.store
    if not call.attempts:
        if (yield from read(store.latest, call.id)):
            raise ConfigurationError(f"action {call.id} is already recorded; an intent can be performed only once")
    elif reprise_id := base.reprise_id():
        if (yield from read(store.latest, reprise_id)) or (yield from read(store.call, call.id)).ended:
            raise Overtaken(call.id)
    elif base.attempt.waiting:
        latest = yield from read(store.latest, base.attempt.id)
        if latest and latest.originator_version != base.attempt.last.originator_version:
            raise Overtaken(call.id)


def _decide(plan: ActionPlan, draft: Draft, decision: Decision) -> Steps[Result | None]:
    """Draft the first commit. None means that the tool is to run."""
    if plan.via.observe_only:
        draft.request()
        _start(plan, draft, unenforced_verdict=decision.verdict if plan.services.policy_digest else None)
        return None
    if decision.verdict == "deny":
        return _denied(plan, draft, decision)
    if draft.call.started.key_id:
        match (yield from keys.claim(plan, draft)):
            case Failure() as failure:
                return _refused(plan, draft, failure)
            case keys.Waiting(action_id):
                raise Overtaken(action_id)
            case keys.Replay(earlier):
                return _replayed(plan, draft, decision, earlier)
            case _ if plan.unready:
                return _refused(plan, draft, plan.unready)
            case claim:
                claims: list[Any] = [claim]
    else:
        claims = []
    latest = draft.call.latest
    approved = latest is not None and (type(latest.last) is ToolApproved or draft.call.unspent_approval(draft.now))
    asking = decision.verdict == "ask" and not approved
    if decision.max_calls:
        counted = yield from _count(plan, draft)
        if counted.originator_version > decision.max_calls:
            message = f"this run has used its {decision.max_calls} calls"
            return _denied(plan, draft, Decision.deny("call_cap_reached", message=message))
        claims += [] if asking else [counted]
    if asking:
        expires_at = clock.after(decision.approval_ttl_ms or DEFAULT_APPROVAL_TTL_MS)
        _record(plan, draft, ToolEscalated, decision, fingerprints.of(plan), expires_at=expires_at)
    else:
        _record(plan, draft, ToolAuthorized, Decision.allow("approved", rule=decision.rule) if approved else decision)
        _start(plan, draft)
    draft.events += claims
    return draft.result("pending") if asking else None


def _record(
    plan: ActionPlan, draft: Draft, kind: Any, decision: Decision, content: dict[str, str] | None = None, **fields: Any
) -> None:
    if not (draft.call.attempts and draft.attempt.waiting):
        draft.request()
    if decision.message:
        content = {"message": plan.clean(decision.message), **(content or {})}
    draft.add(
        kind,
        decision_id=clock.new_id(),
        reason=label(decision.reason),
        rule=decision.rule and label(decision.rule),
        policy_digest=plan.services.policy_digest,
        content=content,
        **fields,
    )


def _start(plan: ActionPlan, draft: Draft, **fields: Any) -> None:
    # We hold no deadline over a tool that someone else runs.
    if not plan.via.observed:
        fields.update(runner=runner.identity(), deadline=clock.after(plan.timeout_ms))
    draft.add(ToolStarted, **fields)


def _count(plan: ActionPlan, draft: Draft) -> Steps[CallCounted]:
    stream = counter_id(plan.scope.run_id)
    latest = yield from read(plan.services.store.latest, stream)
    return CallCounted(
        originator_id=stream,
        originator_version=latest.originator_version + 1 if latest else 1,
        timestamp=draft.now,
        run_id=plan.scope.run_id,
        action_id=draft.call.id,
    )


def _denied(plan: ActionPlan, draft: Draft, decision: Decision) -> Result:
    message = plan.clean(decision.message or f"the policy denied this call ({decision.reason})")
    _record(plan, draft, ToolDenied, decision, {"message": message})
    failure = Failure("authorization_denied", message, "authorization", reason=decision.reason, rule=decision.rule)
    draft.end("denied", failure)
    return draft.result("denied", failure)


def _refused(plan: ActionPlan, draft: Draft, failure: Failure) -> Result:
    if draft.call.attempts and draft.attempt.waiting:
        draft.add(ToolCancelled, effect="none", error_code=failure.code, layer=failure.layer)
    status: Any = "cancelled" if failure.layer == "cancellation" else "failed"
    draft.end(status, failure, content={"message": failure.message})
    # This action did nothing, and is recorded so. But its caller must not take a twin's effect for none.
    if failure.code in ("in_doubt", "in_progress") and plan.tool.action_class != "read":
        return draft.result(status, failure, effect="unknown")
    return draft.result(status, failure)


def _replayed(plan: ActionPlan, draft: Draft, decision: Decision, earlier: Result) -> Result:
    # Nothing runs, so nobody is asked a second time.
    _record(plan, draft, ToolAuthorized, Decision.allow("replay", rule=decision.rule))
    draft.add(ToolReplayed, replay_of=earlier.action_id, status=earlier.status)
    draft.end(earlier.status, earlier.error, content=earlier.error and {"message": earlier.error.message})
    return earlier
