"""After a call: the pipeline's second commit, from what the agent reports."""

from contextlib import suppress

from ledger._api.driving import run_sync
from ledger._content.values import snapshot
from ledger._domain.call import Call
from ledger._domain.invocation import ToolDenied, ToolStarted
from ledger._domain.result import Failure
from ledger._errors import ConflictError, OutcomeNotRecorded, StoreError
from ledger._executor import invoking
from ledger._executor.draft import Draft
from ledger._executor.outcomes import LARGEST_OUTPUT, Outcome, output_content
from ledger._executor.services import Services
from ledger.adapters._hooks.calls import HookCall, Taken, likeness
from ledger.adapters._hooks.endings import Report, report
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import Session

_LONGEST_MESSAGE = 64 * 1024


def after_call(session: Session, payload: Payload) -> None:
    """Record the outcome once. With no recognisable one, the call stays started, which reads as unknown."""
    services, call, ending = session.services, HookCall(session, payload), report(session.vendor, payload)
    # The secrets of the input are known only from the input, and the output may echo them.
    secrets: set[str] = set()
    given, _ = services.redaction.value(snapshot(call.input(regardless=True)), secrets)
    started = _awaiting(call, given, denied=ending is not None and ending.status == "denied")
    if started is None:
        return
    if ending is None:
        session.note_unexplained(started.id)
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


def _awaiting(call: HookCall, given: object, *, denied: bool) -> Call | None:
    """The action that this payload is about, or None if what it says is on record already."""
    session = call.session
    while True:
        recorded = [known for known in call.recorded() if known.started.tool_id == call.tool_id]
        alike = [known for known in recorded if known.started.said("input") == given]
        # Another hook may have rewritten the input, so an id is enough, but not to say that nothing ran.
        meant = alike or (recorded if call.outside_id and not denied else [])
        last = meant[-1] if meant and _has_started(meant[-1]) else None
        if denied and recorded and last is None:
            return None  # It is our own refusal coming back.
        for known in filter(_has_started, meant):
            if not known.ended and not session.ran_unexplained(known.id):
                return known
        if call.outside_id and last and (alike or last.started.erased):
            return None if last.ended or denied else last
        # No hook saw it start, or the agent ran it though we had blocked it. Either way it happened.
        with suppress(Taken):
            admitted = call.begin(call.plan(regardless=True))
            if isinstance(admitted, Call):
                return admitted
            raise StoreError(f"the call could not be recorded: {admitted.error and admitted.error.message}")


def _has_started(call: Call) -> bool:
    return bool(call.latest and call.latest.find(ToolStarted))


def _outcome(services: Services, payload: Payload, ending: Report, secrets: set[str]) -> Outcome:
    response = likeness(payload.fields.get("tool_response"), max_bytes=LARGEST_OUTPUT)
    content = output_content(services.redaction, snapshot(response, max_bytes=LARGEST_OUTPUT), secrets)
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
