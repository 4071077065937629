"""Running a call that waited for approval, from any process. It goes back into the pipeline at authorization."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ledger import _clock as clock
from ledger._domain import approval
from ledger._domain.call import EXPIRED, Call
from ledger._domain.invocation import ToolApproved, ToolEscalated
from ledger._domain.result import Failure, Result
from ledger._errors import ConflictError
from ledger._executor import fingerprints, pipeline, runner
from ledger._executor.actionability import obstacle
from ledger._executor.admission import Overtaken, admit, refuse
from ledger._executor.draft import Draft
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.journal import to_write
from ledger._executor.plan import DIRECT, ActionPlan, Via
from ledger._executor.recorded import recorded_result
from ledger._executor.scope import Scope
from ledger._executor.services import Services
from ledger._executor.steps import Interruption, Steps, read
from ledger._executor.supervision import watch

_POLL_SECONDS = 0.1


def execute(plan: ActionPlan, wait_ms: int | None = None) -> Steps[Result]:
    """Perform a new action, and wait for an answer if it needs one and the caller has the time."""
    try:
        result = yield from pipeline.perform(plan)
    except Overtaken as twin:
        action_id = twin.action_id
        if refusal := (yield from _defer_to(plan, action_id)):
            return refusal
    else:
        if result.status != "pending" or wait_ms is None:
            return result
        action_id = result.action_id
    assert plan.intent.tool
    request = replace(plan.intent.tool, input=plan.given.value())
    return (yield from resume(plan.services, action_id, request, plan.interruption, wait_ms, plan.via, plan.secrets))


def _defer_to(plan: ActionPlan, twin_id: str) -> Steps[Result | None]:
    """A waiting call with the same key answers for this one, unless this one's run takes no calls."""
    started = plan.started()
    draft = Draft(Call(started), [started])
    if failure := (yield from read(plan.scope.closed)):
        return (yield from refuse(plan, draft, failure))
    twin = yield from read(plan.services.store.call, twin_id)
    if twin.run_id != plan.scope.run_id:
        message = f"action {twin_id} of run {twin.run_id} asked first with this key, and answers for this call"
        yield from refuse(plan, draft, Failure("in_progress", message, "actionability"))
    return None


def resume(
    services: Services,
    action_id: str,
    request: ToolRequest | None,
    interruption: Interruption,
    wait_ms: int | None = None,
    via: Via = DIRECT,
    secrets: set[str] | None = None,
) -> Steps[Result]:
    """Run the call if it is approved, and otherwise say where it stands. `request` brings the original input."""
    plan, admitted = yield from readmit(services, action_id, request, interruption, wait_ms, via)
    if plan is None:
        assert isinstance(admitted, Result)
        return admitted
    plan.secrets.update(secrets or ())
    return (yield from pipeline.carry_out(plan, admitted))


def readmit(
    services: Services,
    action_id: str,
    request: ToolRequest | None,
    interruption: Interruption,
    wait_ms: int | None = None,
    via: Via = DIRECT,
) -> Steps[tuple[ActionPlan | None, Result | Call]]:
    """A resume up to its first commit. As with `pipeline.begin`, a `Call` has started and its tool may run."""
    store = services.store
    call = yield from read(store.call, action_id)
    scope = yield from read(scope_of, services, call.run_id, call.started.compensates is not None)
    patience = (wait_ms or 0) / 1000
    while (attempt := call.latest) and (attempt.waiting or _may_try_again(call)):
        plan = replan(services, scope, call, request, interruption, via)
        with suppress(Overtaken, ConflictError):  # A rival moved it on, so look again.
            if attempt.expired(clock.now()):
                content = {"message": "the approval expired"}
                yield to_write(approval.withdraw(call, clock.now(), clock.new_id(), EXPIRED, content))
            elif failure := (yield from read(scope.closed)):
                return None, (yield from refuse(plan, Draft(call), failure))
            elif attempt.find(ToolApproved) or not attempt.waiting:
                if failure := plan.refusal or _mismatch(plan, call) or (yield from obstacle(plan)):
                    # Nothing is recorded, so the approval stays good for a resume that can use it.
                    return None, Draft(call).result("failed" if failure.code != "cancelled" else "cancelled", failure)
                return plan, (yield from admit(plan, Draft(call)))
            elif patience <= 0 or interruption:
                break
            else:
                patience = yield from _await_answer(plan, call, patience)
        call = yield from read(store.call, action_id)
    tool = via.tool or services.registry.tools.get(call.started.tool_id or "")
    return None, recorded_result(call, tool, clock.now())


def _may_try_again(call: Call) -> bool:
    now = clock.now()
    return call.unspent_approval(now) is not None and not runner.may_be_alive(call.attempts[-1], now)


def _await_answer(plan: ActionPlan, call: Call, patience: float) -> Steps[float]:
    """Wait until something happens to the call, and return the patience that is left."""
    attempt = call.attempts[-1]
    while patience > 0 and not attempt.expired(clock.now()):
        stop = yield from watch(None, min(patience, _POLL_SECONDS), plan.scope, plan.interruption)
        patience -= _POLL_SECONDS
        latest = yield from read(plan.services.store.latest, attempt.id)
        if stop == "cancelled" or (latest and latest.originator_version != attempt.last.originator_version):
            break
    return patience


def scope_of(services: Services, run_id: str, undoing: bool = False) -> Scope:
    """For work that is recorded into a run which may have finished."""
    services.record_policy()
    return Scope(services.store, services.store.run(run_id).started, outlives_run=True, undoing=undoing)


def replan(
    services: Services, scope: Scope, call: Call, request: ToolRequest | None, interruption: Interruption, via: Via
) -> ActionPlan:
    """The plan of a recorded action. It is refused if the input is neither whole on record nor given."""
    started = call.started
    given: Any = request.input if request else started.said("input")
    asked = ToolRequest(
        started.tool_id or "",
        given,
        idempotency_key=started.said("idempotency_key"),
        tool_call_id=started.tool_call_id,
        retry=request.retry if request else None,
    )
    intent = ActionIntent(id=call.id, causes=started.causes or (), depends_on=started.depends_on or (), tool=asked)
    plan = ActionPlan(services, scope, intent, interruption, via).prepare()
    if started.erased:
        plan.refusal = Failure("input_unavailable", "its input has been erased", "input")
    elif request is None and started.said("redacted"):
        message = "secrets were removed from its recorded input; pass the original as input="
        plan.refusal = Failure("input_unavailable", message, "input")
    return plan


def _mismatch(plan: ActionPlan, call: Call) -> Failure | None:
    asked = call.attempts[-1].find(ToolEscalated) or call.unspent_approval(clock.now())
    if not (asked and fingerprints.was_approved(plan, asked)):
        return Failure("input_invalid", "this input is not the one that was approved", "input")
    here, there = plan.via.cwd or plan.folder(), call.started.said("cwd")
    if here and there and plan.clean(here) != there:
        return Failure("not_actionable", f"its target is relative to {there}; resume it from there", "actionability")
    return None
