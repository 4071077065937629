"""The gate: `begin` lets a call start, `settle` records how it ended, and `withdraw` ends one that only waited.

It asks the policy, loads what the domain needs, and stores what the domain decides. It holds no rule of its own.
"""

from collections.abc import Iterable
from functools import partial
from typing import Literal, TypeVar

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain import action as actions
from ledger._domain import admission
from ledger._domain.action import Action, ActionStarted
from ledger._domain.admission import Attempt, Key, Standing
from ledger._domain.claims import KeyClaimed, counter_id, source_claim
from ledger._domain.event import Decided
from ledger._domain.invocation import ToolEscalated
from ledger._domain.result import CANCELLED, Failure, Result
from ledger._domain.run import Reach, closure, reach_of
from ledger._domain.text import label
from ledger._errors import ConfigurationError, OutcomeNotRecorded, OvertakenError
from ledger._gate.commands import Admission, Begin, Preview, Settle, Settled, Started, Unclear, Withdraw
from ledger._gate.journal import Journal, Listener, Observer
from ledger._gate.records import Records
from ledger._gate.runs import Runs, Scope
from ledger._policy.authority import Authority
from ledger._policy.protocol import Decision, PolicyRequest
from ledger._runtime import processes
from ledger._runtime.callers import caller
from ledger._store import Store

T = TypeVar("T")

_DECISIONS = {"begin": admission.begin, "retry": admission.retry, "resume": admission.resume}


class Gate:
    def __init__(
        self, store: Store, authority: Authority, redactor: Redactor, observers: Iterable[Observer | Listener] = ()
    ) -> None:
        self.store, self.redactor, self._authority = store, redactor, authority
        self.journal, self.records = Journal(store, observers), Records(store, redactor)
        self.runs = Runs(store, self.journal, self.records, redactor, authority)
        self._running: dict[str, Action] = {}
        """The actions whose bodies run in this process, so that settling them needs no read."""

    async def begin(self, command: Begin) -> Admission:
        """Authorize an attempt and commit its start. Unless this answers `Started`, the tool must not run."""
        call, origin, secrets = command.call, command.origin, set[str]()
        scope = await self.runs.scope(command.run_id)
        started = self.records.started(command, scope.started, secrets)
        obstacle = command.refusal and self.records.failure(command.refusal, secrets)
        if not obstacle and command.step != "retry" and (command.causes or command.depends_on):
            obstacle = await self.unmet(command.causes, command.depends_on)
        ruling = marks = None
        timeout_ms = call.tool.timeout_ms if call and call.tool else 0
        if call and not obstacle:
            binding = bool(started.key_id) or command.step == "resume"
            if binding and (marks := self.records.marks(call)) is None:
                return Unclear()
            decision = self._decide(command, scope)
            if decision.verdict == "ask" and not binding and (marks := self.records.marks(call)) is None:
                return Unclear()
            ruling = self.records.ruling(decision, self._authority.digest, secrets)
            if decision.timeout_ms and not origin.observe_only:
                timeout_ms = min(timeout_ms, decision.timeout_ms)
        reach = reach_of(origin.compensates, command.outlives_run)
        capped = bool(ruling and ruling.max_calls)
        unready = command.unready and Failure("not_actionable", command.unready, "actionability")
        invocation_id, ours = clock.new_id(), call is not None and not origin.observed
        claimed: list[str] = []

        def decide(state: tuple[Action, Standing]) -> Decided[tuple[Admission, Action]]:
            action, standing = state
            attempt = Attempt(
                invocation_id,
                ruling,
                # We hold no deadline over a tool that someone else runs.
                processes.identity() if ours else None,
                clock.after(timeout_ms) if ours else None,
                obstacle,
                self.records.failure(unready, secrets) if unready else None,
                marks,
                started.said("cwd"),
                bool(started.idempotent),
                bool(call and call.tool and call.tool.reconcilable),
            )
            now = clock.now()
            events, reply, absent = _DECISIONS[command.step](action, now, attempt, standing)
            if events and origin.source_key and origin.claim:
                events = [*events, source_claim(origin.source_key, origin.claim, action.id, now)]
            if reply is not None:
                return Decided(events, (reply, action), absent)
            action = actions.after(action, events)
            latest = action.attempts[-1].id if call else None
            if ours and latest:
                # Before the commit, however slow that is, so that no twin in this process takes the attempt for dead.
                processes.at_work.add(latest)
                claimed.append(latest)
            begun = Started(action.id, latest, len(action.attempts), attempt.deadline, timeout_ms, frozenset(secrets))
            return Decided(events, (begun, action), absent)

        # A new call with no key and no cap rests only on its run being open, which its commit checks.
        simple = command.step == "begin" and not (started.key_id or capped)
        assumed = (Action(started), Standing(None, scope.closing[reach])) if simple else None
        load = partial(self._load, command, started, scope, reach, capped)
        admitted: Admission | None = None
        try:
            admitted, action = await self.journal.transact(load, decide, assumed)
        finally:
            if type(admitted) is not Started:
                processes.at_work.difference_update(claimed)
        if type(admitted) is Started and not origin.observed:
            self._running[action.id] = action
        return admitted

    def _decide(self, command: Begin, scope: Scope) -> Decision:
        call = command.call
        assert call and call.tool and call.validated
        request = PolicyRequest(
            agent=scope.started.agent,
            tool_id=call.tool_id,
            input=call.validated.value(),
            action_class=call.tool.action_class,
            surface=call.tool.surface,
            server=call.tool.server,
            targets=call.targets,
            ancestors=scope.ancestors,
            run_id=command.run_id,
            cwd=command.origin.cwd,
        )
        return self._authority.decide(request)

    def _load(
        self, command: Begin, started: ActionStarted, scope: Scope, reach: Reach, capped: bool
    ) -> tuple[Action, Standing]:
        store, origin, now = self.store, command.origin, clock.now()
        if origin.source_key and origin.claim and store.version(origin.source_key) >= origin.claim:
            raise OvertakenError("another writer recorded this call first")
        if command.step != "begin":
            action = store.action(command.action_id)
        elif store.version(command.action_id):
            raise ConfigurationError(
                f"action {command.action_id} is already recorded; an intent can be performed only once"
            )
        else:
            action = Action(started)
        key = self._key(action.started.key_id, now) if action.started.key_id else Key()
        counted = store.version(counter_id(action.run_id)) if capped else 0
        closed = closure(store.lineage(action.run_id), reach)
        return action, Standing(closed, scope.closing[reach], key, counted, _alive(now, action, key.holder))

    def _key(self, key_id: str, now: str) -> Key:
        claims = [event for event in self.store.stream(key_id) if isinstance(event, KeyClaimed)]
        version = claims[-1].originator_version if claims else 0
        for claim in reversed(claims):
            if admission.holds_key(holder := self.store.action(claim.action_id), now):
                return Key(version, claim, holder)
        return Key(version)

    async def unmet(self, causes: Iterable[str], depends_on: Iterable[str]) -> Failure | None:
        """Why an action with these causes and dependencies is not actionable, if it is not."""

        def load() -> Failure | None:
            latest = self.store.latest
            needs = {
                needed: self.store.action(needed) if isinstance(found := latest(needed), actions.ActionEvent) else found
                for needed in depends_on
            }
            return admission.unmet({cause: latest(cause) for cause in causes}, needs, clock.now())

        return await caller().blocking(load)

    async def preview(self, command: Begin) -> Preview:
        """Nothing is recorded, and nothing is granted."""
        scope, call = await self.runs.scope(command.run_id), command.call
        action = Action(self.records.started(command, scope.started, set()))
        if command.refusal or call is None:
            return Preview(None, action, None, None)
        return Preview(self._decide(command, scope).verdict, action, self.records.marks(call), self._authority.digest)

    async def settle(self, command: Settle) -> Settled:
        """The second commit. If a body that ran here cannot be recorded, this raises `OutcomeNotRecorded`."""
        outcome, secrets, known = command.outcome, set(command.secrets), self._running.pop(command.action_id, None)
        content = self.records.output(command.output, secrets)
        if outcome.failure:
            outcome = outcome._replace(failure=(failure := self.records.failure(outcome.failure, secrets)))
            content["message"] = failure.message

        def result_of(action: Action) -> Result:
            effects = [outcome.effect if a.id == command.invocation_id else a.effect for a in action.attempts]
            return action.result(
                outcome.status, outcome.failure, actions.effect_of(action.started.action_class, effects)
            )

        def decide(action: Action) -> Decided[Settled]:
            now = clock.now()
            if command.late and command.invocation_id:
                events = actions.settle_late(action, command.invocation_id, now, outcome, content)
            else:
                events = actions.settle(action, command.invocation_id, now, outcome, content, command.retry)
            is_open = command.retry and not actions.after(action, events).ended
            if events and command.reports:
                events[1:1] = (self.records.report(told, action.run_id, action.id, secrets) for told in command.reports)
            return Decided(events, Settled(result_of(action), is_open))

        try:
            return await self.journal.transact(partial(self.store.action, command.action_id), decide, known)
        except Exception as error:
            if known is None:
                raise
            raise OutcomeNotRecorded(result_of(known), error) from error

    async def withdraw(self, command: Withdraw) -> Result | None:
        """The call's result, or None if it no longer waits. An approval that was not used is withdrawn with it."""
        by, reason = command.rejected_by, command.reason or "the request was rejected"
        content = None if by is None else self.records.signed(by, message=reason)

        def decide(action: Action) -> Decided[Result | None]:
            now = clock.now()
            if by is not None and action.waiting:
                events = actions.withdraw(action, now, clock.new_id(), "rejected", content)
            elif by is None and action.idle:
                events = actions.refuse(action, now, CANCELLED)
            else:
                return Decided([], None)
            action = actions.after(action, events)
            return Decided(events, action.result(action.status(now), action.failure(now)))

        return await self.journal.transact(partial(self.store.action, command.action_id), decide)

    async def review(self, action_id: str) -> Result | Action:
        """Where a call stands, after ending it if its approval has lapsed. An `Action` is approved, and may be resumed."""

        def load() -> tuple[Action, Standing]:
            action = self.store.action(action_id)
            closed = closure(self.store.lineage(action.run_id), reach_of(action.started.compensates, resuming=True))
            return action, Standing(closed, alive=_alive(clock.now(), action))

        def decide(state: tuple[Action, Standing]) -> Decided[Result | Action]:
            events, result, _ = admission.review(state[0], clock.now(), clock.new_id(), state[1])
            return Decided(events, result or state[0])

        return await self.journal.transact(load, decide)

    async def is_unanswered(self, invocation_id: str) -> bool:
        """A look that is cheap enough to take ten times a second."""
        asked = await caller().blocking(partial(self.store.latest, invocation_id))
        return isinstance(asked, ToolEscalated) and (asked.expires_at is None or clock.now() < asked.expires_at)

    async def approve(self, action_id: str, by: str, reason: str | None) -> None:
        content = self.records.signed(by, message=reason)

        def load() -> tuple[Action, list[str]]:
            action = self.store.action(action_id)
            return action, [run.started.agent for run in self.store.lineage(action.run_id)]

        def decide(state: tuple[Action, list[str]]) -> Decided[None]:
            return Decided(actions.approve(state[0], clock.now(), label(by.strip()), state[1], content), None)

        await self.journal.transact(load, decide)

    async def reject(self, action_id: str, by: str, reason: str | None) -> None:
        content = self.records.signed(by, message=reason or "the request was rejected")
        await self.runs.amend(action_id, lambda action: actions.reject(action, clock.now(), clock.new_id(), content))

    async def resolve(self, action_id: str, effect: Literal["applied", "none"], by: str, evidence: object) -> None:
        if effect not in ("applied", "none"):
            raise ConfigurationError(f"effect must be 'applied' or 'none', not {effect!r}")
        content = self.records.signed(by, evidence=evidence)
        await self.runs.amend(action_id, lambda action: actions.resolve(action, clock.now(), effect, content))


def _alive(now: str, *calls: Action | None) -> frozenset[str]:
    attempts = (attempt for call in calls if call for attempt in call.attempts)
    return frozenset(attempt.id for attempt in attempts if processes.may_be_alive(attempt, now))
