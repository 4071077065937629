"""After a call: the gate's `settle`, from what the agent reports."""

from contextlib import suppress

from ledger._content.values import snapshot
from ledger._domain.action import Action
from ledger._domain.result import Result
from ledger._errors import OvertakenError, StoreError
from ledger.adapters._hooks import unreported
from ledger.adapters._hooks.calls import HookCall
from ledger.adapters._hooks.endings import launched_agent, report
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
    if ending is None and session.vendor == "codex" and call.outside_id:
        ending = unreported.logged(session, payload.text("transcript_path"), [call.outside_id]).get(call.outside_id)
    if ending is None:
        await session.note_unexplained(action.id)
        if agent_id := launched_agent(payload):
            await unreported.await_subagent(session, action, agent_id)
        return
    await session.settle(action, ending, secrets, payload.fields.get("tool_input"))
    if action.started.tool_id == "Skill" and ending.status == "succeeded" and call.outside_id:
        await unreported.end_inline_commands(session, call.outside_id)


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
