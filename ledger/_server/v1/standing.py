"""Where a call stands, in the one shape that every route about a call answers with."""

# ruff: noqa: RUF012 - Pydantic copies each default.

from typing import Any, Literal

from fastapi import Response

from ledger import _clock as clock
from ledger._domain.action import Action, effect_of
from ledger._domain.claims import KeyClaimed
from ledger._domain.result import Effect, Status
from ledger._runtime.callers import caller
from ledger._server.v1.routes import Reply, reply
from ledger._server.visit import Visit
from ledger._store import Store


class Cause(Reply):
    code: str
    message: str
    reason: str | None = None
    rule: str | None = None
    """The rule of the policy that denied the call."""


class Call(Reply):
    go: bool = False
    """Run the tool now, once, and report the outcome. On any other answer, do not run it."""
    call_id: str
    """Use this from now on. It is an earlier call's if that one has the same idempotency key and had not ended."""
    status: Status | Literal["approved"]
    """`pending` waits for a person, and `approved` for a resume. `unknown` started, and never reported."""
    effect: Effect
    """Whether it changed the world."""
    output: Any = None
    output_redacted: bool = False
    """The output is not whole: secrets were removed, it was too large to keep, or it was erased."""
    error: Cause | None = None
    replayed: bool = False
    """An earlier call with the same idempotency key ran, and this is its result."""
    attempt_id: str | None = None
    """Only with `go`. The outcome names it."""
    timeout_ms: int | None = None
    """Only with `go`: how long the tool may take. With no outcome by then, the call becomes a doubt."""
    secrets: list[str] = []
    """Only with `go`: those found in the input. Send them with the outcome, so that an echo is removed too."""


async def standing(at: Visit, call_id: str, *, output: bool = True) -> Response:
    """For a call that the caller is known to see."""
    return await caller().blocking(lambda: reply(_standing(at.store, call_id, output)))


def answering(store: Store, call_id: str) -> Action:
    """The call itself, or the one that held its key when it was turned away to wait for that one."""
    action = store.action(call_id)
    if action.started.key_id and _turned_away(action) == "in_progress" and not action.attempts:
        claims = (one for one in reversed(store.stream(action.started.key_id)) if isinstance(one, KeyClaimed))
        earlier = (one for one in claims if (one.position or 0) < (action.started.position or 0))
        return next((store.action(claim.action_id) for claim in earlier), action)
    return action


def _turned_away(action: Action) -> str | None:
    return getattr(action.ended, "error_code", None) if not action.ran else None


def _standing(store: Store, call_id: str, with_output: bool) -> Call:
    action, now = answering(store, call_id), clock.now()
    told = store.action(action.replay_of) if action.replay_of else action
    result, status = told.recorded_result(now), told.status(now)
    if action.approved(now):
        return Call(call_id=action.id, status="approved", effect="none")
    failure = result.error
    error = (
        Cause(code=failure.code, message=failure.message, reason=failure.reason, rule=failure.rule) if failure else None
    )
    # Its twin may have had an effect, and the caller must not take that for none.
    doubted = _turned_away(action) in ("in_doubt", "in_progress")
    return Call(
        call_id=action.id,
        status="succeeded" if result.ok else status,
        effect=effect_of(action.started.action_class, ["unknown"]) if doubted else result.effect,
        output=result.output if with_output else None,
        output_redacted=result.output_redacted,
        error=error,
        replayed=told is not action,
    )
