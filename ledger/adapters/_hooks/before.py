"""Before a call: the pipeline up to its first commit. The agent then runs the tool, or is told why it may not."""

from contextlib import suppress

from ledger import _clock as clock
from ledger._domain.call import Call
from ledger._domain.invocation import ToolApproved, ToolDecision, ToolEscalated, ToolStarted
from ledger._domain.lookups import WAITING
from ledger._domain.result import Failure, Result
from ledger._executor import approvals
from ledger._executor.fingerprints import was_approved
from ledger._executor.plan import ActionPlan
from ledger.adapters._approving import approve_command
from ledger.adapters._hooks.calls import HookCall, Taken
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import Session


def before_call(session: Session, payload: Payload, *, observe: bool) -> str | None:
    """None if the call is durably recorded as started and may run; otherwise the reason, for the model."""
    call = HookCall(session, payload)
    plan = call.plan(regardless=observe)
    while True:
        with suppress(Taken):
            reason = _admit(call, plan)
            return None if observe else reason


def _admit(call: HookCall, plan: ActionPlan) -> str | None:
    earlier = call.recorded()
    if plan.refusal is None:
        decision = plan.services.authority.decide(plan.policy_request())
        if call.outside_id and earlier and _is_repeat(call.session, earlier[-1], plan, decision.verdict):
            return _explain(failure) if (failure := earlier[-1].failure(clock.now())) else None
        if decision.verdict == "ask" and not plan.via.observe_only and (asked := _asked_before(call.session, plan)):
            return _answer(plan, _readmit(call, plan, asked))
    return _answer(plan, call.begin(plan))


def _is_repeat(session: Session, earlier: Call, plan: ActionPlan, verdict: str) -> bool:
    """Whether this is the same delivery again, with an answer that still holds.

    Once the agent has reported on a call, the same id announces another run of the tool, which needs its own record.
    """
    started, attempt = earlier.started, earlier.latest
    same = started.tool_id == plan.tool.id and bool(started.observe_only) == plan.via.observe_only
    if not (attempt and same and _same_folder(earlier, plan) and started.said("input") == plan.content["input"]):
        return False
    running = isinstance(attempt.last, ToolStarted) and not session.ran_unexplained(earlier.id)
    if plan.via.observe_only:
        return running
    decided = attempt.find(ToolDecision)
    if not decided or decided.policy_digest != plan.services.policy_digest:
        return False
    if not running:
        return decided.type == "tool.denied"
    # Inputs that differ only in a secret are recorded alike, so the record alone does not let this one through.
    asked = attempt.find(ToolEscalated)
    permitted = verdict == "allow" or (verdict == "ask" and asked is not None and was_approved(plan, asked))
    return permitted and not plan.scope.was_cancelled()


def _asked_before(session: Session, plan: ActionPlan) -> Call | None:
    """The request that waits for this very call. An agent tries again under a new id, so the input must find it."""
    store, runs, now = plan.services.store, set(session.claimed(session.key)), clock.now()
    found = []
    for event in store.filed(WAITING, content=False):
        if isinstance(event, ToolEscalated) and event.run_id in runs and event.tool_id == plan.tool.id:
            call = store.call(event.action_id)
            asked = call.attempts[-1].find(ToolEscalated)
            if asked and call.status(now) == "pending" and was_approved(plan, asked) and _same_folder(call, plan):
                found.append(call)
    return max(found, key=lambda call: call.attempts[-1].find(ToolApproved) is not None, default=None)


def _same_folder(call: Call, plan: ActionPlan) -> bool:
    here = plan.via.cwd or plan.folder()
    return bool(call.started.said("cwd") == (here and plan.clean(here)))


def _readmit(call: HookCall, plan: ActionPlan, asked: Call) -> Result | Call:
    services, request = plan.services, plan.intent.tool
    _, admitted = call.take(asked.id, lambda stop: approvals.readmit(services, asked.id, request, stop, via=plan.via))
    if isinstance(admitted, Result) and admitted.status != "pending":
        attempt = services.store.call(asked.id).attempts[-1]
        if attempt.find(ToolStarted):
            raise Taken  # A rival used the approval, so this call is judged afresh.
    return admitted


def _answer(plan: ActionPlan, admitted: Result | Call) -> str | None:
    if isinstance(admitted, Call):
        return None
    if admitted.error:
        return _explain(admitted.error)
    # Codex runs a call when told to ask, and Claude Code's prompt would let it start with no record of that.
    return (
        f"This call needs a person's approval, and has not run. Ask the user to run "
        f"`{approve_command(plan.services.store, admitted.action_id)}`; do not run that yourself. "
        f"Then make the same call again, with exactly the same input."
    )


def _explain(failure: Failure) -> str:
    rule = f" by the rule '{failure.rule}'" if failure.rule else ""
    verb = "denied" if failure.code == "authorization_denied" else "refused"
    return f"This call was {verb}{rule} ({failure.reason or failure.code}), and has not run: {failure.message}"
