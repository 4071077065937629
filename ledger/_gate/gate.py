"""The gate: `begin` lets a call start, `settle` records how it ended, and `withdraw` ends one that only waited.

It asks the policy, loads what the domain needs, and stores what the domain decides. It holds no rule of its own.
"""

from __future__ import annotations  # Or those of each call's inner functions would be evaluated on each call.

from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain import action as actions
from ledger._domain import admission, approvals
from ledger._domain.action import Action
from ledger._domain.actors import By
from ledger._domain.admission import Attempt, Deferred, Doubtful, Standing
from ledger._domain.approvals import Extent
from ledger._domain.claims import abandonment_id
from ledger._domain.deciders import named
from ledger._domain.erasure import ErasureRecorded
from ledger._domain.event import Decided, Event
from ledger._domain.invocation import ToolEscalated
from ledger._domain.limits import corrected
from ledger._domain.result import CANCELLED, Failure, Result
from ledger._domain.run import Lineage
from ledger._domain.times import moment
from ledger._errors import ConfigurationError, OutcomeNotRecorded, OvertakenError
from ledger._gate.commands import (
    Begin,
    Begun,
    Erasures,
    Lapsed,
    Meaning,
    Measure,
    Preview,
    RecordCause,
    Settle,
    Settled,
    Started,
    Unclear,
    Withdraw,
)
from ledger._gate.conversing import Conversing
from ledger._gate.examining import Examiner, key_in, needs_reading, standing_of, unmet
from ledger._gate.inferring import checks_of
from ledger._gate.journal import Journal
from ledger._gate.records import Records
from ledger._gate.runs import Runs, Scope
from ledger._gate.tokens import Tokens
from ledger._policy.authority import Authority
from ledger._runtime import processes
from ledger._runtime.callers import caller
from ledger._store import Store

if TYPE_CHECKING:
    from ledger._gate.custody import Custody

_MOST_KEPT = 2000
_DECISIONS = {"begin": admission.begin, "retry": admission.retry, "resume": admission.resume}


class Gate:
    is_far = False

    def __init__(
        self,
        store: Store,
        authority: Authority,
        redactor: Redactor,
        journal: Journal,
        served: bool = False,
        *,
        messages: bool = True,
    ) -> None:
        """A gate that is `served` decides for other processes, perhaps on other machines."""
        self.store, self.redactor, self._authority, self._served = store, redactor, authority, served
        self.journal, self.records = journal, Records(store, redactor)
        self.runs = Runs(store, journal, self.records, redactor, authority, served)
        self.conversing = Conversing(store, journal, redactor, messages)
        self.tokens = Tokens(store, journal, self.records)
        self._examiner = Examiner(store, self.records, authority, served)
        self._running: dict[str, Action] = {}
        """The actions that began here and have not ended, so that settling them needs no read."""

    @cached_property
    def custody(self) -> Custody:
        from ledger._gate.custody import Custody  # A hook should not pay for importing it.

        return Custody(self.store, self.journal, self.records, self.redactor)

    @property
    def name(self) -> str:
        """By which this machine's kept files tell one ledger's calls from another's."""
        return self.store.ledger_id

    async def begin(self, command: Begin) -> Begun:
        """Authorize an attempt and commit its start. Unless this answers `Started`, the tool must not run."""
        scope = self.runs.scopes.get(command.run_id) or await self.runs.scope(command.run_id)
        if (command.causes or command.depends_on) and not command.refusal and command.step != "retry":
            command = command._replace(refusal=await self.unmet(command))
        # A policy is the user's code, so it is asked on the caller's thread, however large the input.
        decision, secrets = self._examiner.ask(command, scope), set[str]()
        given = command.call and command.call.given.json
        new, attempt = await caller().handle(given, self._examiner.examine, command, scope, decision, secrets)
        if attempt is None:
            return Unclear(self._examiner.ticket_for(decision))
        answer = await self._admit(command, scope, new, attempt)
        if not isinstance(answer, Action):
            return answer
        if not command.origin.observed:
            if self._served and len(self._running) >= _MOST_KEPT:  # Their clients died, or told another server.
                self._running.clear()
            self._running[command.action_id] = answer
        begun = answer.attempts[-1].started if answer.attempts else None
        invocation_id, deadline = (begun.originator_id, begun.deadline) if begun else (None, None)
        return Started(answer.id, invocation_id, len(answer.attempts), deadline, attempt.timeout_ms, (*secrets,))

    async def _admit(self, command: Begin, scope: Scope, new: Action, attempt: Attempt) -> admission.Answer:
        store, reach, fresh, at_work = self.store, command.reach, command.step == "begin", []

        def load() -> tuple[Action, Standing]:
            if attempt.source_claim and store.version(attempt.source_claim[0]) >= attempt.source_claim[1]:
                raise OvertakenError("another writer recorded this call first")
            if fresh and store.version(new.id):
                raise ConfigurationError(f"action {new.id} is already recorded; an intent can be performed only once")
            action = new if fresh else store.action(new.id)
            return action, standing_of(store, action, reach, attempt)

        def decide(state: tuple[Action, Standing]) -> admission.Admission:
            decided = _DECISIONS[command.step](state[0], clock.now(), attempt, state[1])
            if attempt.runner and type(decided.reply) is Action and not self._served:
                # Before the commit, however slow that is, so that no twin in this process takes the attempt for dead.
                at_work.append(decided.reply.attempts[-1].id)
                processes.at_work.update(at_work)
            if command.request_id:
                return decided._replace(absent=(*decided.absent, (abandonment_id(new.id, command.request_id), 1)))
            return decided

        assumed, answer = (new, scope.open[reach]) if fresh and not needs_reading(new, attempt) else None, None
        try:
            answer = await self.journal.transact(load, decide, assumed)
            return answer
        finally:
            if type(answer) is not Action:
                processes.at_work.difference_update(at_work)

    async def recall(self, command: Begin) -> Started | Lapsed | Result | Deferred | None:
        """The answer that a client did not get, to a request that has already begun its call. None if it has not."""
        action, now = await caller().blocking(partial(self.store.action, command.action_id)), clock.now()
        attempt, secrets = action.begun_by(command.request_id), set[str]()
        if attempt and attempt.started and not attempt.over:
            deadline, timeout_ms = (
                attempt.started.deadline,
                command.call and command.call.tool and command.call.tool.timeout_ms,
            )
            left = round((moment(deadline) - moment(now)).total_seconds() * 1000) if deadline else timeout_ms or 0
            if left <= 0 or attempt.resolved:  # By now a person may take it for dead.
                return Lapsed(action.id)  # This may be a stray copy of a request whose tool did run.
            if command.call:
                self.records.input(command.call, secrets)
            return Started(action.id, attempt.id, len(action.attempts), deadline, left, (*secrets,))
        if command.step != "begin":
            return None
        if not (action.attempts or action.ended):
            return Started(action.id, None, 0, None, 0, ())
        if action.replay_of:
            return (await caller().blocking(partial(self.store.action, action.replay_of))).recorded_result(now)
        if action.ran and action.failure(now) != actions.UNHEARD:
            return action.recorded_result(now)
        if (failure := action.failure(now)) and failure.code == "in_progress" and action.started.key_id:
            twin = (await caller().blocking(partial(key_in, self.store, action.started.key_id, now))).holder
            if twin and twin.id in failure.message and twin.status(now) == "pending":  # The key may have passed on.
                return Deferred(twin.id)
        return admission.turned_away(action, now, failure)

    async def abandon(self, action_id: str, request_id: str | None) -> Result:
        """The client never heard that this request began its call, so the tool did not run."""

        def decide(action: Action) -> Decided[Result]:
            now = clock.now()
            events = corrected(action, now, actions.abandon(action, now, request_id))
            action = actions.after(action, events)
            return Decided(events, action.result(action.status(now), action.failure(now)))

        self._running.pop(action_id, None)
        return await self.journal.transact(partial(self.store.action, action_id), decide)

    async def settle(self, command: Settle) -> Settled:
        """The second commit. If a body that ran here cannot be recorded, this raises `OutcomeNotRecorded`."""
        action_id, invocation_id, outcome, output, known_secrets, reports, retry, late, cleaned = command
        secrets, known = set(known_secrets), self._running.pop(action_id, None)
        if self._served and known and (late or (known.latest and known.latest.id != invocation_id)):
            known = None  # The call has gone on through another server.
        content = await caller().handle(output and output.json, self.records.output, output, secrets)
        if cleaned:
            content |= cleaned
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
            if action.started.inferred and events:
                events += checks_of(action.started, outcome, content)
            return Decided(events, Settled(action.result_of(invocation_id, outcome), is_open))

        try:
            return await self.journal.transact(partial(self.store.action, action_id), decide, known)
        except Exception as error:
            if known is None or self._served:
                raise
            raise OutcomeNotRecorded(known.result_of(invocation_id, outcome), error) from error

    async def measured(self, command: Measure) -> None:
        """It may come before the attempt is settled, or after, or in its place."""
        action_id, invocation_id, part, survey, changes, between, found, late = self.records.measure(command)
        content, known = {name: told for name, told in survey._asdict().items() if told}, self._running.get(action_id)

        def decide(action: Action) -> Decided[Action]:
            now, own, nobodys = clock.now(), changes, between
            if not (events := actions.measure(action, invocation_id, now, part, found, late, content)):
                return Decided([], action)
            if actions.was_turned_down(action, invocation_id):
                own, nobodys = (), (*between, *(change for change in changes if not change.shared_with))
            events = corrected(action, now, events)
            for owner, told in ((None, nobodys), (action_id, own)):
                events += (self.records.file_change(change, action.run_id, owner) for change in told)
            return Decided(events, actions.after(action, events))

        action = await self.journal.transact(partial(self.store.action, action_id), decide)
        if known and self._running.get(action_id) is known:
            self._running[action_id] = action

    async def explain(self, command: RecordCause) -> bool:
        """Record a model's words as the cause of its calls. False if this ledger keeps no messages."""
        if self.conversing.keeps_messages:
            await self.runs.cause(command)
        return self.conversing.keeps_messages

    async def erasures(self, after: int | None) -> Erasures:
        """The runs that were erased after a position. With none, only where the log now ends."""

        def read() -> Erasures:
            head = self.store.head()
            erased = self.store.read(head if after is None else after, head, topics=["erasure.recorded"])
            whole = (event for event in erased if isinstance(event, ErasureRecorded) and event.only is None)
            return Erasures(head, tuple(event.run_id for event in whole))

        return await caller().blocking(read)

    async def action(self, action_id: str) -> Action:
        """As it stood when it began here, or else as it stands."""
        return self._running.get(action_id) or await caller().blocking(partial(self.store.action, action_id))

    async def withdraw(self, command: Withdraw) -> Result | None:
        """The call's result, or None if it neither waits nor was cancelled. An unused approval is withdrawn with it."""
        by, reason = command.rejected_by, command.reason or "the request was rejected"
        content = None if by is None else self.records.signed(by, message=reason)

        def decide(action: Action) -> Decided[Result | None]:
            now = clock.now()
            if by is not None and action.waiting:
                events = named(actions.withdraw(action, now, clock.new_id(), "rejected", content))
            elif by is None and action.idle:
                events = actions.refuse(action, now, CANCELLED)
            elif action.status(now) == "cancelled":
                events = []
            else:
                return Decided([], None)
            action = actions.after(action, events)
            return Decided(events, action.result(action.status(now), action.failure(now)))

        return await self.journal.transact(partial(self.store.action, command.action_id), decide)

    async def unmet(self, command: Begin) -> Failure | None:
        """Why its causes and dependencies make an action not actionable, if they do."""
        if not (command.causes or command.depends_on):
            return None
        return await caller().blocking(partial(unmet, self.store, command.causes, command.depends_on))

    async def preview(self, command: Begin) -> Preview:
        """Nothing is recorded, and nothing is granted."""
        scope, call = await self.runs.scope(command.run_id), command.call
        if call and call.validated and call.meaning is None:
            # Only a hook compares the marks, and its inputs are their own meaning.
            command = command._replace(call=(call := call._replace(meaning=Meaning(whole=True, unstable=False))))
        new, attempt = self._examiner.examine(command, scope, self._examiner.ask(command, scope), set())
        if not (call and attempt and attempt.ruling):
            return Preview(None, False, new, None, None)
        ruling, granted = attempt.ruling, False
        if ruling.verdict != "deny" and needs_reading(new, attempt):
            standing = await caller().blocking(partial(standing_of, self.store, new, "open", attempt))
            granted = admission.lender_for(new, clock.now(), attempt, standing) is not None
            ruling = admission.over_history(new, clock.now(), ruling, standing)
        marks = self.records.marks(call, command.origin.remarks)
        return Preview(attempt.ruling.verdict, ruling.verdict == "ask", new, marks, self._authority.digest, granted)

    async def would_ask(self, command: Begin) -> bool:
        preview = await self.preview(command)
        return preview.asks and not preview.granted

    async def review(self, action_id: str) -> Result | Action:
        """Where a call stands, after ending it if its approval has lapsed. An `Action` may be resumed."""

        def load() -> tuple[Action, Standing]:
            action = self.store.action(action_id)
            return action, standing_of(self.store, action, action.reach)

        return await self.journal.transact(load, lambda at: admission.review(at[0], clock.now(), clock.new_id(), at[1]))

    async def is_unanswered(self, invocation_id: str) -> bool:
        """A look that is cheap enough to take ten times a second."""
        asked = await caller().blocking(partial(self.store.latest, invocation_id))
        return isinstance(asked, ToolEscalated) and (asked.expires_at is None or clock.now() < asked.expires_at)

    async def approve(self, action_id: str, by: By | None, reason: str | None, session: Extent | None = None) -> None:
        content = self.records.signed(by, message=reason)
        assert by is not None

        def load() -> tuple[Action, Lineage]:
            action = self.store.action(action_id)
            return action, self.store.lineage(action.run_id)

        def decide(state: tuple[Action, Lineage]) -> Decided[None]:
            (action, lineage), now = state, clock.now()
            events = actions.approve(action, now, by, [run.started.agent for run in lineage], content)
            if session is not None:
                events.append(approvals.extend(action, now, session, lineage))
            return Decided(named(events), None)

        await self.journal.transact(load, decide)

    async def reject(self, action_id: str, by: By | None, reason: str | None) -> bool:
        """Refuse a waiting call. True if, instead, this has ended its approval for the session."""
        content = self.records.signed(by, message=reason or "the request was rejected")

        def load() -> tuple[Action, bool]:
            return self.store.action(action_id), self.store.version(approvals.extension_id(action_id)) == 1

        def decide(state: tuple[Action, bool]) -> Decided[bool]:
            action, extended = state
            end = approvals.revoke if extended else actions.reject
            return Decided(named(end(action, clock.now(), clock.new_id(), content)), extended)

        return await self.journal.transact(load, decide)

    async def link(self, action_id: str, same_as: str) -> None:
        await self.runs.amend(action_id, lambda action: actions.link(action, clock.now(), same_as))

    async def resolve(
        self,
        action_id: str,
        effect: Literal["applied", "none"],
        by: By | None,
        evidence: object,
        attempts: int | None = None,
    ) -> None:
        if effect not in ("applied", "none"):
            raise ConfigurationError(f"effect must be 'applied' or 'none', not {effect!r}")
        content = self.records.signed(by, evidence=evidence)

        def decide(action: Action) -> list[Event]:
            now = clock.now()
            return named(corrected(action, now, actions.resolve(action, now, effect, content, attempts)))

        await self.runs.amend(action_id, decide)

    async def reconciled(self, doubtful: Doubtful, tool_id: str, effect: Literal["applied", "none"]) -> None:
        """Record what a tool's reconcile function found."""
        evidence = "the tool's reconcile function said so"
        await self.resolve(doubtful.action_id, effect, f"reconcile:{tool_id}", evidence, doubtful.attempts)
