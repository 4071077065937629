"""Calls whose end no hook of their own reports. It is told by their batch, their sub-agent or the agent's log."""

from collections.abc import Collection, Iterator
from itertools import count

from ledger._domain.action import Action
from ledger._domain.hooked import launch_source
from ledger.adapters._hooks.endings import Report, refusals
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession

_ACTION_ENDS = ("action.completed", "action.failed")


async def end_refused(session: AgentSession, batch: Payload) -> None:
    """One that has run is left alone: the same words are then only its output."""
    for call_id, refusal in refusals(batch).items():
        for action in session.actions_under(call_id)[-1:]:
            if _is_open(action) and _call_id(action) in (None, call_id) and not session.ran_unexplained(action.id):
                await _end(session, action, refusal)


async def end_blocked(session: AgentSession, call: Payload) -> None:
    """A server may have let it start, but its hook never heard that."""
    for action in session.actions_under(call_id)[-1:] if (call_id := call.text("tool_use_id")) else ():
        if _is_open(action) and not session.ran_unexplained(action.id):
            await session.settle(action, Report("cancelled", "the server's answer did not reach the hook", "none"))


async def end_inline_commands(session: AgentSession, skill_call_id: str) -> None:
    """A skill loads only if each of its inline commands succeeded."""
    for number in count():
        if not (found := session.actions_under(f"{skill_call_id}:preamble-{number}")):
            return
        if _is_open(found[-1]):
            await session.settle(found[-1], Report("succeeded"))


async def await_subagent(session: AgentSession, launch: Action, agent_id: str) -> None:
    """A quick sub-agent may stop before its launch is reported, so both hooks first write and then look."""
    store, child = session.gate.store, session.key_of(agent_id)
    await session.gate.runs.claim(launch_source(child), launch.id)
    if any(store.run(run_id).finished for run_id in store.claimed(child)[:1]):
        await session.settle(launch, Report("succeeded"))


async def end_launch(session: AgentSession, stop: Payload) -> None:
    for launch in map(session.gate.store.action, session.gate.store.claimed(launch_source(session.key))):
        await _end(session, launch, Report("succeeded", output=stop.text("last_assistant_message")))


async def end_from_log(session: AgentSession, path: str | None) -> None:
    """At the end of a turn, the log has the ends of background work, and of calls that someone stopped."""
    waiting = {call_id: action for action in _open_actions(session) if (call_id := _call_id(action))}
    for call_id, ending in logged(session, path, waiting).items():
        await _end(session, waiting[call_id], ending)


async def _end(session: AgentSession, action: Action, ending: Report) -> None:
    if action.started.said("redacted") or action.started.erased:
        # The secrets of its input are no longer known, and its output may echo them.
        ending = ending._replace(output=None, message="" if ending.status == "succeeded" else ending.status)
    await session.settle(action, ending, given=action.started.said("input"))


def logged(session: AgentSession, path: str | None, call_ids: Collection[str]) -> dict[str, Report]:
    if not (call_ids and path):
        return {}
    return {
        call_id: Report(told.status, told.message, told.effect, told.output, told.duration_us)
        for call_id, told in session.logged(path, call_ids).items()
    }


def _open_actions(session: AgentSession) -> Iterator[Action]:
    """A sub-agent's background work outlives its run: when that ends, the sub-agent is woken in a new one."""
    store = session.gate.store
    runs = store.claimed(session.key)
    for run_id in runs if session.is_subagent else runs[-1:]:
        unended = store.search.events(filed=(run_id, 0), topics=["action.started"], stream_lacks=_ACTION_ENDS)
        yield from filter(_is_open, (store.action(started.originator_id) for started in unended))


def _is_open(action: Action) -> bool:
    return action.ran and not action.ended and action.started.provenance == "observed"


def _call_id(action: Action) -> str | None:
    """The id under which it ran. The first release did not keep that for a call that had waited for approval."""
    attempt = action.attempts[-1]
    assert attempt.started
    resumed = attempt.approved and not attempt.approved.given_for
    return attempt.started.tool_call_id if resumed else action.started.tool_call_id
