"""Trying again, only where that cannot repeat an effect. Each attempt is admitted and recorded on its own."""

import random

from ledger import _clock as clock
from ledger._domain.call import Call
from ledger._domain.result import Result
from ledger._errors import OutcomeNotRecorded, StoreError
from ledger._executor import runner
from ledger._executor.actionability import CANCELLED
from ledger._executor.admission import admit, refuse
from ledger._executor.draft import Draft
from ledger._executor.invoking import invoke
from ledger._executor.journal import to_write
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Steps, read
from ledger._executor.supervision import watch
from ledger._executor.tool_options import Retry


def persevere(plan: ActionPlan, call: Call, retry: Retry) -> Steps[Result]:
    while True:
        final = len(call.attempts) >= retry.attempts
        result = yield from invoke(plan, call, final=final)
        if final or result.status in ("succeeded", "cancelled"):
            return result
        try:
            admitted = yield from _again(plan, retry, result, len(call.attempts))
        except StoreError as error:
            # An attempt has run, so the caller must not take this for a call that never started.
            raise OutcomeNotRecorded(result, error) from error
        if isinstance(admitted, Result):
            return admitted
        call = admitted


def _again(plan: ActionPlan, retry: Retry, result: Result, made: int) -> Steps[Result | Call]:
    failure = result.error
    assert failure
    wanted = failure.layer in ("tool", "timeout") and (retry.on is None or failure.code in retry.on)
    worthwhile = wanted and _harmless(plan, result.effect)
    stop = None
    if worthwhile:
        pause_ms = min(retry.max_backoff_ms, retry.backoff_ms * 2 ** (made - 1) * random.uniform(1, 1.25))
        stop = yield from watch(None, pause_ms / 1000, plan.scope, plan.interruption)
    # A late outcome may have come in meanwhile.
    draft = Draft((yield from read(plan.services.store.call, result.action_id)))
    if stop == "cancelled":
        return (yield from refuse(plan, draft, CANCELLED))
    if worthwhile and _harmless(plan, draft.call.effect) and not runner.may_be_alive(draft.attempt, clock.now()):
        return (yield from admit(plan, draft))
    draft.end(result.status, failure)
    yield to_write(draft.events)
    return draft.result(result.status, failure)


def _harmless(plan: ActionPlan, effect: str) -> bool:
    return effect == "none" or (effect == "unknown" and plan.tool.idempotent)
