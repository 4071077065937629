"""Before a call: the gate's `begin`. The agent then runs the tool, or is told why it may not."""

from contextlib import suppress

from ledger import _clock as clock
from ledger._domain.action import Action
from ledger._domain.admission import Deferred
from ledger._domain.invocation import ToolEscalated
from ledger._domain.lookups import WAITING
from ledger._domain.result import Failure, Result
from ledger._domain.run import is_cancelled
from ledger._errors import OvertakenError
from ledger._gate.commands import Preview, Started
from ledger.adapters._approving import approve_command
from ledger.adapters._hooks.calls import HookCall
from ledger.adapters._hooks.endings import Report
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession


async def before_call(session: AgentSession, payload: Payload, *, observe: bool) -> str | None:
    """None if the call is durably recorded as started and may run; otherwise the reason, for the model."""
    call = HookCall(session, payload)
    while True:
        with suppress(OvertakenError):  # Another hook recorded this id, or used its approval, so it is judged afresh.
            reason = await _admit(call, observe)
            await _link_to_patch(call, payload, None if observe else reason)
            return None if observe else reason


async def _link_to_patch(call: HookCall, payload: Payload, refusal: str | None) -> None:
    """Codex announces a patch that was typed as a shell command twice, and reports only the end of the second."""
    if call.tool_id == "apply_patch" and (parent := payload.text("parent_tool_use_id")):
        for command, patch in zip(call.session.actions_under(parent)[-1:], call.recorded()[-1:], strict=False):
            if refusal and command.ran:
                await call.session.settle(command, Report("denied", refusal))
            await call.session.gate.link(command.id, patch.id)


async def _admit(call: HookCall, observe: bool) -> str | None:
    session, earlier = call.session, call.recorded()
    prepared = await call.prepare(regardless=observe)
    new = await session.gate.preview(prepared.command)
    if new.verdict and call.outside_id and earlier and _is_repeat(session, earlier[-1], new):
        return _explain(failure) if (failure := earlier[-1].failure(clock.now())) else None
    asked = _asked_before(session, new) if new.asks and not observe else None
    if asked and not asked.approved(clock.now()) and new.granted:
        asked = None  # An approval for the session has come since.
    if asked and asked.approved(clock.now()) and asked.run_id != new.action.run_id:
        # A resumed session is a new run, and the call belongs to the run that makes it.
        prepared = await call.prepare(regardless=False, retry_of=asked.id)
    elif asked:
        return _answer(session, await _resume(call, asked))
    return _answer(session, await session.executor.begin(prepared))


def _is_repeat(session: AgentSession, earlier: Action, new: Preview) -> bool:
    """Whether this is the same delivery again, with an answer that still holds.

    Once the agent has reported on a call, the same id announces another run of the tool, which needs its own record.
    """
    then, now, attempt = earlier.started, new.action.started, earlier.latest
    same = (then.tool_id, then.observe_only) == (now.tool_id, now.observe_only)
    if not (attempt and same and all(then.said(part) == now.said(part) for part in ("cwd", "input"))):
        return False
    running = attempt.last is attempt.started and not session.ran_unexplained(earlier.id)
    if now.observe_only:
        return running
    if not attempt.decision or attempt.decision.policy_digest != new.policy_digest:
        return False
    if not running:
        return attempt.denied is not None
    # Inputs that differ only in a secret are recorded alike, so the record alone does not let this one through.
    permitted = new.verdict == "allow" or (new.verdict == "ask" and _covers(earlier, new))
    return permitted and not is_cancelled(session.gate.store.lineage(now.run_id))


def _covers(asked: Action, new: Preview) -> bool:
    request, cwd = asked.attempts[-1].escalated, new.action.started.said("cwd")
    return bool(request and new.marks and new.marks.covered_by(request)) and asked.started.said("cwd") == cwd


def _asked_before(session: AgentSession, new: Preview) -> Action | None:
    """The request that waits for this very call. An agent tries again under a new id, so the input must find it."""
    store, runs, now = session.gate.store, set(session.gate.store.claimed(session.key)), clock.now()
    found = []
    for event in store.filed(WAITING, content=False):
        if not (isinstance(event, ToolEscalated) and event.run_id in runs and now < (event.expires_at or now)):
            continue
        if event.tool_id == new.action.started.tool_id:
            asked = store.action(event.action_id)
            if asked.status(now) == "pending" and _covers(asked, new):
                found.append(asked)
    return max(found, key=lambda asked: asked.approved(now), default=None)


async def _resume(call: HookCall, asked: Action) -> Started | Result | Deferred:
    found = await call.session.gate.review(asked.id)
    if isinstance(found, Action):
        return await call.session.executor.begin(call.prepare_as(found))
    return Deferred(asked.id) if call.session.gate.store.action(asked.id).ran else found


def _answer(session: AgentSession, answer: Started | Result | Deferred) -> str | None:
    if isinstance(answer, Started):
        return None
    if isinstance(answer, Deferred):
        raise OvertakenError("a rival used the approval")
    if answer.error:
        return _explain(answer.error)
    # Codex runs a call when told to ask, and Claude Code's prompt would let it start with no record of that.
    return (
        f"This call needs a person's approval, and has not run. Ask the user to run "
        f"`{approve_command(session.location, answer.action_id)}`; do not run that yourself. "
        f"Then make the same call again, with exactly the same input."
    )


def _explain(failure: Failure) -> str:
    rule = f" by the rule '{failure.rule}'" if failure.rule else ""
    verb = "denied" if failure.code == "authorization_denied" else "refused"
    return f"This call was {verb}{rule} ({failure.reason or failure.code}), and has not run: {failure.message}"
