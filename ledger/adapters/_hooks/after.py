"""After a call: the pipeline's second commit, from what the agent reports."""

from contextlib import suppress

from ledger._domain.call import Call
from ledger._domain.invocation import ToolDenied, ToolStarted
from ledger._domain.result import Failure
from ledger._domain.values import snapshot
from ledger._errors import ConflictError, OutcomeNotRecorded, StoreError
from ledger._executor import invoking, pipeline
from ledger._executor.draft import Draft
from ledger._executor.outcomes import Outcome, output_content
from ledger._executor.services import Services
from ledger._facade.driving import run_sync
from ledger.adapters._hooks.calls import HookCall, Taken, likeness
from ledger.adapters._hooks.endings import Report, report
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import Session

_LARGEST_OUTPUT = 1024 * 1024 * 1024
_LONGEST_MESSAGE = 64 * 1024


def after_call(session: Session, payload: Payload) -> None:
    """Record the outcome once. With no recognisable one, the call stays started, which reads as unknown."""
    services, call, ending = session.services, HookCall(session, payload), report(session.vendor, payload)
    # The secrets of the input are known only from the input, and the output may echo them.
    secrets: set[str] = set()
    given, _ = services.redaction.value(snapshot(call.input(regardless=True)), secrets)
    started = _started(call, given, ending)
    if started is None or ending is None:
        return
    message = services.redaction.text(ending.message[: 2 * _LONGEST_MESSAGE], secrets)[:_LONGEST_MESSAGE]
    try:
        if ending.status == "denied":
            _record_denial(services, started, message)
        else:
            outcome = _outcome(services, payload, ending._replace(message=message), secrets)
            run_sync(services, lambda _: invoking.settle(services.store, started, outcome, _duration_us(payload)))
    except (ConflictError, OutcomeNotRecorded):
        if not services.store.call(started.id).ended:  # Otherwise a second delivery of this payload came first.
            raise


def _started(call: HookCall, given: object, ending: Report | None) -> Call | None:
    """The action that waits for this outcome, or None if the outcome is on record already."""
    while True:
        recorded = [known for known in call.recorded() if known.started.tool_id == call.tool_id]
        ran = [known for known in recorded if known.latest and known.latest.find(ToolStarted)]
        alike = [known for known in ran if known.started.said("input") == given]
        # Another hook may have rewritten the input, so an id is enough. Without one, the input must match.
        for known in alike or (ran if call.outside_id else []):
            if not known.ended:
                return known
        if call.outside_id and (alike or (ran and ran[-1].started.erased)):
            return None
        if ending and ending.status == "denied" and recorded:
            return None  # It is our own refusal coming back.
        # No hook saw it start, or the agent ran it though we had blocked it. Either way it happened.
        plan = call.plan(regardless=True)
        with suppress(Taken):
            admitted = call.take(plan.intent.id, lambda _, plan=plan: pipeline.begin(plan))  # type: ignore[misc]
            if isinstance(admitted, Call):
                return admitted
            raise StoreError(f"the call could not be recorded: {admitted.error and admitted.error.message}")


def _outcome(services: Services, payload: Payload, ending: Report, secrets: set[str]) -> Outcome:
    response = likeness(payload.fields.get("tool_response"), max_bytes=_LARGEST_OUTPUT)
    content = output_content(services.redaction, snapshot(response, max_bytes=_LARGEST_OUTPUT), secrets)
    if ending.status == "succeeded":
        return Outcome("succeeded", "applied", content)
    if ending.status == "cancelled":
        return Outcome("cancelled", "unknown", content, None, Failure("cancelled", ending.message, "cancellation"))
    return Outcome("failed", "unknown", content, None, Failure("execution_failed", ending.message, "tool"))


def _record_denial(services: Services, call: Call, message: str) -> None:
    """The refusal is the agent's, so it has no decision id."""
    draft = Draft(call)
    draft.add(ToolDenied, reason="denied_by_agent", content={"message": message})
    draft.end("denied", Failure("authorization_denied", message, "authorization"))
    services.journal.append(draft.events)


def _duration_us(payload: Payload) -> int | None:
    duration = payload.fields.get("duration_ms")
    if isinstance(duration, int | float) and not isinstance(duration, bool) and 0 <= duration < 10**12:
        return round(duration * 1000)
    return None
