"""The gate's operations as a server offers them, each with the roles that may ask for it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ledger import _clock as clock
from ledger._content.reports import Report
from ledger._domain.actors import Role, Token
from ledger._domain.admission import Deferred, Doubtful
from ledger._domain.approvals import Extent
from ledger._domain.causes import CauseRecorded, StepStatus
from ledger._domain.claims import abandonment_id
from ledger._domain.erasure import Basis, Request
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.invocation import ToolEscalated
from ledger._domain.result import Failure, Result
from ledger._domain.retention import Change
from ledger._domain.run import RunStarted
from ledger._domain.times import moment
from ledger._errors import (
    ConfigurationError,
    IllegalTransitionError,
    LedgerError,
    NotPermittedError,
    OvertakenError,
    UnknownIdError,
)
from ledger._gate.commands import (
    Begin,
    Begun,
    Converse,
    Erasures,
    Lapsed,
    Measure,
    RecordCause,
    Settle,
    Settled,
    Started,
    StartRun,
    Withdraw,
)
from ledger._gate.journal import Errand, errand
from ledger._policy import rules
from ledger._proof.erasure import Erasure
from ledger._remote.wire import LONGEST_WAIT_SECONDS, MOST_LISTED, News, Unresolved, Welcome, refusal_of
from ledger._runtime.callers import caller
from ledger._server import vetting
from ledger._server.roles import ADMINS, AGENTS, ANYONE, APPROVERS, Roles
from ledger._server.visit import Visit
from ledger._server.waiting import at_most
from ledger._store.search import decoded
from ledger._watch.telling import with_kept_files

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
Stamp = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z$")]
Ids = Annotated[tuple[Id, ...], Field(max_length=MOST_LISTED)]
_REFUSED = derived_id("refused")
"""The subject of the receipt for a request that was refused."""


class Operation:
    def __init__(self, function: Callable[..., Awaitable[Any]], roles: Roles, once: bool) -> None:
        self.function, self.roles, self._once = function, roles, once

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        listed = list(signature(self.function).parameters.values())[1:]
        fields: dict[str, Any] = {
            one.name: (one.annotation, ... if one.default is Parameter.empty else one.default) for one in listed
        }
        return create_model(self.function.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def check_role(self, at: Visit) -> None:
        if at.actor.role not in self.roles:
            what = self.function.__name__.replace("_", " ")
            raise NotPermittedError(
                f"{at.actor.name!r} has the role {at.actor.role}, and `{what}` needs the role {' or '.join(self.roles)}"
            )

    def read(self, given: object) -> dict[str, Any]:
        try:
            return vars(self._arguments.model_validate(given))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise ConfigurationError(f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from None

    async def perform(self, at: Visit, arguments: dict[str, Any], request_id: str | None, asked: Errand) -> Any:
        """An operation that would not be safe to repeat leaves a receipt, which then answers for it.

        A resent request leaves one even if it changes nothing, or its other copy could do so after the answer.
        """
        self.check_role(at)
        if not (self._once and request_id):
            return await self._run(at, arguments, asked)
        receipt = asked.receipt = at.blind("request", self.function.__name__, request_id)
        try:
            answer = await self._run(at, arguments, asked)
        except LedgerError as error:
            if at.again and refusal_of(error)[0] < 500:
                await at.gate.runs.claim(receipt, _REFUSED)
            done = await caller().blocking(partial(at.store.claimed, receipt))
            if done == [_REFUSED] and isinstance(error, OvertakenError):
                raise IllegalTransitionError("this request was refused when it first came; ask again") from None
            if done in ([], [_REFUSED]):
                raise
            return done[0]
        if at.again and asked.receipt:
            await at.gate.runs.claim(receipt, receipt)
        return answer

    async def _run(self, at: Visit, arguments: dict[str, Any], asked: Errand) -> Any:
        token = errand.set(asked)
        try:
            return await self.function(at, **arguments)
        finally:
            errand.reset(token)


OPERATIONS: dict[str, Operation] = {}


def operation(roles: Roles, *, once: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATIONS[function.__name__] = Operation(function, roles, once)
        return function

    return register


@operation(ANYONE)
async def hello(at: Visit) -> Welcome:
    return Welcome(at.store.ledger_id, at.actor.name, at.actor.role, at.secret)


# Calls.


@operation(AGENTS)
async def begin(at: Visit, command: Begin) -> Begun | Lapsed | Unresolved:
    command = await vetting.begin(at, command)
    if (call := command.call) and call.places is not None and not call.places.keys() >= set(call.targets):
        return Unresolved(call.targets)
    try:
        answer = await at.gate.begin(command)
    except ConfigurationError:
        if recalled := await _recalled(at, command):
            return recalled
        raise
    return answer if isinstance(answer, Started) or command.step == "begin" else await _recalled(at, command) or answer


async def _recalled(at: Visit, command: Begin) -> Started | Lapsed | Result | Deferred | None:
    with suppress(UnknownIdError):
        if at.again and (known := await at.action(command.action_id)).run_id == command.run_id:
            same = known.started.tool_id == (command.call and command.call.tool_id) or not known.attempts
            return await at.gate.recall(command) if same else None
    return None


@operation(AGENTS)
async def abandon(at: Visit, action_id: Id, request_id: str) -> Result | None:
    await at.gate.runs.claim(abandonment_id(action_id, request_id), action_id)
    with suppress(UnknownIdError):  # The request has not arrived.
        await at.action(action_id)
        return await at.gate.abandon(action_id, request_id)
    return None


@operation(AGENTS)
async def settle(at: Visit, command: Settle) -> Settled:
    return await at.gate.settle(await vetting.settle(at, command))


@operation(AGENTS)
async def measured(at: Visit, command: Measure) -> None:
    await at.gate.measured(await vetting.measure(at, command))


@operation(ANYONE)
async def erasures(at: Visit, after: Annotated[int, Field(ge=0, lt=2**62)] | None) -> Erasures:
    through, run_ids = await at.gate.erasures(after)
    return Erasures(through, tuple([one for one in run_ids if at.sees((await at.gate.runs.scope(one)).started)]))


@operation(AGENTS)
async def withdraw(at: Visit, command: Withdraw) -> Result | None:
    await at.action(command.action_id)
    # An agent may pass on a person's refusal, but not under that person's name.
    return await at.gate.withdraw(command._replace(rejected_by=command.rejected_by and at.actor.name))


@operation(AGENTS)
async def unmet(at: Visit, causes: tuple[str, ...], depends_on: tuple[str, ...]) -> Failure | None:
    unknown = await vetting.unknown_causes(at, causes, depends_on)
    return unknown or await at.gate.unmet(Begin("", "", causes=causes, depends_on=depends_on))


@operation(AGENTS)
async def would_ask(at: Visit, command: Begin) -> bool:
    return await at.gate.would_ask(await vetting.begin(at, command))


@operation(AGENTS)
async def review(at: Visit, action_id: str) -> Result | None:
    """None if it may be resumed."""
    await at.action(action_id)
    return found if isinstance(found := await at.gate.review(action_id), Result) else None


@operation(AGENTS, once=True)
async def reconciled(at: Visit, doubtful: Doubtful, effect: Literal["applied", "none"]) -> None:
    """This is the agent's word, as any outcome is, and the record says that no person gave it."""
    action = await at.action(doubtful.action_id)
    await at.gate.reconciled(doubtful, action.started.tool_id or "", effect)


@operation(AGENTS)
async def watch(at: Visit, approvals: Ids = (), runs: Ids = (), watcher: Id | None = None) -> News:
    """It is held until one of these calls is answered or expires, or one of these runs is cancelled."""
    closing: dict[str, list[str]] = {}
    for run_id in runs:
        with suppress(UnknownIdError):
            await at.run(run_id)
            closing[run_id] = [stream for stream, _ in (await at.gate.runs.scope(run_id)).open["finished"].closing]
    streams = [*approvals, *(stream for own in closing.values() for stream in own)]

    async def look() -> tuple[News, float]:
        events = await caller().blocking(lambda: at.store.search.events(streams=streams) if streams else [])
        latest, now = {event.originator_id: event for event in events}, clock.now()
        asked = [event for event in await at.seen(latest.values()) if isinstance(event, ToolEscalated)]
        left = {one.originator_id: (moment(one.expires_at or now) - moment(now)).total_seconds() for one in asked}
        answered = tuple(one for one in approvals if left.get(one, 0) <= 0)
        cancelled = tuple(run_id for run_id, own in closing.items() if not latest.keys().isdisjoint(own))
        return News(answered, cancelled), min([LONGEST_WAIT_SECONDS, *left.values()])

    with at.service.waiting.on(streams, at.actor.name, watcher) as woken:
        news, seconds = await look()
        if any(news):
            return news
        await at_most(woken, seconds)
    return (await look())[0]


@operation(AGENTS)
async def trusts(at: Visit, server: str) -> bool:
    return isinstance(at.policy, rules.Rules) and rules.trusts(at.policy, server)


@operation(AGENTS)
async def key_id(at: Visit, agent: str, key: str) -> str:
    return at.store.key_id(at.named(agent, child=False), key)


# Runs.


@operation(AGENTS)
async def start(at: Visit, command: StartRun) -> RunStarted:
    started = await at.gate.runs.start(await vetting.start(at, command))
    if not at.sees(started):
        raise ConfigurationError("a run's id must be a new UUID, in lower case")
    return started


@operation(AGENTS)
async def finish(at: Visit, run_id: str, status: Any, message: str | None = None) -> None:
    await at.run(run_id)
    await at.gate.runs.finish(run_id, status, message)


@operation(AGENTS)
async def renew(at: Visit, runs: Ids, take: bool = False) -> list[str]:
    """Those of the caller's runs that now have a lease. One that never had a lease gets it only with `take`."""
    own = []
    for run_id in runs:
        with suppress(UnknownIdError):
            own.append((await at.run(run_id)).run_id)
    return await at.service.leases.renew(own, take)


@operation(AGENTS)
async def cause(at: Visit, command: RecordCause) -> Event:
    await _with_causes(at, command.run_id, command.causes)
    recorded = await at.gate.runs.cause(command._replace(cause_id=at.nameable(command.cause_id or "", "a cause's id")))
    if not await at.seen([recorded]):
        raise ConfigurationError("a cause's id must be a new UUID, in lower case")
    return recorded


@operation(AGENTS)
async def explain(at: Visit, command: RecordCause) -> bool:
    if at.gate.conversing.keeps_messages:
        await cause(at, command)
    return at.gate.conversing.keeps_messages


async def _with_causes(at: Visit, run_id: str, causes: tuple[str, ...]) -> None:
    await at.run(run_id)
    if await vetting.unknown_causes(at, causes):
        raise ConfigurationError(f"the cause {(await at.unseen(causes))[0]} is not in this ledger")


@operation(AGENTS)
async def converse(at: Visit, command: Converse) -> None:
    await at.gate.conversing.record(await vetting.converse(at, command))


@operation(AGENTS)
async def goal(at: Visit, run_id: str, prompt: str) -> str:
    await at.run(run_id)
    return await at.gate.runs.goal(run_id, prompt)


@operation(AGENTS, once=True)
async def move_step(at: Visit, run_id: str, step_id: str, status: StepStatus) -> None:
    await _own_cause(at, run_id, step_id, "plan_step")
    await at.gate.runs.move_step(run_id, step_id, status)


@operation(AGENTS, once=True)
async def judge(
    at: Visit, run_id: str, goal: str | None, achieved: bool, note: str | None, score: float | None
) -> None:
    await (at.run(run_id) if goal is None else _own_cause(at, run_id, goal, "goal"))
    await at.gate.runs.judge(run_id, goal, achieved, note, score)


async def _own_cause(at: Visit, run_id: str, cause_id: str, kind: str) -> None:
    found = await at.first_of(cause_id)
    if not (isinstance(found, CauseRecorded) and (found.run_id, found.kind) == (run_id, kind)):
        raise UnknownIdError(f"run {run_id!r:.80} has no {kind.replace('_', ' ')} with the id {cause_id!r:.80}")


@operation(AGENTS, once=True)
async def check(at: Visit, run_id: str, name: str, status: Any, causes: tuple[str, ...], detail: Any = None) -> str:
    await _with_causes(at, run_id, causes)
    return await at.gate.runs.check(run_id, name, status, detail, causes)


@operation(AGENTS, once=True)
async def report(at: Visit, run_id: str, report: Report) -> None:
    await at.run(run_id)
    await at.gate.runs.report(run_id, vetting.report(at, report))


@operation(AGENTS)
async def claim(at: Visit, source_key: str, subject_id: str) -> None:
    await at.action(subject_id)
    await at.gate.runs.claim(at.derived(source_key, "a source key"), subject_id)


@operation((*AGENTS, *APPROVERS))
async def cancel(at: Visit, run_id: str, reason: str | None) -> None:
    await at.run(run_id)
    await at.gate.runs.cancel(run_id, at.actor, reason)


@operation((*AGENTS, *APPROVERS), once=True)
async def evaluate(at: Visit, subject_id: str, score: float | None, note: str | None, blamed: str | None) -> str:
    if await at.unseen([subject_id]):
        raise UnknownIdError(f"there is no run or action with the id {subject_id!r:.80}")
    if blamed and await at.unseen([blamed]):
        raise ConfigurationError("attributed_to must be a reasoning, decision, behavior or plan step")
    return await at.gate.runs.evaluate(subject_id, at.actor, score, note, blamed)


# Reading. An agent gets only what is of its own runs.


@operation(ANYONE)
async def action(at: Visit, action_id: str) -> list[Event]:
    run_id = (await at.action(action_id)).run_id
    return [one for one in decoded(await caller().blocking(partial(at.store.owned, action_id))) if one.run_id == run_id]


@operation(ANYONE)
async def lineage(at: Visit, run_id: str) -> list[list[Event]]:
    await at.run(run_id)
    line = await caller().blocking(partial(at.store.lineage, run_id))
    return [
        [one if at.sees(run.started) else one.model_copy(update={"content": None}) for one in run if one]
        for run in line
    ]


@operation(ANYONE)
async def family(at: Visit, run_id: str) -> list[str]:
    await at.run(run_id)
    members = await caller().blocking(partial(at.store.family, run_id))
    return [member for member in members if at.sees((await at.gate.runs.scope(member)).started)]


@operation(ANYONE)
async def run_events(at: Visit, run_id: str) -> list[Event]:
    await at.run(run_id)
    return await caller().blocking(partial(at.store.run_events, run_id))


@operation(AGENTS)
async def stream(at: Visit, originator_id: Id) -> list[Event]:
    return await at.seen(await caller().blocking(partial(at.store.stream, originator_id)))


@operation(AGENTS)
async def filed(at: Visit, key: Id, content: bool = True) -> list[Event]:
    return await at.seen(await caller().blocking(partial(at.store.filed, key, content=content)))


# What people decide. The name on each comes from the credential.


@operation(APPROVERS, once=True)
async def approve(at: Visit, action_id: str, reason: str | None = None, session: Extent | None = None) -> None:
    await at.gate.approve(action_id, at.actor, reason, session)


@operation(APPROVERS, once=True)
async def reject(at: Visit, action_id: str, reason: str | None = None) -> bool:
    return await at.gate.reject(action_id, at.actor, reason)


@operation(APPROVERS, once=True)
async def resolve(at: Visit, action_id: str, effect: Literal["applied", "none"], evidence: Any = None) -> None:
    await at.gate.resolve(action_id, effect, at.actor, evidence)


@operation(ADMINS, once=True)
async def hold(at: Visit, run_id: str, held: bool, reason: str | None = None) -> None:
    await at.gate.custody.hold(run_id, held, at.actor, reason)


@operation(ADMINS)
async def erase(
    at: Visit,
    basis: Basis,
    target: str,
    reason: str,
    dry_run: bool,
    mentions: bool = False,
    override: str | None = None,
) -> Erasure:
    request = Request(basis, target, mentions, override)
    return await with_kept_files(at.gate, await at.gate.custody.erase(request, at.actor, reason, dry_run))


@operation(ADMINS, once=True)
async def retain(at: Visit, minimum: Change, maximum: Change, reason: str | None = None) -> None:
    await at.gate.custody.retain(minimum, maximum, at.actor, reason)


@operation((*AGENTS, *ADMINS))
async def add_subjects(at: Visit, run_id: str, subjects: Annotated[list[str], Field(max_length=MOST_LISTED)]) -> int:
    await at.run(run_id)
    return await at.gate.custody.add_subjects(run_id, subjects, at.actor)


@operation(ADMINS)
async def seal(at: Visit) -> str:
    return (await caller().blocking(at.service.ledger.seal)).text


@operation(ADMINS)
async def tokens(at: Visit) -> list[Token]:
    return [token._replace(digest="") for token in await at.gate.tokens.listed()]


@operation(ADMINS)
async def issue_token(
    at: Visit, name: str, role: Role, digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$")], expires_at: Stamp | None
) -> None:
    await at.gate.tokens.issue(name, role, digest, expires_at, at.actor)


@operation(ADMINS, once=True)
async def revoke_token(at: Visit, name: str) -> None:
    await at.gate.tokens.revoke(name, at.actor)
    await caller().blocking(at.service.credentials.refresh)
