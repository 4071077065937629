"""The gate over HTTP. Each method is that of `Gate`, `Runs` or `Tokens`. The server takes each `by` from the token."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import orjson

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._content.reports import Report
from ledger._content.values import Snapshot
from ledger._domain.action import Action, effect_of
from ledger._domain.actors import Role, Token
from ledger._domain.admission import Deferred, Doubtful
from ledger._domain.approvals import Extent, extension_id
from ledger._domain.arguments import finite_score
from ledger._domain.causes import StepStatus
from ledger._domain.erasure import Request
from ledger._domain.event import Event
from ledger._domain.findings import CheckStatus
from ledger._domain.result import ActionClass, Effect, Failure, Result
from ledger._domain.retention import Change
from ledger._domain.run import RunEnding, RunStarted
from ledger._domain.times import shifted
from ledger._errors import LedgerError, OutcomeNotRecorded, StoreError, UnreachableError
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
    Unclear,
    Withdraw,
)
from ledger._gate.gate import Gate
from ledger._gate.journal import Observers
from ledger._gate.records import Cleaner
from ledger._gate.runs import Runs
from ledger._policy.caution import UNKNOWN_FOLDER
from ledger._policy.folders import places_of
from ledger._proof.checkpoint import Checkpoint, parse_checkpoint
from ledger._remote import wire
from ledger._remote.line import Line
from ledger._remote.store import RemoteStore
from ledger._runtime import processes
from ledger._runtime.callers import caller, log

if TYPE_CHECKING:
    from ledger._proof.erasure import Erasure

_LONG_WORK_SECONDS = 3600
_ANSWERS = (Started, Result, Deferred, Doubtful, Unclear, Lapsed, wire.Unresolved)


class RemoteGate:
    is_far = True

    def __init__(self, url: str, token: str | None, observers: Observers, *, messages: bool = True) -> None:
        self._line = line = Line(url, token, observers)
        self.conversing = RemoteConversing(line, messages)
        self.caller, self.store = line.welcome, RemoteStore(line.connection, line.welcome)
        self.name, self.redactor = f"{line.welcome.ledger_id} {line.welcome.name}", Redactor()
        self.records, self.runs, self.tokens = Cleaner(self.redactor), RemoteRuns(line), RemoteTokens(line)
        self.custody = RemoteCustody(line)
        self._classes: dict[str, ActionClass | None] = {}
        """Of the actions that run here, so that a result can be told without the server."""

    async def begin(self, command: Begin) -> Begun:
        """A copy of the request that went unanswered may still begin the call.

        So a request that must be made again keeps its id in the ticket, and one that begins nothing is abandoned.
        """
        again = command.ticket is not None
        command = command._replace(request_id=command.ticket or clock.new_id(), runner=processes.identity, ticket=None)
        self._line.leases.hold(command.run_id)
        targets, this = command.call.targets if command.call else (), caller()
        unheard = {"action_id": command.action_id, "request_id": command.request_id}
        try:
            for _ in range(2):
                told = wire.plain({"command": _with_places(command, targets)})
                sent = await self._line.send("begin", told, again=again, stop=lambda: this.interrupted)
                answer, again = wire.read_tagged(sent["value"], *_ANSWERS), sent["again"]
                if not isinstance(answer, wire.Unresolved):
                    break
                targets = answer.targets
            else:
                raise StoreError("the server's tool map changed while it judged this call")
            if isinstance(answer, Lapsed):
                answer = wire.read(Result, await self._line.ask("abandon", **unheard))
            elif again and isinstance(answer, Result | Deferred):
                await self._line.tell("abandon", **unheard)
        except (UnreachableError, KeyboardInterrupt) as trouble:
            # The start may be on record, and would then be a doubt, though we know that the tool never ran.
            with suppress(OSError):
                await self._line.keep("abandon", unheard, trouble)
            raise
        if isinstance(answer, Unclear | Doubtful):
            return answer._replace(ticket=command.request_id if again else None)
        if isinstance(answer, Started):
            if answer.deadline:  # The server's clock may differ. This is by ours, and no later than the one on record.
                answer = answer._replace(deadline=shifted(sent["sent_at"], answer.timeout_ms / 1000))
            self._classes[answer.action_id] = (
                command.call.tool.action_class if command.call and command.call.tool else None
            )
            if answer.invocation_id and not command.origin.observed:
                processes.at_work.add(answer.invocation_id)
        begun: Begun = answer
        return begun

    async def settle(self, command: Settle) -> Settled:
        """An outcome that the server does not take at once is kept for it, and the caller goes on."""
        command = await caller().handle(command.output and command.output.json, self._cleaned, command)
        outcome, action_class = command.outcome, self._classes.pop(command.action_id, None)
        effect: Effect = effect_of(action_class, [outcome.effect]) if command.invocation_id else "none"
        result = Result(
            status=outcome.status,
            effect=effect,
            action_id=command.action_id,
            invocation_id=command.invocation_id,
            error=outcome.failure,
        )
        try:
            sent = await self._line.send("settle", wire.plain({"command": command}), patience=0)
            return wire.read(Settled, sent["value"])
        except (StoreError, KeyboardInterrupt) as trouble:
            if isinstance(trouble, KeyboardInterrupt):
                caller().hold(trouble)
            try:
                await self._line.keep("settle", wire.plain({"command": command._replace(retry=False)}), trouble)
            except OSError as error:
                raise OutcomeNotRecorded(result, f"{trouble}, and it could not be kept: {error}") from error
        except LedgerError as error:
            raise OutcomeNotRecorded(result, error) from error
        return Settled(result, False)

    def _cleaned(self, command: Settle) -> Settle:
        """Without secrets, since it may have to wait in a file, and no larger than what is stored."""
        records, outcome, secrets = self.records, command.outcome, set(command.secrets)
        content = records.output(command.output, secrets)
        output = Snapshot(orjson.dumps(content.pop("output"))) if "output" in content else None
        if outcome.failure:
            outcome = outcome._replace(failure=records.failure(outcome.failure, secrets))
        text = partial(self.redactor.text, known=secrets)
        reports = tuple(
            Report(
                one.id,
                one.timestamp,
                one.change_type and text(one.change_type),
                {k: text(v) for k, v in one.details.items()},
            )
            for one in command.reports[: wire.MOST_LISTED]
        )
        if len(reports) < len(command.reports):  # With more, the outcome itself would be refused.
            log.warning("only the first %d reports of action %s are recorded", len(reports), command.action_id)
        return command._replace(outcome=outcome, output=output, secrets=(), reports=reports, cleaned=content or None)

    async def measured(self, command: Measure) -> None:
        await self._line.tell("measured", command=self.records.measure(command))

    async def explain(self, command: RecordCause) -> bool:
        self._line.leases.hold(command.run_id)
        return self.conversing.keeps_messages and bool(await self._line.ask("explain", command=command))

    async def erasures(self, after: int | None) -> Erasures:
        return wire.read(Erasures, await self._line.ask("erasures", after=after))

    async def withdraw(self, command: Withdraw) -> Result | None:
        answer = await self._line.ask("withdraw", command=command)
        return answer and wire.read(Result, answer)

    async def unmet(self, command: Begin) -> Failure | None:
        if not (command.causes or command.depends_on):
            return None
        answer = await self._line.ask("unmet", causes=command.causes, depends_on=command.depends_on)
        return answer and wire.read(Failure, answer)

    async def would_ask(self, command: Begin) -> bool:
        targets = command.call.targets if command.call else ()
        return bool(await self._line.ask("would_ask", command=_with_places(command, targets)))

    async def review(self, action_id: str) -> Result | Action:
        if answer := await self._line.ask("review", action_id=action_id):
            return wire.read(Result, answer)
        return await caller().blocking(partial(self.store.action, action_id))

    async def is_unanswered(self, invocation_id: str) -> bool:
        return not self._line.watcher.seen(("approval", invocation_id))

    async def approve(self, action_id: str, by: object, reason: str | None, session: Extent | None = None) -> None:
        await self._line.ask("approve", action_id=action_id, reason=reason, session=session)

    async def reject(self, action_id: str, by: object, reason: str | None) -> bool:
        answer = await self._line.ask("reject", action_id=action_id, reason=reason)
        return answer in (True, extension_id(action_id))  # A repeat is answered with the stream that was written to.

    async def resolve(self, action_id: str, effect: Literal["applied", "none"], by: object, evidence: object) -> None:
        await self._line.ask("resolve", action_id=action_id, effect=effect, **_storable(evidence=evidence))

    async def reconciled(self, doubtful: Doubtful, tool_id: str, effect: Literal["applied", "none"]) -> None:
        await self._line.ask("reconciled", doubtful=doubtful, effect=effect)

    def trusts(self, server: str) -> bool:
        """Whether the server's policy believes what this MCP server says of its tools."""
        return bool(self._line.connection.ask("trusts", server=server))

    def seal(self) -> Checkpoint:
        answer = self._line.connection.send("seal", {}, answer_seconds=_LONG_WORK_SECONDS)
        return parse_checkpoint(answer["value"].encode())

    def close(self) -> None:
        self._line.close()


def _with_places(command: Begin, targets: tuple[str, ...]) -> Begin:
    if not (command.call and targets):
        return command
    cwd = UNKNOWN_FOLDER if command.origin.proxied else command.origin.cwd
    # A target that leads nowhere is named too, so that the server does not ask for it.
    places = dict.fromkeys(targets, ()) | places_of(targets, cwd)
    return command._replace(call=command.call._replace(places=places))


def _storable(**fields: object) -> dict[str, Any]:
    """Only here is it known which values are a `SecretStr`, or have no JSON form."""
    return Redactor().content(**fields) or {}


class RemoteRuns:
    def __init__(self, line: Line) -> None:
        self._line = line

    async def start(self, command: StartRun) -> RunStarted:
        version, key = (None if one is None else str(one) for one in (command.agent_version, command.task_key))
        scope, run_id = _storable(scope=command.scope).get("scope"), command.run_id or clock.new_id()
        command = command._replace(run_id=run_id, agent_version=version, task_key=key, scope=scope)
        started = RunStarted.model_validate(await self._line.ask("start", command=command))
        if started.leased:
            self._line.leases.hold(started.run_id)
        return started

    async def join(self, started: RunStarted) -> None:
        if self._line.welcome.role == "agent":
            self._line.leases.hold(started.run_id)
            await self._line.send("renew", {"runs": [started.run_id]}, patience=0)

    async def finish(self, run_id: str, status: RunEnding, message: str | None = None) -> None:
        self._line.leases.release(run_id)
        await self._line.tell("finish", run_id=run_id, status=status, **_storable(message=message and message[:65536]))

    def seems_cancelled(self, run_id: str) -> bool:
        return self._line.watcher.seen(("run", run_id))

    async def cancel(self, run_id: str, by: object, reason: str | None) -> None:
        await self._line.ask("cancel", run_id=run_id, reason=reason)

    async def claim(self, source_key: str, subject_id: str) -> None:
        await self._line.ask("claim", source_key=source_key, subject_id=subject_id)

    async def cause(self, command: RecordCause) -> Event:
        self._line.leases.hold(command.run_id)
        answer = await self._line.ask("cause", command=command._replace(cause_id=command.cause_id or clock.new_id()))
        return wire.events_of([answer])[0]

    async def goal(self, run_id: str, prompt: str) -> str:
        return str(await self._line.ask("goal", run_id=run_id, prompt=prompt))

    async def move_step(self, run_id: str, step_id: str, status: StepStatus) -> None:
        await self._line.ask("move_step", run_id=run_id, step_id=step_id, status=status)

    async def judge(self, run_id: str, goal: str | None, achieved: bool, note: str | None, score: float | None) -> None:
        await self._line.ask("judge", run_id=run_id, goal=goal, achieved=achieved, note=note, score=finite_score(score))

    async def check(self, run_id: str, name: str, status: CheckStatus, detail: object, causes: tuple[str, ...]) -> str:
        self._line.leases.hold(run_id)
        told = _storable(detail=detail)
        return str(await self._line.ask("check", run_id=run_id, name=name, status=status, causes=causes, **told))

    async def report(self, run_id: str, report: Report) -> None:
        await self._line.ask("report", run_id=run_id, report=report)

    async def evaluate(
        self, subject_id: str, by: object, score: float | None, note: str | None, blamed: str | None
    ) -> str:
        told = {"score": finite_score(score), "note": note, "blamed": blamed}
        return str(await self._line.ask("evaluate", subject_id=subject_id, **told))


class RemoteCustody:
    def __init__(self, line: Line) -> None:
        self._line = line

    async def hold(self, run_id: str, held: bool, by: object, reason: str | None) -> None:
        await self._line.ask("hold", run_id=run_id, held=held, reason=reason)

    async def add_subjects(self, run_id: str, people: list[str], by: object) -> int:
        return int(await self._line.ask("add_subjects", run_id=run_id, subjects=people))

    async def retain(self, minimum: Change, maximum: Change, by: object, reason: str | None) -> None:
        await self._line.ask("retain", minimum=minimum, maximum=maximum, reason=reason)

    async def erase(self, request: Request, by: object, reason: str, dry_run: bool) -> "Erasure":
        from ledger._proof.erasure import Erasure

        told = wire.plain({**request._asdict(), "reason": reason, "dry_run": dry_run})
        try:
            # A second copy would report that it found nothing, and a late one would erase what has come since.
            sent = await self._line.send("erase", told, resend=dry_run, answer_seconds=_LONG_WORK_SECONDS)
        except UnreachableError as trouble:
            if dry_run:
                raise
            raise UnreachableError(f"{trouble}; the erasure may not have been done, so ask for it again") from None
        return wire.read(Erasure, sent["value"])


class RemoteConversing:
    def __init__(self, line: Line, keeps_messages: bool) -> None:
        self._line, self.keeps_messages = line, keeps_messages

    async def record(self, command: Converse) -> None:
        command = command if self.keeps_messages else command._replace(messages=())
        if command.messages or command.usage or command.details:
            await self._line.ask("converse", command=command)


class RemoteTokens:
    def __init__(self, line: Line) -> None:
        self._line = line

    async def listed(self) -> tuple[Token, ...]:
        return tuple(wire.read(Token, token) for token in await self._line.ask("tokens"))

    async def issue(self, name: str, role: Role, digest: str, expires_at: str | None, by: object) -> None:
        await self._line.ask("issue_token", name=name, role=role, digest=digest, expires_at=expires_at)

    async def revoke(self, name: str, by: object) -> None:
        await self._line.ask("revoke_token", name=name)


AnyGate: TypeAlias = Gate | RemoteGate
AnyRuns: TypeAlias = Runs | RemoteRuns
