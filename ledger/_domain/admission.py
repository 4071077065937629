"""Whether an attempt may start: deny, ask, approval, caps, limits, keys, replay and retry safety.

This is the one decision that spans aggregates, so what it needs of the others is handed in as `Standing`. Each claim
that it makes goes into the commit that starts the attempt. Rivals write the same version, and the store admits one.
"""

from collections.abc import Mapping
from typing import NamedTuple, cast

from ledger._domain import action as actions
from ledger._domain import approvals, invocation, limits
from ledger._domain.action import EXPIRED, Action, after, may_repeat, still_in_doubt, still_running, with_attempt
from ledger._domain.approvals import Lender
from ledger._domain.causes import CauseRecorded, StepMoved
from ledger._domain.claims import CallCounted, KeyClaimed, Marks, counter_id, source_claim
from ledger._domain.event import Absent, Decided, Event
from ledger._domain.findings import CheckRecorded
from ledger._domain.invocation import Invocation, Ruling, ToolEscalated
from ledger._domain.limits import Budget, Demand
from ledger._domain.measurement import Confinement
from ledger._domain.result import Ending, Failure, Outcome, Result, Verdict
from ledger._domain.times import shifted

DEFAULT_APPROVAL_TTL_MS = 24 * 3600 * 1000


class Attempt(NamedTuple):
    """What is asked for."""

    invocation_id: str
    ruling: Ruling | None
    """None without a tool, and where an obstacle spared asking the policy."""
    runner: str | None = None
    """None if someone else runs the tool. Then we hold no deadline over it."""
    timeout_ms: int = 0
    obstacle: Failure | None = None
    """Why it cannot go ahead at all. That comes before whether it may."""
    unready: Failure | None = None
    """The tool's own word that it cannot run now."""
    marks: Marks | None = None
    """Needed with a key, to ask, and to resume."""
    cwd: str | None = None
    sandbox: tuple[Confinement | None, object] = (None, None)
    """Its kind and its folders, as a new action would record them."""
    idempotent: bool = False
    reconcilable: bool = False
    """The tool can be asked about an earlier call in doubt."""
    demands: tuple[Demand, ...] = ()
    repeats_id: str | None = None
    """If the policy asks about repeats in doubt: the stream that lists this agent's identical writes."""
    source_claim: tuple[str, int] | None = None
    """The stream and version by which an adapter finds the action again."""
    retry_of: str | None = None
    """An approved request of an earlier run, which this action makes again."""
    call_id: str | None = None
    """For a resume: the agent's new id for the call."""
    request_id: str | None = None


class Key(NamedTuple):
    """An idempotency key, and its latest claim by a call that ran or still may."""

    version: int = 0
    claim: KeyClaimed | None = None
    holder: Action | None = None


class Repeats(NamedTuple):
    """The latest writes with the same agent, tool and input, newest first."""

    version: int = 0
    earlier: tuple[Action, ...] = ()
    seen_at_work: frozenset[str] = frozenset()
    """Their attempts that are known to be running, and so are no doubt."""


class Standing(NamedTuple):
    """What the rest of the record says."""

    closed: Failure | None = None
    """Why the run takes no more calls."""
    closing: Absent = ()
    """The events that would close it."""
    key: Key = Key()
    counted: int = 0
    """The calls that the run has started under a cap."""
    alive: frozenset[str] = frozenset()
    """The attempts, of this action and of the others here, whose tools may still be at work."""
    dead: frozenset[str] = frozenset()
    """Those whose processes are known to be gone."""
    budgets: tuple[Budget, ...] = ()
    repeats: Repeats = Repeats()
    lenders: tuple[Lender, ...] = ()


class Deferred(NamedTuple):
    """This action answers for the call: a twin that already waits, or the call's own once a rival has moved it on."""

    action_id: str


class Doubtful(NamedTuple):
    """Ask the tool what became of this earlier action with the same key, and then begin again."""

    action_id: str
    attempts: int
    """How many it has had. What the tool says is no answer for any later one."""
    ticket: str | None = None
    """To begin again with. A remote gate sets it to the id of a request that has an unanswered copy."""


Answer = Action | Result | Deferred | Doubtful
"""An `Action` has started, and its body may run once the events are stored."""
Admission = Decided[Answer]


def begin(action: Action, now: str, attempt: Attempt, standing: Standing) -> Admission:
    """Decide on a new action. Its `action.started` is stored only along with this decision."""
    # "Already refunded" must not hide the recorded result from a repeat.
    failure = attempt.obstacle or (None if standing.key.version else attempt.unready)
    events, reply, absent = _refused(action, now, failure) if failure else _admit(action, now, attempt, standing)
    if events or type(reply) is Action:
        events = [action.started, *events, *_source(action, now, attempt)]
    return Decided(events, reply, absent)


def retry(action: Action, now: str, attempt: Attempt, standing: Standing) -> Admission:
    """Decide on another attempt after a failure. A late outcome may have come in since."""
    latest, failure = action.latest, action.failure(now)
    if action.ended or action.begun_by(attempt.request_id) or not (latest and latest.outcome and failure):
        return Decided([], Deferred(action.id))
    if attempt.obstacle:
        return _refused(action, now, attempt.obstacle)
    if may_repeat(action.effect, attempt.idempotent) and latest.id not in standing.alive:
        return _admit(action, now, attempt, standing)
    outcome = Outcome(latest.outcome.ending, action.effect, failure)
    return Decided([actions.end(action, now, outcome)], action.result(outcome.status, failure))


def review(action: Action, now: str, decision_id: str, standing: Standing) -> Decided[Action | Result]:
    """Where a call that asked for approval stands. If it can never run, it ends. An `Action` may be resumed."""
    if not _resumable(action, now, standing):
        return Decided([], action.recorded_result(now, standing.dead))
    if action.attempts[-1].expired(now):
        events = actions.withdraw(action, now, decision_id, EXPIRED, {"message": "the approval expired"})
        return Decided(events, after(action, events).recorded_result(now))
    if standing.closed:
        return _refused(action, now, standing.closed)
    return Decided([], action if action.approved(now) else action.recorded_result(now))


def resume(action: Action, now: str, attempt: Attempt, standing: Standing) -> Admission:
    """Decide on an approved call. It runs once, with the input that was approved, if the policy still lets it."""
    if not (action.approved(now) and _resumable(action, now, standing)):
        return Decided([], Deferred(action.id))
    if failure := attempt.obstacle or _mismatch(action, now, attempt) or attempt.unready:
        # Nothing is recorded, so the approval stays good for a resume that can use it.
        return Decided([], action.result("cancelled" if failure.code == "cancelled" else "failed", failure))
    events, reply, absent = _admit(action, now, attempt, standing)
    return Decided([*events, *_source(action, now, attempt)] if events else [], reply, absent)


def _source(action: Action, now: str, attempt: Attempt) -> list[Event]:
    return [source_claim(*attempt.source_claim, action.id, now)] if attempt.source_claim else []


def _resumable(action: Action, now: str, standing: Standing) -> bool:
    return action.waiting or (bool(action.unspent_approval(now)) and action.attempts[-1].id not in standing.alive)


def _mismatch(action: Action, now: str, attempt: Attempt) -> Failure | None:
    asked = action.attempts[-1].escalated or action.unspent_approval(now)
    if not (asked and attempt.marks and attempt.marks.covered_by(asked)):
        return Failure("input_invalid", "this input is not the one that was approved", "input")
    if attempt.sandbox != (action.started.sandbox, action.started.said("sandbox")):
        return Failure("not_actionable", "its sandbox is not the one that was approved", "actionability")
    there = action.started.said("cwd")
    if attempt.cwd and there and attempt.cwd != there:
        return Failure("not_actionable", f"its target is relative to {there}; resume it from there", "actionability")
    return None


def _admit(action: Action, now: str, attempt: Attempt, standing: Standing) -> Admission:
    ruling = attempt.ruling
    if ruling and action.started.observe_only:
        return _regardless(action, now, attempt, ruling, standing)
    if standing.closed:
        return _refused(action, now, standing.closed)
    events, reply, absent = _rule(action, now, attempt, ruling, standing) if ruling else ([], action, ())
    return Decided(events, reply, standing.closing + absent)


def _rule(action: Action, now: str, attempt: Attempt, ruling: Ruling, standing: Standing) -> Admission:
    if ruling.verdict == "deny":
        return _denied(action, now, attempt, ruling)
    claims: list[Event] = []
    if action.started.key_id:
        if answered := _answer_by_key(action, now, attempt, ruling, standing):
            return answered
        if attempt.unready:
            return _refused(action, now, attempt.unready)
        claims.append(_key_claim(action, now, attempt, standing.key))
    approved = bool(action.attempts) and action.approved(now)
    lender = lender_for(action, now, attempt, standing) if standing.lenders and not approved else None
    if ruling.max_calls and standing.counted >= ruling.max_calls:
        message = f"this run has used its {ruling.max_calls} calls"
        ruling = ruling._replace(verdict="deny", reason="call_cap_reached", rule=None, message=message)
    elif approved and not approvals.is_by_an_approver(Lender(action).attempt, ruling):
        message = "the policy now names other approvers than when this call was approved; make the call again"
        ruling = ruling._replace(verdict="deny", reason="approver_not_named", message=message)
    elif attempt.demands or attempt.repeats_id:
        ruling = over_history(action, now, ruling, standing, lender and lender.told)
    if ruling.verdict == "deny":
        return _denied(action, now, attempt, ruling)
    events, opened = _open(action, now, attempt)
    if ruling.verdict == "ask" and lender:
        assert attempt.marks
        events += approvals.borrow(opened, now, ruling, attempt.marks, lender)
        opened, approved = after(action, events).attempts[-1], True
        claims += approvals.spend(lender, now, action)
    elif ruling.verdict == "ask" and not approved:
        assert attempt.marks
        expires_at = shifted(now, (ruling.approval_ttl_ms or DEFAULT_APPROVAL_TTL_MS) / 1000)
        events.append(invocation.escalate(opened, now, ruling, attempt.marks.content, expires_at))
        return Decided(events + claims, after(action, events).result("pending"))
    if ruling.max_calls:
        claims.append(_count(action, now, standing.counted))
    if attempt.repeats_id:
        claims.append(source_claim(attempt.repeats_id, standing.repeats.version + 1, action.id, now))
    authorized = invocation.authorize(opened, now, _allowing(ruling, "approved") if approved else ruling)
    opened, started = _start(action, now, attempt, invocation.evolve(opened, authorized), standing)
    events += (authorized, *started, *claims)
    return Decided(events, with_attempt(action, opened), lender.revocation if lender else ())


def lender_for(action: Action, now: str, attempt: Attempt, standing: Standing) -> Lender | None:
    """The earlier approval that spares asking. One for a session answers a rule, but never a limit or a doubt."""
    if not (attempt.ruling and attempt.marks):
        return None
    unopposed = over_history(action, now, _allowing(attempt.ruling, "approved"), standing).verdict == "allow"
    lenders = (lender for lender in standing.lenders if unopposed or not lender.extended)
    return approvals.lender_for(action, now, attempt.ruling, attempt.marks, lenders)


def over_history(
    action: Action, now: str, ruling: Ruling, standing: Standing, asked: ToolEscalated | None = None
) -> Ruling:
    """The ruling, made stricter by any limit that the call does not fit, and by a twin whose effect is in doubt.

    `asked` is what an approver was told, if that was not the action's own request.
    """
    if action.approved(now):
        asked = action.attempts[-1].escalated or action.unspent_approval(now)
    verdict, over = limits.objections(_budgets(action, standing), (asked.limits or ()) if asked else None)
    ruling = _because(ruling, verdict, over) if over else ruling
    if verdict == "deny":
        return ruling
    for earlier in standing.repeats.earlier:
        if earlier.id != action.id and _is_doubt(earlier, standing.repeats):
            said = f"it repeats action {earlier.id}, which may already have taken effect"
            if asked and earlier.id not in (asked.said("message") or ""):
                said += ", and whoever approved it was not told so"
                return ruling._replace(verdict="deny", reason="repeat_in_doubt", rule=None, message=said)
            if ruling.verdict == "ask":
                return ruling._replace(message="; ".join(filter(None, [ruling.message, said])))
            return ruling._replace(verdict="ask", reason="repeat_in_doubt", rule=None, message=said)
        if any(attempt.approved for attempt in earlier.attempts):
            break  # A person has already been told of what came before it.
    return ruling


def _is_doubt(earlier: Action, repeats: Repeats) -> bool:
    return earlier.declared_effect == "unknown" and earlier.attempts[-1].id not in repeats.seen_at_work


def _because(ruling: Ruling, verdict: Verdict, over: list[Budget]) -> Ruling:
    said = [ruling.message] if ruling.verdict == verdict and ruling.message else []
    return ruling._replace(
        verdict=verdict,
        reason="limit_reached" if over[0].demand.amount is not None else "rule_error",
        rule=over[0].demand.limit,
        message="; ".join(said + [budget.complaint for budget in over]),
        limits=tuple(budget.demand.limit for budget in over),
    )


def _budgets(action: Action, standing: Standing) -> tuple[Budget, ...]:
    """An action that still counts is not charged again: only an idempotent tool gets another attempt then."""
    return () if action.charges and limits.counts(action) else standing.budgets


def _regardless(action: Action, now: str, attempt: Attempt, ruling: Ruling, standing: Standing) -> Admission:
    """A call that is only observed goes ahead, with a note of what the policy would have said."""
    events, opened = _open(action, now, attempt)
    verdict = ruling.verdict if ruling.verdict == "deny" else over_history(action, now, ruling, standing).verdict
    opened, started = _start(action, now, attempt, opened, standing, verdict if ruling.policy_digest else None)
    return Decided(events + started, with_attempt(action, opened))


def _start(
    action: Action, now: str, attempt: Attempt, opened: Invocation, standing: Standing, verdict: Verdict | None = None
) -> tuple[Invocation, list[Event]]:
    deadline = shifted(now, attempt.timeout_ms / 1000) if attempt.runner else None
    charged = limits.charges(action, now, _budgets(action, standing)) if standing.budgets else ()
    charges = tuple((one.originator_id, one.originator_version, one.amount) for one in charged) if charged else None
    if action.attempts and action.charges and limits.counts(action):
        charges = action.charges
    started = invocation.start(
        opened, now, attempt.runner, deadline, charges, verdict, attempt.call_id, attempt.request_id
    )
    return invocation.evolve(opened, started), [started, *charged]


def _open(action: Action, now: str, attempt: Attempt) -> tuple[list[Event], Invocation]:
    """The attempt to decide on: the one that waits, or else a new one."""
    if action.waiting:
        return [], action.attempts[-1]
    requested = actions.request(action, now, attempt.invocation_id)
    return [requested], invocation.evolve(None, requested)


def _allowing(ruling: Ruling, reason: str) -> Ruling:
    return ruling._replace(verdict="allow", reason=reason, message=None)


def _denied(action: Action, now: str, attempt: Attempt, ruling: Ruling) -> Admission:
    message = ruling.message or f"the policy denied this call ({ruling.reason})"
    events, _ = _open(action, now, attempt)
    events += actions.deny(after(action, events), now, ruling, {"message": message})
    action = after(action, events)
    return Decided(events, action.result("denied", action.failure(now)))


def _refused(action: Action, now: str, failure: Failure) -> Decided[Result]:
    events = actions.refuse(action, now, failure)
    return Decided(events, turned_away(after(action, events), now, failure))


def turned_away(action: Action, now: str, failure: Failure | None) -> Result:
    """For the caller of an action that did not start. It did nothing, but its twin may have had an effect."""
    twin = failure is not None and failure.code in ("in_doubt", "in_progress")
    effect = actions.effect_of(action.started.action_class, ["unknown"]) if twin else None
    return action.result(action.status(now), failure, effect)


def holds_key(action: Action, now: str) -> bool:
    """A call that was denied or refused gives its key back."""
    return action.ran or action.status(now) == "pending"


def _answer_by_key(action: Action, now: str, attempt: Attempt, ruling: Ruling, standing: Standing) -> Admission | None:
    """What the earlier call with this key means for this one. None if this one may go on."""
    _, claim, holder = standing.key
    if claim is None or holder is None or holder.id == action.id:
        return None
    assert attempt.marks
    if not attempt.marks.repeats(claim):
        how = "for a call whose input has been erased" if claim.erased else "with another tool or other arguments"
        conflict = Failure("idempotency_conflict", f"action {holder.id} used this key {how}", "actionability")
        return _refused(action, now, conflict)
    status, new = holder.status(now), not action.attempts
    if status == "pending" and new:
        return _deferred(action, now, holder)
    if status in ("pending", "running"):
        return _refused(action, now, still_running(holder, standing.dead))
    alive = any(earlier.id in standing.alive for earlier in holder.attempts)
    if holder.effect == "unknown" and attempt.reconcilable and not alive:
        return Decided([], Doubtful(holder.id, len(holder.attempts)))
    earlier = holder.recorded_result(now)
    if earlier.ok or holder.effect == "applied":
        return _replayed(action, now, attempt, ruling, earlier)
    if holder.unspent_approval(now) and not alive and new:
        return _deferred(action, now, holder)
    if holder.effect == "unknown" and (alive or not may_repeat(holder.effect, attempt.idempotent)):
        return _refused(action, now, still_in_doubt(holder))
    if alive and actions.effect_of(action.started.action_class, ["unknown"]) != "none":
        return _refused(action, now, still_running(holder))
    return None


def _deferred(action: Action, now: str, twin: Action) -> Admission:
    """Nobody is asked twice. Another run, or another call of a model, gets a row that says where its call went."""
    message = f"action {twin.id} of run {twin.run_id} asked first with this key, and answers for this call"
    failure = Failure("in_progress", message, "actionability")
    same = twin.run_id == action.run_id and action.started.source_key in (None, twin.started.source_key)
    return Decided([] if same else actions.refuse(action, now, failure), Deferred(twin.id))


def _replayed(action: Action, now: str, attempt: Attempt, ruling: Ruling, earlier: Result) -> Admission:
    # Nothing runs, so nobody is asked a second time.
    events, opened = _open(action, now, attempt)
    status, failure = cast(Ending, earlier.status), earlier.error
    authorized = invocation.authorize(opened, now, _allowing(ruling, "replay"))
    events += (authorized, invocation.replay(invocation.evolve(opened, authorized), now, earlier.action_id, status))
    content = {"message": failure.message} if failure else None
    events.append(actions.end(after(action, events), now, Outcome(status, "none", failure), content))
    return Decided(events, earlier)


def _key_claim(action: Action, now: str, attempt: Attempt, key: Key) -> KeyClaimed:
    assert action.started.key_id and attempt.marks
    return KeyClaimed(
        originator_id=action.started.key_id,
        originator_version=key.version + 1,
        timestamp=now,
        run_id=action.run_id,
        action_id=action.id,
        content=attempt.marks.content,
    )


def _count(action: Action, now: str, counted: int) -> CallCounted:
    return CallCounted(
        originator_id=counter_id(action.run_id),
        originator_version=counted + 1,
        timestamp=now,
        run_id=action.run_id,
        action_id=action.id,
    )


def unmet(causes: Mapping[str, Event | None], needs: Mapping[str, Action | Event | None], now: str) -> Failure | None:
    """Why an action is not actionable, given each cause and dependency as it now stands."""
    for cause_id, cause in causes.items():
        if cause is None:
            return _unmet(f"its cause {cause_id} is not in this ledger")
        if isinstance(cause, CauseRecorded | StepMoved) and cause.status not in (None, "active"):
            return _unmet(f"plan step {cause_id} is {cause.status}, not active")
    for needed, found in needs.items():
        status: str | None = None
        if found is None:
            return _unmet(f"it depends on {needed}, which is not in this ledger")
        if isinstance(found, Action):
            status = "succeeded" if found.recorded_result(now).ok else found.status(now)
        elif isinstance(found, CheckRecorded | CauseRecorded | StepMoved):
            status = found.status
        if status not in ("succeeded", "passed", "done"):
            shown = status or "not that of an action, check or plan step"
            return _unmet(f"it depends on {needed}, whose status is {shown}")
    return None


def _unmet(reason: str) -> Failure:
    return Failure("not_actionable", reason, "actionability")
