"""Whether an action can go ahead at all. This comes before asking whether it may."""

from ledger import _clock as clock
from ledger._domain.action import ActionStarted
from ledger._domain.causes import CauseRecorded, StepMoved
from ledger._domain.event import Event
from ledger._domain.findings import CheckRecorded
from ledger._domain.result import Failure
from ledger._executor.intent import ActionIntent
from ledger._executor.plan import ActionPlan
from ledger._executor.recorded import recorded_result
from ledger._executor.steps import Steps, read
from ledger._executor.supervision import consult
from ledger._store import Store

CANCELLED = Failure("cancelled", "the call was cancelled before it started", "cancellation")


def obstacle(plan: ActionPlan, key_id: str | None = None) -> Steps[Failure | None]:
    intent, reason = plan.intent, None
    if intent.causes or intent.depends_on:
        reason = yield from read(_unmet, plan.services.store, intent)
    if reason is None and intent.tool and plan.tool.ready:
        reason = yield from _unready(plan)
        # "Already refunded" must not hide the recorded result from a repeat.
        if reason and key_id and (yield from read(plan.services.store.latest, key_id)):
            plan.unready, reason = _not_actionable(plan, reason), None
    if plan.interruption:
        return CANCELLED
    return _not_actionable(plan, reason) if reason else None


def _not_actionable(plan: ActionPlan, reason: str) -> Failure:
    return Failure("not_actionable", plan.clean(reason), "actionability")


def _unmet(store: Store, intent: ActionIntent) -> str | None:
    for cause_id in intent.causes:
        cause = store.latest(cause_id)
        if cause is None:
            return f"its cause {cause_id} is not in this ledger"
        if (status := _step_status(cause)) not in (None, "active"):
            return f"plan step {cause_id} is {status}, not active"
    for needed in intent.depends_on:
        stream = store.stream(needed)
        if not stream:
            return f"it depends on {needed}, which is not in this ledger"
        if isinstance(stream[0], ActionStarted):
            call, now = store.call(needed), clock.now()
            status = "succeeded" if recorded_result(call, None, now).ok else call.status(now)
        else:
            status = stream[0].status if isinstance(stream[0], CheckRecorded) else _step_status(stream[-1])
        if status not in ("succeeded", "passed", "done"):
            return f"it depends on {needed}, whose status is {status or 'not that of an action, check or plan step'}"
    return None


def _step_status(event: Event) -> str | None:
    return event.status if isinstance(event, CauseRecorded | StepMoved) else None


def _unready(plan: ActionPlan) -> Steps[str | None]:
    assert plan.tool.ready
    arguments = plan.validated.value()
    answer, trouble = yield from consult(plan.tool.ready, arguments, plan.timeout_ms, plan.scope, plan.interruption)
    if trouble:
        return f"the tool's readiness check {trouble}"
    if answer is True or answer is None:
        return None
    return answer if isinstance(answer, str) and answer else "the tool is not ready"
