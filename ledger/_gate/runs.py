"""The commands of a run: its start and end, why it acts, what it finds, and what people decide about it."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple, get_args

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._content.reports import Report
from ledger._domain import action as actions
from ledger._domain import lease
from ledger._domain import run as runs
from ledger._domain.action import Action, ActionStarted, fold_actions
from ledger._domain.actors import By
from ledger._domain.admission import Standing
from ledger._domain.arguments import finite_score, required_text
from ledger._domain.causes import CauseRecorded, EvaluationRecorded, GoalJudged, StepMoved, StepStatus, goal_id
from ledger._domain.claims import SourceClaimed, source_claim
from ledger._domain.event import Decided, Event
from ledger._domain.findings import CheckRecorded, CheckStatus
from ledger._domain.hooked import prompts_source
from ledger._domain.policy_text import PolicyRecorded, policy_id
from ledger._domain.run import Lineage, Reach, Run, RunEnding, RunStarted
from ledger._domain.text import label
from ledger._errors import ConfigurationError, StoreError, UnknownIdError
from ledger._gate.commands import RecordCause, StartRun
from ledger._gate.journal import Journal
from ledger._gate.records import Records
from ledger._policy.authority import Authority
from ledger._runtime import processes
from ledger._runtime.callers import caller
from ledger._runtime.jobs import in_background
from ledger._store import Store

_RUNS_KEPT = 4096
_POLL_SECONDS = 0.2
_LONGEST_PROMPT = 2**22


class Scope(NamedTuple):
    """What a run's calls need of it and never changes, so that they need not read it again."""

    started: RunStarted
    ancestors: tuple[str, ...]
    open: dict[Reach, Standing]
    """What a call may assume, and its commit then checks."""


class _Lookout:
    """Watches for a run's cancellation, for all of its calls that wait."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._look, self._cancelled, self._next_look = cancelled, False, 0.0

    def seen(self) -> bool:
        if time.monotonic() >= self._next_look:
            self._next_look = float("inf")
            in_background(self._poll)
        return self._cancelled

    def _poll(self) -> None:
        with suppress(StoreError):
            self._cancelled = self._cancelled or self._look()
        self._next_look = time.monotonic() + _POLL_SECONDS


class Runs:
    def __init__(
        self, store: Store, journal: Journal, records: Records, redactor: Redactor, authority: Authority, served: bool
    ):
        self._store, self._journal, self._records, self._authority = store, journal, records, authority
        self._content, self._served = redactor.content, served
        self.scopes: dict[str, Scope] = {}
        self._lookout = lru_cache(_RUNS_KEPT)(lambda run_id: _Lookout(lambda: runs.is_cancelled(store.lineage(run_id))))
        self._policy_recorded = False

    async def scope(self, run_id: str) -> Scope:
        if (scope := self.scopes.get(run_id)) is None:
            lineage = await caller().blocking(partial(self._store.lineage, run_id))
            await self._record_policy()
            scope = self._keep(lineage)
        return scope

    def _keep(self, lineage: Lineage) -> Scope:
        if len(self.scopes) >= _RUNS_KEPT:
            self.scopes.clear()
        standings = {reach: Standing(None, runs.closing_events(lineage, reach)) for reach in get_args(Reach)}
        scope = Scope(lineage[0].started, tuple(run.started.agent for run in lineage[1:]), standings)
        return self.scopes.setdefault(lineage[0].id, scope)

    def seems_cancelled(self, run_id: str) -> bool:
        """It never blocks, so that a slow store cannot delay a timeout. The answer may lag by a moment."""
        return self._lookout(run_id).seen()

    async def _record_policy(self) -> None:
        """Before anything cites a policy by its digest, the ledger holds its text."""
        for digest, text in () if self._policy_recorded else self._authority.texts.items():
            stream, content = policy_id(digest), {"text": text}
            await self._once(
                PolicyRecorded(originator_id=stream, timestamp=clock.now(), policy_digest=digest, content=content)
            )
        self._policy_recorded = True

    async def _once(self, event: Event) -> Event:
        """Open a stream, unless a rival has. The answer is the event that then stands there."""
        load = partial(self._store.latest, event.originator_id)
        return await self._journal.transact(load, lambda known: Decided([] if known else [event], known or event))

    async def start(self, command: StartRun) -> RunStarted:
        if command.task is not None and not isinstance(command.task, str):
            raise ConfigurationError(f"a run's task must be text, not {command.task!r}")
        store, key, run_id = self._store, command.source_key, command.run_id or clock.new_id()
        agent = label(required_text(command.agent, "a run's agent"))
        people = list(dict.fromkeys(required_text(subject, "a subject") for subject in command.subjects))
        content = self._content(task=command.task, scope=command.scope, subjects=people or None)
        parent_run_id, parent_action_id = await caller().blocking(partial(self._parentage, command.parent))
        await self._record_policy()

        def load() -> tuple[Run | None, int]:
            if key and isinstance(claim := store.latest(key), SourceClaimed):
                run = store.run(claim.subject_id)
                return None if run.finished else run, claim.originator_version
            return store.run(run_id) if command.run_id and store.version(run_id) else None, 0

        def decide(state: tuple[Run | None, int]) -> Decided[RunStarted]:
            (standing, claims), now = state, clock.now()
            if standing:
                return Decided([], standing.started)
            started = RunStarted(
                originator_id=run_id,
                timestamp=now,
                run_id=run_id,
                agent=agent,
                agent_version=None if command.agent_version is None else label(str(command.agent_version)),
                task_key=None if command.task_key is None else label(str(command.task_key)),
                parent_run_id=parent_run_id,
                parent_action_id=parent_action_id,
                provenance=command.provenance,
                tools=command.tools or None,
                policy_digest=self._authority.digest,
                subject_keys=tuple(store.blind("subject", subject) for subject in people) or None,
                source_key=key,
                authenticated=self._served or None,
                runner=command.runner,
                leased=command.leased or None,
                runner_place=processes.place() if command.leased and not self._served else None,
                trace_id=command.span[0],
                span_id=command.span[1],
                content=content,
            )
            events: list[Event] = [started]
            if key:
                events.append(source_claim(key, claims + 1, run_id, now))
            if command.prompt and command.prompt.strip():
                goal = RecordCause(run_id, "goal", command.prompt, cause_id=goal_id(run_id, 1), prompted=True)
                events.append(self._cause(goal))
            return Decided(events, started)

        started = await self._journal.transact(load, decide)
        if started.parent_run_id is None:
            self._keep([Run(started)])
        return started

    async def join(self, started: RunStarted) -> None:
        """Say, once, that this process holds the run too. Its readers would otherwise take it for dead."""
        if started.runner_place is None or started.runner == processes.identity:
            return
        store, run_id, runner = self._store, started.run_id, processes.identity

        def decide(state: tuple[Run, list[Event]]) -> Decided[None]:
            run, earlier = state
            if run.finished or any(isinstance(one, lease.LeaseTaken) and one.runner == runner for one in earlier):
                return Decided([], None)
            last = earlier[-1] if earlier else None
            return Decided([lease.take(run_id, last, clock.now(), runner, processes.place())], None)

        await self._journal.transact(lambda: (store.run(run_id), store.stream(lease.lease_id(run_id))), decide)

    def _parentage(self, parent: str | None) -> tuple[str | None, str | None]:
        match self._store.stream(parent)[:1] if parent else None:
            case None:
                return None, None
            case [RunStarted() as run]:
                return run.run_id, None
            case [ActionStarted() as action]:
                return action.run_id, action.originator_id
        raise UnknownIdError(f"the parent {parent} is neither a run nor an action of this ledger")

    async def finish(self, run_id: str, status: RunEnding, message: str | None = None) -> None:
        if status not in get_args(RunEnding):
            raise ConfigurationError(f"a run ends as one of {', '.join(get_args(RunEnding))}, not {status!r}")
        content = self._content(message=message and message[:65536])
        load = partial(self._store.lineage, run_id)
        await self._journal.transact(load, lambda line: Decided(runs.finish(line, clock.now(), status, content), None))
        self.scopes.pop(run_id, None)

    async def cancel(self, run_id: str, by: By | None, reason: str | None) -> None:
        store, content = self._store, self._records.noted(by, reason=reason)
        load = partial(store.run, run_id)
        await self._journal.transact(load, lambda run: Decided(runs.cancel(run, clock.now(), content), None))

        def waiting() -> list[str]:
            events = (event for member in store.family(run_id) for event in store.run_events(member, content=False))
            return [action.id for action in fold_actions(events).values() if action.waiting]

        for action_id in await caller().blocking(waiting):
            await self.amend(action_id, lambda action: actions.cancel(action, clock.now(), runs.RUN_CANCELLED))

    async def amend(self, action_id: str, decide: Callable[[Action], list[Event]]) -> None:
        """For a decision that an action makes alone."""
        await self._journal.transact(
            partial(self._store.action, action_id), lambda action: Decided(decide(action), None)
        )

    async def claim(self, source_key: str, subject_id: str) -> None:
        """Note, once, that something outside has been seen."""
        await self._once(source_claim(source_key, 1, subject_id, clock.now()))

    async def cause(self, command: RecordCause) -> Event:
        event = self._cause(command)
        await self._require(command.causes)
        if command.cause_id:
            return await self._once(event)
        await self._journal.record(event)
        return event

    async def goal(self, run_id: str, prompt: str) -> str:
        """The goal that this prompt sets. A run may see many, which are numbered as they come."""
        stored = self._content(summary=prompt)
        for number in count(1):
            known = await self.cause(
                RecordCause(run_id, "goal", prompt, cause_id=goal_id(run_id, number), prompted=True)
            )
            if known.erased or known.content == stored:
                break
        return known.originator_id

    async def prompt(self, run_id: str, text: str, turn: str | None) -> int | None:
        """Record a prompt as the run's next goal, and give its number. None if it is the last one, delivered again."""
        store, source = self._store, prompts_source(run_id)
        content = self._content(summary=text[:_LONGEST_PROMPT], turn=turn)

        def load() -> tuple[int, bool]:
            if not isinstance(claim := store.latest(source), SourceClaimed):
                return 0, False
            last = store.stream(claim.subject_id)[0]
            # With no id for the turn, only a call in between tells a second prompt from a second delivery.
            again = last.content == content and (turn or not store.filed(run_id, after=last.position or 0))
            return claim.originator_version, bool(again)

        def decide(state: tuple[int, bool]) -> Decided[int | None]:
            number, again, now = state[0] + 1, state[1], clock.now()
            if again:
                return Decided([], None)
            goal = CauseRecorded(
                originator_id=goal_id(run_id, number),
                timestamp=now,
                run_id=run_id,
                kind="goal",
                prompted=True,
                content=content,
            )
            return Decided([goal, source_claim(source, number, goal.originator_id, now)], number)

        return await self._journal.transact(load, decide)

    def _cause(self, command: RecordCause) -> CauseRecorded:
        return CauseRecorded(
            originator_id=command.cause_id or clock.new_id(),
            timestamp=clock.now(),
            run_id=command.run_id,
            kind=command.kind,
            causes=command.causes or None,
            status=command.status,
            prompted=command.prompted or None,
            content=self._content(summary=required_text(command.summary, f"a {command.kind}'s summary")),
        )

    async def _require(self, causes: Iterable[str]) -> None:
        for cause_id in causes:
            if not await caller().blocking(partial(self._store.version, cause_id)):
                raise ConfigurationError(f"the cause {cause_id} is not in this ledger")

    async def move_step(self, run_id: str, step_id: str, status: StepStatus) -> None:
        def decide(version: int) -> Decided[None]:
            moved = StepMoved(
                originator_id=step_id,
                originator_version=version + 1,
                timestamp=clock.now(),
                run_id=run_id,
                status=status,
            )
            return Decided([moved], None)

        await self._journal.transact(partial(self._store.version, step_id), decide)

    async def judge(self, run_id: str, goal: str | None, achieved: bool, note: str | None, score: float | None) -> None:
        """With no goal, it is the run's task as a whole."""
        judged = GoalJudged(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=run_id,
            goal_id=goal,
            achieved=achieved,
            score=finite_score(score),
            content=self._content(note=note),
        )
        await self._journal.record(judged)

    async def check(self, run_id: str, name: str, status: CheckStatus, detail: object, causes: tuple[str, ...]) -> str:
        if status not in get_args(CheckStatus):
            raise ConfigurationError(f"a check's status must be 'passed', 'failed' or 'skipped', not {status!r}")
        await self._require(causes)
        checked = CheckRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=run_id,
            status=status,
            causes=causes or None,
            content=self._content(name=required_text(name, "a check's name"), detail=detail),
        )
        await self._journal.record(checked)
        return checked.originator_id

    async def report(self, run_id: str, report: Report) -> None:
        await self._journal.record(self._records.report(report, run_id, None))

    async def evaluate(
        self, subject_id: str, by: By | None, score: float | None, note: str | None, blamed: str | None
    ) -> str:
        def first(stream: str | None) -> Event | None:
            return next(iter(self._store.stream(stream)), None) if stream else None

        subject, cause = await caller().blocking(lambda: (first(subject_id), first(blamed)))
        if not isinstance(subject, RunStarted | ActionStarted):
            raise UnknownIdError(f"there is no run or action with the id {subject_id!r}")
        if blamed and not (isinstance(cause, CauseRecorded) and cause.kind != "goal"):
            raise ConfigurationError("attributed_to must be a reasoning, decision, behavior or plan step")
        if not blamed and score is None and note is None:
            raise ConfigurationError("an evaluation needs a score, a note or attributed_to")
        said = self._records.signed(by, note=note) or {}
        evaluation = EvaluationRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=subject.run_id,
            action_id=subject_id if isinstance(subject, ActionStarted) else None,
            score=finite_score(score),
            attributed_to=blamed,
            content={"evaluator" if key == "by" else key: value for key, value in said.items()},
        )
        await self._journal.record(evaluation)
        return evaluation.originator_id
