"""After a crash or a change of mind: asking tools about doubts, and undoing a run."""

import orjson

from ledger import _clock as clock
from ledger._content.redaction import MASK
from ledger._content.values import Snapshot
from ledger._domain.call import Call, fold_calls
from ledger._domain.event import Event
from ledger._domain.result import Failure, Result
from ledger._domain.text import describe
from ledger._executor import approvals, doubts, recorded, runner
from ledger._executor.draft import Draft
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.plan import DIRECT, ActionPlan, Via
from ledger._executor.services import Services
from ledger._executor.steps import Interruption, Steps, read
from ledger._store import Store


def reconcile(services: Services, call: Call, request: ToolRequest | None, interruption: Interruption) -> Steps[Call]:
    """The call, settled if it is in doubt, surely over, and its tool can tell."""
    now = clock.now()
    if not call.in_doubt(now) or any(runner.may_be_alive(attempt, now) for attempt in call.attempts):
        return call
    scope = yield from read(approvals.scope_of, services, call.run_id, True)
    plan = approvals.replan(services, scope, call, request, interruption, DIRECT)
    # An answer about other input would be an answer about another call.
    if plan.refusal or not plan.tool.reconcile or plan.content.get("input") != call.started.said("input"):
        return call
    return (yield from doubts.reconcile(plan, call))


def compensate(services: Services, run_id: str, interruption: Interruption) -> Steps[list[Result]]:
    """Undo the effects of a run and its children, newest first. It stops at the first that it cannot undo."""
    calls = yield from read(_calls, services.store, run_id)
    undone = {call.started.compensates for call in calls if call.effect == "applied"}
    results: list[Result] = []
    for call in reversed(calls):
        tool = services.registry.tools.get(call.started.tool_id or "")
        if call.started.compensates or call.id in undone or (tool and not tool.compensation):
            continue
        call = yield from reconcile(services, call, None, interruption)
        if call.effect != "none":
            results.append((yield from _undo(services, call, interruption)))
            if not results[-1].ok and results[-1].effect != "applied":
                break
    return results


def _calls(store: Store, run_id: str) -> list[Call]:
    """In the order that their tools started, which for an approved call is later than it was asked for."""
    store.run(run_id)
    events: list[Event] = [event for member in store.family(run_id) for event in store.run_events(member)]
    began = {event.originator_id: event.position or 0 for event in events if event.type == "tool.started"}
    calls = [call for call in fold_calls(events).values() if any(attempt.id in began for attempt in call.attempts)]
    return sorted(calls, key=lambda call: max(began.get(attempt.id, 0) for attempt in call.attempts))


def _undo(services: Services, call: Call, interruption: Interruption) -> Steps[Result]:
    request = _undoing_request(services, call)
    if isinstance(request, Failure):
        return Draft(call).result("failed", request, effect="unknown" if call.effect == "unknown" else "none")
    scope = yield from read(approvals.scope_of, services, call.run_id, True)
    intent = ActionIntent(description=f"Undo {call.started.tool_id}", causes=[call.id], tool=request)
    plan = ActionPlan(services, scope, intent, interruption, Via(compensates=call.id)).prepare()
    return (yield from approvals.execute(plan))


def _undoing_request(services: Services, call: Call) -> ToolRequest | Failure:
    tool, answer = services.registry.tools.get(call.started.tool_id or ""), call.answer
    if tool is None or tool.compensation is None:
        message = f"{call.started.tool_id!r} is not registered here, so it is not known how to undo it"
        return Failure("tool_not_registered", message, "registry")
    if call.effect == "unknown":
        return recorded.in_doubt(call) if call.in_doubt(clock.now()) else recorded.in_progress(call)
    unavailable = Failure("input_unavailable", f"what undoing action {call.id} needs was redacted or erased", "input")
    if call.started.erased or (answer and answer.said("truncated")):
        return unavailable
    redacted = call.started.said("redacted") or (answer and answer.said("redacted"))
    known = Snapshot(orjson.dumps([call.arguments, answer.said("output") if answer else None]))
    try:
        given = tool.compensation.input(*known.value())
        # If another mask gives another input, that input is made from a secret which we do not have.
        other = Snapshot(known.json.replace(MASK.encode(), b"0 another mask 9"))
        if redacted and given != tool.compensation.input(*other.value()):
            return unavailable
    except Exception as error:
        message = services.redaction.text(f"the compensation of {tool.id!r} raised {describe(error)}")
        return unavailable if redacted else Failure("input_invalid", message, "input")
    # The key is what lets a compensation go on after a crash without undoing anything twice.
    return ToolRequest(tool.compensation.tool_id, given, idempotency_key=f"compensate:{call.id}")
