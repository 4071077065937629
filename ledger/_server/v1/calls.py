"""An agent's call: begin it, wait for a person, resume it, and report how it ended."""

# ruff: noqa: RUF012 - Pydantic copies each default.

import hashlib
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import Field

from ledger import _clock as clock
from ledger._content.values import MAX_BYTES, NotStorableError, Snapshot, snapshot
from ledger._domain.action import Action, effect_of
from ledger._domain.arguments import MAX_MILLISECONDS
from ledger._domain.result import ActionClass, Effect, Failure, Result, reported
from ledger._domain.times import shifted
from ledger._errors import ConfigurationError, IllegalTransitionError, UnknownIdError
from ledger._gate import commands
from ledger._gate.commands import Begin, Declared, Origin, Settle, Started
from ledger._importers.exact import escaped
from ledger._remote.wire import Unresolved
from ledger._runtime.callers import caller
from ledger._server.v1.routes import UUID, At, Id, RequestId, Shape, perform, reply, roles_of, route
from ledger._server.v1.standing import Call, answering, standing
from ledger._server.vetting import MOST_LISTED
from ledger._server.visit import Visit
from ledger._tools.tool import DEFAULT_TIMEOUT_MS

LARGEST_CALL = MAX_BYTES + 8 * 1024**2
REPEAT_SECONDS = 60
"""For how long after a go-ahead the request that got it can get it again."""
_MARGIN_SECONDS = 1

Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[str], Field(max_length=MOST_LISTED)]


class NewCall(Shape):
    tool: Text
    input: dict[str, Any] = {}
    action_class: ActionClass = "write"
    surface: Text | None = None
    targets: Texts = []
    """What the call acts on, such as a path, a URL or an order."""
    resolved: Annotated[dict[str, Texts], Field(max_length=MOST_LISTED)] = {}
    """For each target that is a path, the absolute paths that it leads to. Without them, `under` fails closed."""
    cwd: Text | None = None
    idempotency_key: Text | None = None
    """Of this agent's calls with one key, only one has an effect."""
    idempotent: bool = False
    """Running the tool again with the same key is harmless, even when the first effect is unknown."""
    secret_fields: Texts = []
    """Fields of the input whose values are never stored."""
    timeout_ms: Annotated[int, Field(gt=0, le=MAX_MILLISECONDS, strict=False)] = DEFAULT_TIMEOUT_MS
    description: str | None = None


class ToolFailure(Shape):
    code: Text | None = None
    message: str = ""


class Outcome(Shape):
    attempt_id: Annotated[str, Field(pattern=UUID)]
    status: Literal["succeeded", "failed", "timed_out", "cancelled"]
    output: Any = None
    """Kept only for a success."""
    error: ToolFailure | None = None
    effect: Effect | None = None
    """A success counts as `applied`, and all else as `unknown`. Say `none` only if nothing changed."""
    duration_ms: Annotated[float, Field(ge=0, le=MAX_MILLISECONDS)] | None = None
    secrets: Texts = []
    """As the go-ahead gave them."""


@route("PUT", "/runs/{run_id}/calls/{call_id}", roles_of("begin"), LARGEST_CALL, response_model=Call)
async def begin_call(at: At, run_id: Id, call_id: Id, body: NewCall, request_id: RequestId = None) -> Response:
    """Ask whether a tool may run. A call that exists is answered as it stands, and with another input refused."""
    command = _command(at, run_id, call_id, body, request_id)
    try:
        answer = await _begin(at, command)
    except ConfigurationError:
        if (known := await _known(at, call_id)) is None:
            raise
        _require_same(known, command)
        answer = await _go_again(at, command)
    return _go(answer, body) if isinstance(answer, Started) else await standing(at, call_id)


@route("POST", "/calls/{call_id}/resume", roles_of("begin"), LARGEST_CALL, response_model=Call)
async def resume_call(at: At, call_id: Id, body: NewCall, request_id: RequestId = None) -> Response:
    """Ask to run an approved call. The body is the one that began it. Of rivals, one gets the go-ahead."""
    known = await at.action(call_id)
    command = _command(at, known.run_id, call_id, body, request_id)._replace(step="resume")
    _require_same(known, command)
    answer = await _begin(at, command)
    if isinstance(answer, Result) and answer.error and answer.error.code in ("input_invalid", "not_actionable"):
        raise IllegalTransitionError(answer.error.message)  # Nothing is recorded, and the approval stays good.
    answer = answer if isinstance(answer, Started) else await _go_again(at, command)
    return _go(answer, body) if isinstance(answer, Started) else await standing(at, call_id)


@route("GET", "/calls/{call_id}", roles_of("action"), response_model=Call)
async def read_call(
    at: At,
    call_id: Id,
    wait: Annotated[bool, Query(description="For agents: hold a `pending` answer for up to 20 seconds.")] = False,
) -> Response:
    """Where a call stands. This never gives a go-ahead."""
    await at.action(call_id)
    if wait:
        action = await caller().blocking(partial(answering, at.store, call_id))
        if action.awaits_approval(clock.now()):
            await perform(at, "watch", approvals=(action.attempts[-1].id,))
    return await standing(at, call_id)


@route("POST", "/calls/{call_id}/outcome", roles_of("settle"), LARGEST_CALL, forgiving=True, response_model=Call)
async def report_outcome(at: At, call_id: Id, body: Outcome) -> Response:
    """Record how the tool ended. The first report stands. The answer leaves out the output."""
    error = body.error or ToolFailure()
    outcome = reported(body.status, error.message or f"the tool ended as {body.status}", body.effect)
    if outcome.failure and error.code:
        outcome = outcome._replace(failure=Failure(error.code, outcome.failure.message, outcome.failure.layer))
    duration_us = None if body.duration_ms is None else round(body.duration_ms * 1000)
    # A tool that was given up on may still be at work.
    gave_up = body.status in ("timed_out", "cancelled") and outcome.effect == "unknown"
    outcome = outcome._replace(duration_us=duration_us, abandoned=gave_up)
    command = Settle(call_id, body.attempt_id.lower(), outcome, secrets=tuple(filter(None, body.secrets)))
    await perform(at, "settle", command=command if outcome.failure else _with_output(at, command, body.output))
    return await standing(at, call_id, output=False)


def _with_output(at: Visit, command: Settle, output: Any) -> Settle:
    """The tool has run, so an output that is too deep or too large is cut down, and never refused."""
    changes: set[str] = set()
    try:
        frozen = snapshot(escaped(output, changes), max_bytes=2**31)
    except RecursionError:
        return command._replace(output=snapshot("(nested too deeply to keep)"), cleaned={"converted": True})
    if len(frozen.json) > MAX_BYTES:
        return command._replace(cleaned=at.gate.records.output(frozen, set(command.secrets)))
    return command._replace(output=frozen, cleaned={"converted": True} if changes else None)


def _command(at: Visit, run_id: str, call_id: str, body: NewCall, request_id: str | None) -> Begin:
    request_id = request_id and request_id.lower()
    if request_id in (run_id, call_id):
        raise ConfigurationError("Ledger-Request must be a new UUID, since any other worker could send this one too")
    try:
        given = snapshot(body.input)
    except NotStorableError as error:
        raise ConfigurationError(at.gate.redactor.text(error.explain("input"))) from None
    secret = frozenset(body.secret_fields)
    tool = Declared(body.action_class, body.surface, None, body.idempotent, False, "", secret, None, body.timeout_ms)
    call = commands.Call(
        body.tool,
        given,
        tool=tool,
        validated=given,
        targets=tuple(body.targets),
        idempotency_key=body.idempotency_key,
        folder=body.cwd,
        places=dict.fromkeys(body.targets, ()) | {target: tuple(paths) for target, paths in body.resolved.items()},
    )
    origin = Origin(source_key=_mark(at, call_id, body.tool, given))
    return Begin(run_id, call_id, call, body.description, origin=origin, request_id=request_id)


def _mark(at: Visit, call_id: str, tool: str, given: Snapshot) -> str:
    """The stored input lacks its secrets, so only this can tell whether a second request has the same one."""
    return at.blind("http-call", call_id, tool, hashlib.sha256(given.canonical()).hexdigest())


def _require_same(known: Action, command: Begin) -> None:
    if (known.run_id, known.started.source_key) != (command.run_id, command.origin.source_key):
        raise IllegalTransitionError(f"call {known.id} was begun with another run, tool or input")


async def _known(at: Visit, call_id: str) -> Action | None:
    with suppress(UnknownIdError):
        return await at.action(call_id)
    return None


async def _begin(at: Visit, command: Begin) -> object:
    """The tool is declared as one that cannot reconcile, and its input as its own meaning, so neither is asked for."""
    answer = await perform(at, "begin", command=command)
    if isinstance(answer, Unresolved) and command.call:
        places = dict.fromkeys(answer.targets, ()) | (command.call.places or {})
        return await perform(at, "begin", command=command._replace(call=command.call._replace(places=places)))
    return answer


async def _go_again(at: Visit, command: Begin) -> object:
    """The go-ahead that this very request has just got, if it has.

    A late repeat gets none. Nor does it count as word that the tool never ran, as it does from our own client.
    """
    action, now = await caller().blocking(partial(at.store.action, command.action_id)), clock.now()
    attempt = action.begun_by(command.request_id)
    started = attempt.started if attempt and not (attempt.over or attempt.resolved) else None
    if not (started and started.deadline):
        return None
    if now > min(shifted(started.timestamp, REPEAT_SECONDS), shifted(started.deadline, -_MARGIN_SECONDS)):
        return None
    return await _begin(Visit(at.service, at.actor, again=True), command)


def _go(started: Started, body: NewCall) -> Response:
    return reply(
        Call(
            go=True,
            call_id=started.action_id,
            status="running",
            effect=effect_of(body.action_class, ["unknown"]),
            attempt_id=started.invocation_id,
            timeout_ms=started.timeout_ms,
            secrets=sorted(started.secrets),
        )
    )
