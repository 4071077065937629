"""Idempotency keys. Each attempt claims its key in the commit that starts it, so rivals cannot both start."""

from typing import NamedTuple

from ledger._domain.call import Call
from ledger._domain.claims import KeyClaimed
from ledger._domain.invocation import ToolStarted
from ledger._domain.result import Failure, Result
from ledger._executor import fingerprints, recorded, runner
from ledger._executor.doubts import reconcile
from ledger._executor.draft import Draft
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Steps, read
from ledger._store import Store


class Replay(NamedTuple):
    result: Result


class Waiting(NamedTuple):
    """The same call already waits for approval, so nobody is asked twice."""

    action_id: str


def claim(plan: ActionPlan, draft: Draft) -> Steps[KeyClaimed | Replay | Waiting | Failure]:
    key_id, marks = draft.call.started.key_id, fingerprints.of(plan)
    assert key_id
    version, held, holder = yield from read(_holder, plan.services.store, key_id, draft.now)
    if held and holder and holder.id != draft.call.id:
        if not fingerprints.repeats(marks, held):
            how = "for a call whose input has been erased" if held.erased else "with another tool or other arguments"
            return Failure("idempotency_conflict", f"action {holder.id} used this key {how}", "actionability")
        if answer := (yield from _answer(plan, holder, draft)):
            return answer
    return KeyClaimed(
        originator_id=key_id,
        originator_version=version + 1,
        timestamp=draft.now,
        run_id=draft.call.run_id,
        action_id=draft.call.id,
        content=marks,
    )


def _holder(store: Store, key_id: str, now: str) -> tuple[int, KeyClaimed | None, Call | None]:
    """The key's version, and its latest claim by a call that ran or still may. A denied call gives the key back."""
    claims = [event for event in store.stream(key_id) if isinstance(event, KeyClaimed)]
    version = claims[-1].originator_version if claims else 0
    for held in reversed(claims):
        call = store.call(held.action_id)
        if call.status(now) == "pending" or any(attempt.find(ToolStarted) for attempt in call.attempts):
            return version, held, call
    return version, None, None


def _answer(plan: ActionPlan, holder: Call, draft: Draft) -> Steps[Replay | Waiting | Failure | None]:
    """What the earlier call with this key means for this one. None if this one may run."""
    now = draft.now
    status = holder.status(now)
    if status == "pending":
        return recorded.in_progress(holder) if draft.call.attempts else Waiting(holder.id)
    if status == "running":
        return recorded.in_progress(holder)
    alive = any(runner.may_be_alive(attempt, now) for attempt in holder.attempts)
    if holder.effect == "unknown" and plan.tool.reconcile and not alive:
        holder = yield from reconcile(plan, holder)
    earlier = recorded.recorded_result(holder, plan.tool, now)
    if earlier.ok or holder.effect == "applied":
        return Replay(earlier)
    if holder.unspent_approval(now) and not alive and not draft.call.attempts:
        return Waiting(holder.id)
    if holder.effect == "unknown" and (alive or not plan.tool.idempotent):
        return recorded.in_doubt(holder)
    return recorded.in_progress(holder) if alive and plan.tool.action_class != "read" else None
