"""A run: one agent's work on one task."""

import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, get_args

from ledger import _clock as clock
from ledger._api.action import Action, is_cancellation
from ledger._api.causes import Reasons, judge, known_causes
from ledger._api.driving import run_async, run_sync
from ledger._domain.arguments import positive, required_text
from ledger._domain.findings import CheckRecorded, CheckStatus
from ledger._domain.result import Result
from ledger._domain.run import RunEnding, RunFinished, RunStarted
from ledger._domain.text import describe
from ledger._errors import ConfigurationError, ConflictError, StoreError
from ledger._executor import approvals
from ledger._executor.context import Reporter
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.journal import log, to_write
from ledger._executor.plan import DIRECT, ActionPlan, Via
from ledger._executor.scope import Scope
from ledger._executor.services import Services
from ledger._executor.steps import Interruption, Steps, read
from ledger._executor.tool_options import Retry


class Run(Reasons):
    """Get one from `Ledger.run` or `Ledger.attach`. Threads and tasks may share it."""

    def __init__(self, services: Services, started: RunStarted, *, attached: bool = False) -> None:
        self.id = started.run_id
        self.agent = started.agent
        self._services = services
        self._scope = Scope(services.store, started)
        self._attached = attached

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.agent}>"

    def _origin(self) -> tuple[str, tuple[str, ...]]:
        return self.id, ()

    def execute(
        self,
        tool_id: str,
        input: Any = None,
        *,
        causes: Any = (),
        depends_on: Any = (),
        cancel: threading.Event | None = None,
        idempotency_key: str | None = None,
        tool_call_id: str | None = None,
        description: str | None = None,
        retry: Retry | None = None,
        wait_ms: int | None = None,
    ) -> Result:
        """Govern, run and record one call. If it needs approval, wait up to `wait_ms` for the answer.

        A `StoreError` means that the tool did not run. `OutcomeNotRecorded` means that it did.
        """
        request = ToolRequest(tool_id, input, idempotency_key=idempotency_key, tool_call_id=tool_call_id, retry=retry)
        intent = ActionIntent(description=description, causes=causes, depends_on=depends_on, tool=request)
        return self.perform(intent, cancel=cancel, wait_ms=wait_ms)

    async def aexecute(
        self,
        tool_id: str,
        input: Any = None,
        *,
        causes: Any = (),
        depends_on: Any = (),
        cancel: threading.Event | None = None,
        idempotency_key: str | None = None,
        tool_call_id: str | None = None,
        description: str | None = None,
        retry: Retry | None = None,
        wait_ms: int | None = None,
    ) -> Result:
        """As `execute`. Cancelling the task cancels the call, or just the wait for its approval, and then raises."""
        request = ToolRequest(tool_id, input, idempotency_key=idempotency_key, tool_call_id=tool_call_id, retry=retry)
        intent = ActionIntent(description=description, causes=causes, depends_on=depends_on, tool=request)
        return await self.aperform(intent, cancel=cancel, wait_ms=wait_ms)

    def perform(
        self, intent: ActionIntent, *, cancel: threading.Event | None = None, wait_ms: int | None = None
    ) -> Result:
        """As `execute`, for an intent that was made beforehand."""
        return run_sync(self._services, self._work(intent, wait_ms), cancel)

    async def aperform(
        self, intent: ActionIntent, *, cancel: threading.Event | None = None, wait_ms: int | None = None
    ) -> Result:
        return await run_async(self._services, self._work(intent, wait_ms), cancel)

    def _work(
        self, intent: ActionIntent, wait_ms: int | None = None, via: Via = DIRECT
    ) -> Callable[[Interruption], Steps[Result]]:
        if not isinstance(intent, ActionIntent) or intent.tool is None:
            raise ConfigurationError("perform takes an ActionIntent with a tool; for one without, use run.action")
        if wait_ms is not None:
            positive(wait_ms, "wait_ms")
        return lambda stop: approvals.execute(
            ActionPlan(self._services, self._scope, intent, stop, via).prepare(), wait_ms
        )

    def action(self, description: str | ActionIntent, *, causes: Any = (), depends_on: Any = ()) -> Action:
        """An action that needs no tool. Entering its block raises `NotActionableError` if it may not start."""
        if isinstance(description, ActionIntent):
            if description.tool or causes or depends_on:
                raise ConfigurationError("run.action takes an intent alone, and one without a tool")
            return Action(self._services, self._scope, description)
        description = required_text(description, "an action's description")
        intent = ActionIntent(description=description, causes=causes, depends_on=depends_on)
        return Action(self._services, self._scope, intent)

    def check(self, name: str, status: CheckStatus, *, detail: Any = None, causes: Any = ()) -> str:
        """Record a check as passed, failed or skipped, and return its id."""
        if status not in get_args(CheckStatus):
            raise ConfigurationError(f"a check's status must be 'passed', 'failed' or 'skipped', not {status!r}")
        event = CheckRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=self.id,
            status=status,
            causes=known_causes(self._services, causes) or None,
            content=self._services.redaction.content(name=required_text(name, "a check's name"), detail=detail),
        )
        self._services.journal.append([event])
        return event.originator_id

    def state_change(self, type: str, target: object) -> None:
        """Record a change that no tool reported."""
        self._services.journal.append([Reporter(self._services.redaction, self.id).change(type, target)])

    def artifact(
        self, name: str, *, uri: object = None, sha256: str | None = None, media_type: str | None = None
    ) -> str:
        """Record something that the run produced, and return its artifact id."""
        event = Reporter(self._services.redaction, self.id).artifact(
            name, uri=uri, sha256=sha256, media_type=media_type
        )
        self._services.journal.append([event])
        return event.originator_id

    def achieved(self, note: str | None = None, *, score: float | None = None) -> None:
        """The task as a whole was done. Calls that succeed do not say that."""
        judge(self._services, self.id, None, True, note, score)

    def missed(self, note: str | None = None, *, score: float | None = None) -> None:
        judge(self._services, self.id, None, False, note, score)

    def finish(self, status: RunEnding = "completed", *, message: str | None = None) -> None:
        """End the run, as leaving its block does. The first finish stands."""
        if status not in get_args(RunEnding):
            raise ConfigurationError(f"a run ends as one of {', '.join(get_args(RunEnding))}, not {status!r}")
        run_sync(self._services, lambda _: self._finish(status, message))

    def _finish(self, status: RunEnding, message: str | None) -> Steps[None]:
        if (yield from read(self._scope.was_cancelled)):
            status = "cancelled"
        content = self._services.redaction.content(message=message and message[:65536])
        event = RunFinished(
            originator_id=self.id, run_id=self.id, timestamp=clock.now(), status=status, content=content
        )
        with suppress(ConflictError):
            yield to_write([event])

    def _leave(self, error: BaseException | None) -> Steps[None]:
        if self._attached:
            return
        if error is None or (isinstance(error, SystemExit) and not error.code):
            yield from self._finish("completed", None)
            return
        try:
            yield from self._finish("cancelled" if is_cancellation(error) else "failed", describe(error))
        except StoreError as trouble:
            # The error on its way out may be an OutcomeNotRecorded, which must reach the caller.
            log.error("the end of run %s could not be recorded: %s", self.id, trouble)

    def __enter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        run_sync(self._services, lambda _: self._leave(error))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await run_async(self._services, lambda _: self._leave(error))
