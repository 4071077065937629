"""The executor: prepare, begin, run the body, settle. Whether anything may run is for the gate to say."""

import random
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ledger._content.reports import Report
from ledger._domain.action import Action
from ledger._domain.admission import Deferred, Doubtful
from ledger._domain.result import CANCELLED, Failure, Result
from ledger._errors import IllegalTransitionError, OutcomeNotRecorded, StoreError
from ledger._executor import bodies
from ledger._executor.bodies import Ended
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import Prepared, Refused, prepare, prepare_again
from ledger._gate.commands import DIRECT, Begin, Origin, Settle, Settled, Started, Unclear, Withdraw
from ledger._runtime import processes, run_sync
from ledger._runtime.callers import caller, log
from ledger._runtime.jobs import Job, in_background
from ledger._tools.contracts import HintedOutput
from ledger._tools.options import Doubt
from ledger._tools.spec import ToolSpec
from ledger._tools.tool import Registry

if TYPE_CHECKING:
    from ledger._executor.measuring import Measuring
    from ledger._remote.gate import AnyGate

_POLL_SECONDS = 0.1


class Executor:
    def __init__(self, gate: "AnyGate", registry: Registry, own: tuple[str, ...] = (), private: tuple[str, ...] = ()):
        """`own` are the ledger's files, which are not measured, and `private` all that a sandbox hides."""
        self.gate, self.registry, self.own, self.private = gate, registry, own, private

    @cached_property
    def measuring(self) -> "Measuring":
        from ledger._executor.measuring import Measuring  # Most programs watch nothing.

        return Measuring(self.gate, self.own, self.private)

    async def execute(
        self,
        run_id: str,
        intent: ActionIntent,
        origin: Origin = DIRECT,
        tool: ToolSpec | None = None,
        wait_ms: int | None = None,
    ) -> Result:
        """Perform a new action, and wait for an answer if it needs one and the caller has the time."""
        assert intent.tool
        # Before anything is awaited, so that the caller cannot change the input any more.
        prepared = prepare(self.registry, run_id, intent, origin, tool)
        answer = await self._perform(prepared)
        if isinstance(answer, Result) and (answer.status != "pending" or wait_ms is None):
            return answer
        assert prepared.command.call
        original = replace(intent.tool, input=prepared.command.call.given)
        return await self.resume(answer.action_id, original, origin, tool, wait_ms)

    async def resume(
        self,
        action_id: str,
        original: ToolRequest | None,
        origin: Origin = DIRECT,
        tool: ToolSpec | None = None,
        wait_ms: int | None = None,
    ) -> Result:
        """Run the call if it is approved, and otherwise say where it stands."""
        patience = (wait_ms or 0) / 1000
        while True:
            found = await self.gate.review(action_id)
            if isinstance(found, Action):
                answer = await self._perform(prepare_again(self.registry, found, original, origin, tool))
                if isinstance(answer, Result):
                    return answer
            elif found.status == "pending" and patience > 0 and not caller().interrupted:
                patience = await self._await_answer(found, patience)
            else:
                return await self._restored(found, tool)

    async def _perform(self, prepared: Prepared | Refused) -> Result | Deferred:
        answer = await self.begin(prepared)
        while isinstance(answer, Started):
            assert isinstance(prepared, Prepared)
            result, is_open = await self._attempt(prepared, answer)
            if not is_open:
                return result
            prepared = prepared._replace(command=prepared.command._replace(step="retry"), arguments=None)
            try:
                answer = await self._retry(prepared, answer) or result
            except StoreError as error:
                # An attempt has run, so the caller must not take this for a call that never started.
                raise OutcomeNotRecorded(result, error) from error
        return await self._restored(answer, getattr(prepared, "tool", None)) if isinstance(answer, Result) else answer

    async def begin(self, prepared: Prepared | Refused) -> Started | Result | Deferred:
        """Take a call to its first commit, telling the gate what only the tool's own code can say."""
        command = prepared.command
        if isinstance(prepared, Prepared):
            if prepared.tool.ready and command.step != "retry":
                command = await self._with_readiness(prepared)
            if prepared.tool.is_measured and not command.refusal:
                command = command._replace(refusal=await self.measuring.obstacle(prepared))
            if self.gate.is_far and prepared.needs_meaning:  # Being asked for it would take another round trip.
                command = command._replace(call=prepared.call._replace(meaning=prepared.meaning()))
            if caller().interrupted:
                command = command._replace(refusal=CANCELLED)
        while isinstance(answer := await self.gate.begin(command), (Unclear, Doubtful)):
            assert isinstance(prepared, Prepared) and command.call and command.call.tool
            if isinstance(answer, Unclear):
                call = command.call._replace(meaning=prepared.meaning())
            else:
                await self.reconcile(prepared, answer, self._cancelled(command))
                call = command.call._replace(tool=command.call.tool._replace(reconcilable=False))
            command = command._replace(call=call, ticket=answer.ticket)
        return answer

    async def _attempt(self, prepared: Prepared, started: Started) -> Settled:
        """Run the body of a started attempt, and settle it."""
        reports: deque[Report] = deque()
        run = self.measuring.run if prepared.tool.is_measured else bodies.run
        ended = await run(prepared, started, reports, self._cancelled(prepared.command))
        failure, retry = ended.outcome.failure, prepared.retry
        again = bool(failure and retry and started.attempt < retry.attempts and retry._covers(failure))
        try:
            return await self.settle(started, ended, reports, retry=again)
        finally:
            if (job := ended.abandoned) is None:
                processes.at_work.discard(started.invocation_id)
            else:
                late = partial(self._settle_late, prepared, started, job, reports)
                if not job.hand_over(partial(in_background, lambda: run_sync(late()))):
                    await late()

    async def settle(
        self, started: Started, ended: Ended, reports: deque[Report], *, retry: bool = False, late: bool = False
    ) -> Settled:
        """The record gets the output as JSON, and the caller gets the body's own value."""
        told = tuple(reports.popleft() for _ in range(len(reports))) if reports else ()
        outcome, output, value, _ = ended
        command = Settle(started.action_id, started.invocation_id, outcome, output, started.secrets, told, retry, late)
        try:
            settled = await self.gate.settle(command)
        except OutcomeNotRecorded as trouble:
            raise OutcomeNotRecorded(replace(trouble.result, output=value), trouble.args[1]) from trouble.__cause__
        return settled if value is None else Settled(replace(settled.result, output=value), settled.open)

    async def _settle_late(self, prepared: Prepared, started: Started, job: Job, reports: deque[Report]) -> None:
        ended = await caller().handle(job.value, bodies.of_job, job, prepared.tool.output)
        try:
            if prepared.tool.is_measured:
                await self.measuring.end_late(started)
            await self.settle(started, ended, reports, late=True)
        except Exception as error:
            status = ended.outcome.status
            log.error("action %s ended late as %s, which could not be recorded: %s", started.action_id, status, error)
        finally:
            processes.at_work.discard(started.invocation_id)

    async def _retry(self, prepared: Prepared, failed: Started) -> Started | Result | Deferred | None:
        retry = prepared.retry
        assert retry
        pause_ms = min(retry.max_backoff_ms, retry.backoff_ms * 2 ** (failed.attempt - 1) * random.uniform(1, 1.25))
        if await caller().watch(None, pause_ms / 1000, self._cancelled(prepared.command)) == "cancelled":
            return await self.gate.withdraw(Withdraw(failed.action_id))
        return await self.begin(prepared)

    async def _await_answer(self, pending: Result, patience: float) -> float:
        """Wait until something happens to the call, and return the patience that is left."""
        this = caller()
        while patience > 0 and not this.interrupted and await self.gate.is_unanswered(pending.invocation_id or ""):
            await this.watch(None, min(patience, _POLL_SECONDS), lambda: False)
            patience -= _POLL_SECONDS
        return patience

    async def _with_readiness(self, prepared: Prepared) -> Begin:
        command, ready = prepared.command, prepared.tool.ready
        assert ready and prepared.call.tool
        if unmet := await self.gate.unmet(command):
            return command._replace(refusal=unmet)  # The check may count on what the action depends on.
        timeout_ms, cancelled = prepared.call.tool.timeout_ms, self._cancelled(command)
        answer, trouble = await caller().consult(ready, prepared.validated.value(), timeout_ms, cancelled)
        if trouble:
            answer = f"the tool's readiness check {trouble}"
        if answer is True or answer is None:
            return command
        reason = answer if isinstance(answer, str) and answer else "the tool is not ready"
        return command._replace(unready=Failure("not_actionable", reason, "actionability"))

    async def reconcile(self, prepared: Prepared, doubtful: Doubtful, cancelled: Callable[[], bool]) -> None:
        """Find out about an action in doubt that had this call's input: from its folders, or else from the tool."""
        tool, call = prepared.tool, prepared.call
        assert call.tool
        if tool.is_measured and (await self.measuring.catch_up(doubtful.action_id)).effect != "unknown":
            return
        if not tool.reconcile:
            return
        doubt = Doubt(
            action_id=doubtful.action_id, input=prepared.validated.value(), idempotency_key=call.idempotency_key
        )
        answer, trouble = await caller().consult(tool.reconcile, doubt, call.tool.timeout_ms, cancelled)
        if trouble:
            self.gate.records.input(call, secrets := set[str]())
            log.warning("the reconcile function of %s %s", tool.id, self.gate.records.message(trouble, secrets))
        elif isinstance(answer, str) and answer in ("applied", "none"):
            with suppress(IllegalTransitionError):  # Someone else settled it first, and may have tried again.
                await self.gate.reconciled(doubtful, tool.id, "applied" if answer == "applied" else "none")

    def _cancelled(self, command: Begin) -> Callable[[], bool]:
        """Tells whether the call's run has been cancelled, which does not stop a compensation."""
        return lambda: command.reach != "cancelled" and self.gate.runs.seems_cancelled(command.run_id)

    async def _restored(self, result: Result, tool: ToolSpec | None) -> Result:
        """A recorded output comes back in the type that the tool returned, where that can be done."""
        if not result.replayed or result.output is None or result.output_redacted:
            return result
        if tool is None:
            action = await caller().blocking(partial(self.gate.store.action, result.action_id))
            tool = self.registry.tools.get(action.started.tool_id or "")
        if tool and isinstance(tool.output, HintedOutput):
            return replace(result, output=await caller().handle(result.output, tool.output.restore, result.output))
        return result
