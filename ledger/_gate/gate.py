"""The gate: `begin` lets a call start, `settle` records how it ended, and `withdraw` ends one that only waited.

It asks the policy, loads what the domain needs, and stores what the domain decides. It holds no rule of its own.
"""

from __future__ import annotations  # Or those of each call's inner functions would be evaluated on each call.

from collections.abc import Iterable
from functools import partial
from typing import Literal

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain import action as actions
from ledger._domain import admission
from ledger._domain.action import Action
from ledger._domain.admission import Attempt, Standing
from ledger._domain.claims import source_claim
from ledger._domain.event import Decided, Event
from ledger._domain.invocation import ToolEscalated
from ledger._domain.limits import corrected
from ledger._domain.result import CANCELLED, Failure, Result
from ledger._domain.run import Reach, reach_of
from ledger._domain.text import label
from ledger._errors import ConfigurationError, OutcomeNotRecorded, OvertakenError
from ledger._gate.commands import Admission, Begin, Meaning, Preview, Settle, Settled, Started, Unclear, Withdraw
from ledger._gate.journal import Journal, Listener, Observer
from ledger._gate.loading import needs_reading, standing_of
from ledger._gate.records import Records
from ledger._gate.runs import Runs, Scope
from ledger._policy.authority import Authority
from ledger._policy.protocol import Decision, PolicyRequest
from ledger._runtime import processes
from ledger._runtime.callers import caller
from ledger._store import Store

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
        scope = self.runs.scopes.get(command.run_id) or await self.runs.scope(command.run_id)
        obstacle, call = command.refusal, command.call
        if (command.causes or command.depends_on) and not obstacle and command.step != "retry":
            obstacle = await self.unmet(command.causes, command.depends_on)
        secrets: set[str] = set()
        new, attempt = await caller().handle(call and call.given.json, self._ask, command, scope, obstacle, secrets)
        if attempt is None:
            return Unclear()
        origin, decision, at_work = command.origin, _DECISIONS[command.step], []

        def decide(state: tuple[Action, Standing]) -> admission.Admission:
            now = clock.now()
            decided = decision(state[0], now, attempt, state[1])
            if attempt.runner and type(decided.reply) is Action:
                # Before the commit, however slow that is, so that no twin in this process takes the attempt for dead.
                at_work.append(decided.reply.attempts[-1].id)
                processes.at_work.update(at_work)
            if origin.claim and origin.source_key and decided.events:
                claim = source_claim(origin.source_key, origin.claim, command.action_id, now)
                return decided._replace(events=[*decided.events, claim])
            return decided

        reach = reach_of(origin.compensates, command.outlives_run)
        assumed = None if command.step != "begin" or needs_reading(new, attempt) else (new, scope.open[reach])
        answer = None
        try:
            answer = await self.journal.transact(partial(self._load, command, new, attempt, reach), decide, assumed)
        finally:
            if type(answer) is not Action:
                processes.at_work.difference_update(at_work)
        if not isinstance(answer, Action):
            return answer
        if not origin.observed:
            self._running[command.action_id] = answer
        begun = answer.attempts[-1].started if answer.attempts else None
        invocation_id, deadline = (begun.originator_id, begun.deadline) if begun else (None, None)
        return Started(
            command.action_id, invocation_id, len(answer.attempts), deadline, attempt.timeout_ms, (*secrets,)
        )

    def _ask(
        self, command: Begin, scope: Scope, obstacle: Failure | None, secrets: set[str]
    ) -> tuple[Action, Attempt | None]:
        """The action as it would start, and its attempt with the policy's word. None if its meaning is unclear."""
        call, origin, records, marks = command.call, command.origin, self.records, None
        started = records.started(command, scope.started, secrets)
        if obstacle or not (call and call.tool):
            return Action(started), Attempt(
                clock.new_id(), None, obstacle=obstacle and records.failure(obstacle, secrets)
            )
        binding = started.key_id or command.step == "resume"
        if binding and not (marks := records.marks(call)):
            return Action(started), None
        decision = self._decide(command, scope)
        demands = records.demands(decision, secrets) if decision._demands else ()
        # An adapter's own key knows a call only by the model's id for it, which a repeat does not share.
        watched = decision.ask_on_repeat and call.idempotency_key == origin.key and not call.tool.repeatable
        may_ask = decision.verdict == "ask" or watched or (demands and any(one.verdict == "ask" for one in demands))
        if may_ask and not (marks := marks or records.marks(call)):
            return Action(started), None
        timeout_ms = call.tool.timeout_ms
        if decision.timeout_ms and not origin.observe_only:
            timeout_ms = min(timeout_ms, decision.timeout_ms)
        unready = command.unready and records.message(command.unready, secrets)
        return Action(started), Attempt(
            clock.new_id(),
            records.ruling(decision, self._authority.digest, secrets),
            None if origin.observed else processes.identity,
            timeout_ms,
            None,
            Failure("not_actionable", unready, "actionability") if unready else None,
            marks,
            started.said("cwd") if binding else None,
            call.tool.idempotent,
            call.tool.reconcilable,
            demands,
            self.store.blind("repeat", scope.started.agent, marks.stable) if watched and marks else None,
        )

    def _decide(self, command: Begin, scope: Scope) -> Decision:
        call = command.call
        assert call and call.tool and call.validated
        request = PolicyRequest(
            agent=scope.started.agent,
            tool_id=call.tool_id,
            input=call.validated.value(),
            action_class=command.origin.judged_as or call.tool.action_class,
            surface=call.tool.surface,
            server=call.tool.server,
            targets=call.targets,
            ancestors=scope.ancestors,
            run_id=command.run_id,
            cwd=command.origin.cwd,
        )
        return self._authority.decide(request)

    def _load(self, command: Begin, new: Action, attempt: Attempt, reach: Reach) -> tuple[Action, Standing]:
        store, origin = self.store, command.origin
        if origin.source_key and origin.claim and store.version(origin.source_key) >= origin.claim:
            raise OvertakenError("another writer recorded this call first")
        if command.step == "begin" and store.version(new.id):
            raise ConfigurationError(f"action {new.id} is already recorded; an intent can be performed only once")
        action = new if command.step == "begin" else store.action(new.id)
        return action, standing_of(store, action, reach, attempt)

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
        if call and call.validated and call.meaning is None:
            # Only a hook compares the marks, and its inputs are their own meaning.
            call = call._replace(meaning=Meaning(whole=True, unstable=False))
        new, attempt = self._ask(command._replace(call=call), scope, command.refusal, set())
        if not (call and attempt and attempt.ruling):
            return Preview(None, False, new, None, None)
        verdict = attempt.ruling.verdict
        if verdict != "deny" and (attempt.demands or attempt.repeats_id):
            standing = await caller().blocking(partial(standing_of, self.store, new, "open", attempt))
            verdict = admission.over_history(new, clock.now(), attempt.ruling, standing).verdict
        return Preview(attempt.ruling.verdict, verdict == "ask", new, self.records.marks(call), self._authority.digest)

    async def settle(self, command: Settle) -> Settled:
        """The second commit. If a body that ran here cannot be recorded, this raises `OutcomeNotRecorded`."""
        action_id, invocation_id, outcome, output, known_secrets, reports, retry, late = command
        secrets, known = set(known_secrets), self._running.pop(action_id, None)
        content = await caller().handle(output and output.json, self.records.output, output, secrets)
        if outcome.failure:
            outcome = outcome._replace(failure=(failure := self.records.failure(outcome.failure, secrets)))
            content["message"] = failure.message

        def decide(action: Action) -> Decided[Settled]:
            now = clock.now()
            if late and invocation_id:
                events = actions.settle_late(action, invocation_id, now, outcome, content)
            else:
                events = actions.settle(action, invocation_id, now, outcome, content, retry)
            events = corrected(action, now, events)
            is_open = retry and not actions.after(action, events).ended
            if reports and events:
                events[1:1] = (self.records.report(report, action.run_id, action_id, secrets) for report in reports)
            return Decided(events, Settled(action.result_of(invocation_id, outcome), is_open))

        try:
            return await self.journal.transact(partial(self.store.action, action_id), decide, known)
        except Exception as error:
            if known is None:
                raise
            raise OutcomeNotRecorded(known.result_of(invocation_id, outcome), error) from error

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
        """Where a call stands, after ending it if its approval has lapsed. An `Action` may be resumed."""

        def load() -> tuple[Action, Standing]:
            action = self.store.action(action_id)
            return action, standing_of(self.store, action, reach_of(action.started.compensates, resuming=True))

        return await self.journal.transact(load, lambda at: admission.review(at[0], clock.now(), clock.new_id(), at[1]))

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

        def decide(action: Action) -> list[Event]:
            now = clock.now()
            return corrected(action, now, actions.resolve(action, now, effect, content))

        await self.runs.amend(action_id, decide)
