"""Settling an unknown effect: on a person's word, or by asking the tool's reconcile function."""

from contextlib import suppress

from ledger import _clock as clock
from ledger._domain.call import Call
from ledger._domain.event import Content, Event
from ledger._domain.invocation import ToolResolved
from ledger._errors import ConflictError, IllegalTransitionError
from ledger._executor.journal import log, to_write
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Steps, read
from ledger._executor.supervision import consult
from ledger._executor.tool_options import Doubt


def resolution(call: Call, now: str, effect: str, content: Content | None) -> list[Event]:
    if not call.in_doubt(now):
        why = "it is still running" if call.status(now) == "running" else f"its effect is known to be {call.effect!r}"
        raise IllegalTransitionError(f"cannot resolve action {call.id}: {why}")
    unknown = [attempt for attempt in call.attempts if attempt.effect == "unknown"]
    return [attempt.then(ToolResolved, now, effect=effect, content=content).last for attempt in unknown]


def reconcile(plan: ActionPlan, call: Call) -> Steps[Call]:
    """Ask the tool about a call that had the plan's input, and return that call as it then stands."""
    assert plan.tool.reconcile and plan.intent.tool
    doubt = Doubt(action_id=call.id, input=plan.validated.value(), idempotency_key=plan.intent.tool.idempotency_key)
    answer, trouble = yield from consult(plan.tool.reconcile, doubt, plan.timeout_ms, plan.scope, plan.interruption)
    if trouble:
        log.warning("the reconcile function of %s %s", plan.tool.id, plan.clean(trouble))
    elif isinstance(answer, str) and answer in ("applied", "none"):
        content = {"by": f"reconcile:{plan.tool.id}", "evidence": "the tool's reconcile function said so"}
        with suppress(ConflictError):  # Someone else settled it first.
            yield to_write(resolution(call, clock.now(), answer, content))
    return (yield from read(plan.services.store.call, call.id))
