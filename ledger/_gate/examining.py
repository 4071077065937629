"""What the gate finds out before the domain decides on an attempt: the policy's word, and how the record stands."""

from collections.abc import Iterable, Iterator
from functools import partial

from ledger import _clock as clock
from ledger._domain import admission
from ledger._domain.action import Action, ActionEvent
from ledger._domain.admission import Attempt, Key, Repeats, Standing
from ledger._domain.approvals import ApprovalExtended, Lender, session_key
from ledger._domain.claims import KeyClaimed, SourceClaimed, counter_id
from ledger._domain.result import Failure
from ledger._domain.run import Lineage, Reach, closing_events, closure
from ledger._gate.commands import Begin
from ledger._gate.records import Records
from ledger._gate.runs import Scope
from ledger._policy.authority import Authority
from ledger._policy.caution import as_its_token, as_proxied
from ledger._policy.protocol import Decision, PolicyRequest
from ledger._runtime import processes
from ledger._store import Store
from ledger._store.budgets import budget_of

_REPEATS_SEEN = 32


class Examiner:
    def __init__(self, store: Store, records: Records, authority: Authority, served: bool) -> None:
        self._store, self._records, self._authority, self._served = store, records, authority, served
        self._decide = partial(as_its_token, authority.decide) if served else authority.decide
        self._decided: dict[str, Decision | None] = {}

    def ask(self, command: Begin, scope: Scope) -> Decision | None:
        """The policy's word, unless the call cannot run whatever it says."""
        call = command.call
        if command.refusal or not (call and call.tool):
            return None
        assert call.validated
        if command.unready and command.step == "begin" and not call.idempotency_key:
            return None  # With a key, it might still be answered from the record.
        if command.ticket and (decision := self._decided.pop(command.ticket, None)):
            return decision
        request = PolicyRequest(
            agent=scope.started.agent,
            tool_id=call.tool_id,
            input=call.validated.value(),
            action_class=command.origin.judged_as or call.tool.action_class,
            surface=call.tool.surface,
            server=call.tool.server,
            targets=call.targets,
            sandbox=call.tool.sandbox and call.tool.sandbox.kind,
            ancestors=scope.ancestors,
            run_id=command.run_id,
            cwd=command.origin.cwd or (call.folder if self._served else None),
            _places=call.places or {} if self._served else None,
        )
        proxied = command.origin.proxied if self._authority.digest else None
        return as_proxied(self._decide, proxied, request) if proxied else self._decide(request)

    def ticket_for(self, decision: Decision | None) -> str:
        ticket = clock.new_id()
        if not self._served:  # A client could bring it back with another call.
            self._decided[ticket] = decision
        return ticket

    def examine(
        self, command: Begin, scope: Scope, decision: Decision | None, secrets: set[str]
    ) -> tuple[Action, Attempt | None]:
        """The action as it would start, and the attempt that it asks for. None if the input's meaning is needed."""
        call, origin, records, marks = command.call, command.origin, self._records, None
        new = Action(records.started(command, scope.started, secrets))
        if decision is None or not (call and call.tool):
            failure = command.refusal or command.unready
            obstacle = failure and records.failure(failure, secrets)
            return new, Attempt(clock.new_id(), None, obstacle=obstacle, source_claim=origin.source_claim)
        # A client may call any call only observed. That must not let it empty a budget that it has no right to.
        unentitled = self._served and origin.observe_only and decision.verdict != "allow"
        demands = records.demands(decision, secrets) if decision._demands and not unentitled else ()
        # An adapter's own key knows a call only by the model's id for it, which a repeat does not share.
        watched = decision.ask_on_repeat and call.idempotency_key == origin.key and not call.tool.repeatable
        may_ask = decision.verdict == "ask" or watched or (demands and any(one.verdict == "ask" for one in demands))
        if may_ask or call.idempotency_key or command.step == "resume":
            marks = records.marks(call, origin.remarks)
            if marks is None:
                return new, None
        repeats_id = self._store.blind("repeat", scope.started.agent, marks.stable) if watched and marks else None
        if marks and self._served and command.step != "resume":
            marks = marks._replace(unstable=False)  # On the client's word, one approval would cover any arguments.
        timeout_ms = call.tool.timeout_ms
        if decision.timeout_ms and not origin.observe_only:
            timeout_ms = min(timeout_ms, decision.timeout_ms)
        return new, Attempt(
            invocation_id=clock.new_id(),
            ruling=records.ruling(decision, self._authority.digest, secrets),
            runner=None if origin.observed else command.runner or processes.identity,
            timeout_ms=timeout_ms,
            unready=command.unready and records.failure(command.unready, secrets),
            marks=marks,
            cwd=new.started.said("cwd") if marks else None,
            sandbox=(new.started.sandbox, new.started.said("sandbox")),
            idempotent=call.tool.idempotent,
            reconcilable=call.tool.reconcilable,
            demands=demands,
            repeats_id=repeats_id,
            source_claim=origin.source_claim,
            retry_of=origin.retry_of,
            request_id=command.request_id,
            call_id=new.started.tool_call_id if origin.observed and command.step == "resume" else None,
        )


def unmet(store: Store, causes: Iterable[str], depends_on: Iterable[str]) -> Failure | None:
    needs = {id: store.action(id) if isinstance(found := store.latest(id), ActionEvent) else found for id in depends_on}
    return admission.unmet({id: store.latest(id) for id in causes}, needs, clock.now())


def needs_reading(action: Action, attempt: Attempt) -> bool:
    """Most new calls rest only on their run being open, which their commit checks."""
    capped_or_asks = attempt.ruling and (attempt.ruling.max_calls or attempt.ruling.verdict == "ask")
    return bool(action.started.key_id or capped_or_asks or attempt.demands or attempt.repeats_id)


def standing_of(store: Store, action: Action, reach: Reach, attempt: Attempt | None = None) -> Standing:
    now, lineage, key_id = clock.now(), store.lineage(action.run_id), action.started.key_id
    key = key_in(store, key_id, now) if key_id and attempt else Key()
    attempts = (*action.attempts, *(key.holder.attempts if key.holder else ()))
    alive = [one for one in attempts if processes.may_be_alive(one, now)]
    standing = Standing(
        closure(lineage, reach),
        closing_events(lineage, reach),
        key,
        alive=frozenset(one.id for one in alive),
        dead=frozenset(one.id for one in alive if processes.has_died(one)),
    )
    if attempt is None or attempt.ruling is None:
        return standing
    return standing._replace(
        counted=store.version(counter_id(action.run_id)) if attempt.ruling.max_calls else 0,
        budgets=tuple(budget_of(store, demand, now) for demand in attempt.demands),
        repeats=_repeats(store, attempt.repeats_id) if attempt.repeats_id else Repeats(),
        lenders=(*_lenders(store, lineage, attempt),),
    )


def _lenders(store: Store, lineage: Lineage, attempt: Attempt) -> Iterator[Lender]:
    if attempt.retry_of and session_key(store.lineage(store.action(attempt.retry_of).run_id)) == session_key(lineage):
        yield Lender(store.action(attempt.retry_of))
    for event in store.filed(session_key(lineage)) if attempt.ruling and attempt.ruling.verdict == "ask" else ():
        if isinstance(event, ApprovalExtended) and store.version(event.originator_id) == 1:
            yield Lender(store.action(event.action_id), event)


def key_in(store: Store, key_id: str, now: str) -> Key:
    claims = [event for event in store.stream(key_id) if isinstance(event, KeyClaimed)]
    version = claims[-1].originator_version if claims else 0
    for claim in reversed(claims):
        if admission.holds_key(holder := store.action(claim.action_id), now):
            return Key(version, claim, holder)
    return Key(version)


def _repeats(store: Store, stream: str) -> Repeats:
    claims = [one for one in store.events.get(stream, desc=True, limit=_REPEATS_SEEN) if isinstance(one, SourceClaimed)]
    earlier = tuple(map(store.action, dict.fromkeys(claim.subject_id for claim in claims)))
    unended = (action.attempts[-1] for action in earlier if not action.attempts[-1].over)
    at_work = frozenset(attempt.id for attempt in unended if processes.is_at_work(attempt))
    return Repeats(claims[0].originator_version if claims else 0, earlier, at_work)
