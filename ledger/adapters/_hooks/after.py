"""After a call: the gate's `settle`, from what the agent reports."""

from contextlib import suppress

from ledger._content.values import snapshot
from ledger._domain.action import Action
from ledger._domain.result import Failure, Outcome, Result
from ledger._errors import OvertakenError, StoreError
from ledger._executor.bodies import LARGEST_OUTPUT
from ledger._gate.commands import Settle
from ledger.adapters._hooks.calls import HookCall, likeness
from ledger.adapters._hooks.endings import Report, report
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession


async def after_call(session: AgentSession, payload: Payload) -> None:
    """Record the outcome once. With no recognisable one, the call stays started, which reads as unknown."""
    call, ending = HookCall(session, payload), report(session.vendor, payload)
    # The secrets of the input are known only from the input, and the output may echo them.
    secrets: set[str] = set()
    given, _ = session.gate.redactor.value(snapshot(call.input(regardless=True)), secrets)
    action = await _awaiting(call, given, denied=ending is not None and ending.status == "denied")
    if action is None:
        return
    if ending is None:
        await session.note_unexplained(action.id)
        return
    response = None if ending.status == "denied" else payload.fields.get("tool_response")
    output = snapshot(likeness(response, max_bytes=LARGEST_OUTPUT), max_bytes=LARGEST_OUTPUT)
    outcome = _outcome(ending)._replace(duration_us=_duration_us(payload))
    await session.gate.settle(Settle(action.id, action.attempts[-1].id, outcome, output, tuple(secrets)))


async def _awaiting(call: HookCall, given: object, *, denied: bool) -> Action | None:
    """The action that this payload is about, or None if what it says is on record already."""
    session = call.session
    while True:
        recorded = [known for known in call.recorded() if known.started.tool_id == call.tool_id]
        alike = [known for known in recorded if known.started.said("input") == given]
        # Another hook may have rewritten the input, so an id is enough, but not to say that nothing ran.
        meant = alike or (recorded if call.outside_id and not denied else [])
        last = meant[-1] if meant and meant[-1].ran else None
        if denied and recorded and last is None:
            return None  # It is our own refusal coming back.
        for known in meant:
            if known.ran and not known.ended and not session.ran_unexplained(known.id):
                return known
        if call.outside_id and last and (alike or last.started.erased):
            return None if last.ended or denied else last
        # No hook saw it start, or the agent ran it though we had blocked it. Either way it happened.
        with suppress(OvertakenError):
            answer = await session.executor.begin(await call.prepare(regardless=True))
            if isinstance(answer, Result):
                raise StoreError(f"the call could not be recorded: {answer.error and answer.error.message}")
            return session.gate.store.action(answer.action_id)


def _outcome(ending: Report) -> Outcome:
    status, message = ending
    if status == "succeeded":
        return Outcome(status, "applied")
    if status == "denied":
        return Outcome(
            status, "none", Failure("authorization_denied", message, "authorization", reason="denied_by_agent")
        )
    if status == "cancelled":
        return Outcome(status, "unknown", Failure("cancelled", message, "cancellation"))
    return Outcome("failed", "unknown", Failure("execution_failed", message, "tool"))


def _duration_us(payload: Payload) -> int | None:
    duration = payload.fields.get("duration_ms")
    if isinstance(duration, int | float) and not isinstance(duration, bool) and 0 <= duration < 10**12:
        return round(duration * 1000)
    return None
