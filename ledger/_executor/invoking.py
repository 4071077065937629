"""Running an admitted tool and committing how it ended, on time and, if need be, late."""

import time
from collections.abc import Callable
from functools import partial

from ledger._domain.call import Call
from ledger._domain.invocation import OUTCOMES, ToolLateOutcome, ToolStarted
from ledger._domain.result import Failure, Result
from ledger._domain.times import moment
from ledger._errors import ConflictError, OutcomeNotRecorded
from ledger._executor import outcomes, runner, workers
from ledger._executor.context import Reporter, ToolContext, take_reports
from ledger._executor.contracts import BreachError
from ledger._executor.draft import Draft
from ledger._executor.jobs import Job
from ledger._executor.journal import log, to_write
from ledger._executor.outcomes import Outcome
from ledger._executor.plan import ActionPlan
from ledger._executor.steps import Interruption, Steps, read
from ledger._executor.supervision import supervise
from ledger._executor.sync_driver import drive
from ledger._store import Store

_SLACK_MS = 2000


def invoke(plan: ActionPlan, call: Call, *, final: bool = True) -> Steps[Result]:
    """Unless `final`, an attempt that fails leaves its action open for another."""
    store, invocation_id = plan.services.store, call.attempts[-1].id
    job, timeout_ms = _job_or_outcome(plan, call)
    if isinstance(job, Outcome):
        runner.at_work.discard(invocation_id)
        return (yield from settle(store, call, job, final=final))
    began = time.perf_counter_ns()
    stop = yield from supervise(job, timeout_ms, plan.scope, plan.interruption)
    # A tool that was told to stop and raised has said what it did. Any other end comes late.
    late = stop is not None and not (job.done and job.error)
    if stop is None:
        outcome, duration_us = outcomes.outcome_of(plan, job), job.duration_us
    else:
        effect = "unknown" if late else outcomes.outcome_of(plan, job).effect
        outcome, duration_us = outcomes.stopped(stop, plan.timeout_ms, effect), (time.perf_counter_ns() - began) // 1000
    try:
        result = yield from settle(store, call, outcome, duration_us, job.context, abandoned=late, final=final)
    except OutcomeNotRecorded:
        if not job.hand_over(partial(runner.at_work.discard, invocation_id)):
            runner.at_work.discard(invocation_id)
        raise
    if not late:
        runner.at_work.discard(invocation_id)
    elif not job.hand_over(partial(workers.submit, partial(_finish_late, plan, call, job))):
        yield from _record_late(plan, call, job)
    return result


def _job_or_outcome(plan: ActionPlan, call: Call) -> tuple[Job | Outcome, int]:
    """The job and the time that it has, or why it must not start after all."""
    started = call.attempts[-1].last
    assert isinstance(started, ToolStarted) and started.deadline
    # Others go by the recorded deadline, so a slow commit or observer eats into the tool's time.
    left_ms = int((moment(started.deadline).timestamp() - time.time()) * 1000) + _SLACK_MS
    if plan.interruption or left_ms <= 0:
        return outcomes.stopped("cancelled" if plan.interruption else "timed_out", plan.timeout_ms, "none"), 0
    try:
        return _job(plan, call), min(plan.timeout_ms, left_ms)
    except BreachError as error:  # A retry validates its own copy, and a validator may have changed its mind.
        return Outcome("failed", "none", {}, None, Failure("input_invalid", plan.clean(str(error)), "input")), 0


def _job(plan: ActionPlan, call: Call) -> Job:
    tool, arguments, context = plan.tool, plan.arguments(), None
    if tool.context_parameter:
        started, request = call.attempts[-1].last, plan.intent.tool
        assert isinstance(started, ToolStarted) and started.deadline and request
        arguments[tool.context_parameter] = context = ToolContext(
            run_id=call.run_id,
            action_id=call.id,
            invocation_id=started.originator_id,
            attempt=len(call.attempts),
            deadline=moment(started.deadline),
            idempotency_key=request.idempotency_key,
            tool_call_id=request.tool_call_id,
            _reporter=Reporter(plan.services.redaction, call.run_id, call.id, frozenset(plan.secrets)),
        )
    return Job(tool.function, arguments, context, isolated=tool.isolation == "process")


def settle(
    store: Store,
    call: Call,
    outcome: Outcome,
    duration_us: int | None = None,
    context: ToolContext | None = None,
    *,
    abandoned: bool = False,
    final: bool = True,
) -> Steps[Result]:
    """The second commit. If it cannot be stored, this raises `OutcomeNotRecorded`."""
    reports, failure = take_reports(context), outcome.failure
    fields = outcome.fields(call.started.action_class)
    fields.update(duration_us=duration_us, layer=failure and failure.layer, abandoned=abandoned or None)

    def conclude(draft: Draft) -> None:
        draft.add(OUTCOMES[outcome.status], **fields)
        draft.events += reports
        if final or failure is None or outcome.status == "cancelled":
            draft.end(outcome.status, failure)

    draft = Draft(call)
    conclude(draft)
    effect = fields["effect"] if len(call.attempts) == 1 else draft.call.effect
    result = draft.result(outcome.status, failure, effect=effect, output=outcome.output)
    try:
        yield from _commit(store, draft, conclude)
    except Exception as error:
        raise OutcomeNotRecorded(result, error) from error
    return result


def _commit(store: Store, draft: Draft, conclude: Callable[[Draft], None]) -> Steps[None]:
    try:
        yield to_write(draft.events)
    except ConflictError:
        # Someone took us for dead and resolved the effect. What the tool did still goes on record.
        draft = Draft((yield from read(store.call, draft.call.id)))
        conclude(draft)
        yield to_write(draft.events)


def _finish_late(plan: ActionPlan, call: Call, job: Job) -> None:
    drive(_record_late(plan, call, job), plan.services.journal, Interruption())


def _record_late(plan: ActionPlan, call: Call, job: Job) -> Steps[None]:
    store, outcome, reports = plan.services.store, outcomes.outcome_of(plan, job), take_reports(job.context)

    def conclude(draft: Draft) -> None:
        fields = outcome.fields(call.started.action_class)
        draft.add(ToolLateOutcome, status=outcome.status, duration_us=job.duration_us, **fields)
        draft.events += reports

    try:
        draft = Draft((yield from read(store.call, call.id)))
        conclude(draft)
        yield from _commit(store, draft, conclude)
    except Exception as error:
        log.error("action %s ended late as %s, which could not be recorded: %s", call.id, outcome.status, error)
    finally:
        runner.at_work.discard(call.attempts[-1].id)
