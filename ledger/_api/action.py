"""An action that needs no tool: the caller's own block of code."""

import time
from collections import deque
from types import TracebackType
from typing import Any, Self

from ledger._domain.result import Failure, Outcome, Result
from ledger._errors import IllegalTransitionError, NotActionableError, OutcomeNotRecorded, ToolError
from ledger._executor import bodies
from ledger._executor.bodies import Ended
from ledger._executor.executor import Executor
from ledger._executor.intent import ActionIntent
from ledger._executor.preparing import begin_of
from ledger._gate.commands import DIRECT, Started
from ledger._runtime import run_async, run_sync
from ledger._runtime.callers import caller


class Action:
    """Use with `with` or `async with`. No policy sees it, so anything with an effect belongs in a tool.

    Leaving the block records what `complete` or `fail` said, or else a plain completion. An exception fails it.
    """

    def __init__(self, executor: Executor, run_id: str, intent: ActionIntent) -> None:
        self.id = intent.id
        self.result: Result | None = None
        """Set once the block has been left."""
        self._executor, self._run_id, self._intent = executor, run_id, intent
        self._said: Ended | None = None

    def complete(self, output: Any = None) -> None:
        self._say(bodies.returned(output))

    def fail(self, code: str, message: str) -> None:
        self._say(bodies.raised(ToolError(code, message)))

    def _say(self, ended: Ended) -> None:
        if self._said or self.result:
            raise IllegalTransitionError(f"action {self.id} already has a result")
        self._said = ended

    def __enter__(self) -> Self:
        run_sync(self._begin())
        return self

    async def __aenter__(self) -> Self:
        await run_async(self._begin())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        run_sync(self._end(error))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await run_async(self._end(error))

    async def _begin(self) -> None:
        answer = await self._executor.gate.begin(begin_of(self._run_id, self._intent, None, DIRECT, None))
        interrupt = caller().held
        if isinstance(answer, Started):
            self._started, self._began = answer, time.perf_counter_ns()
            if interrupt:
                await self._end(interrupt)
            return
        assert isinstance(answer, Result)
        self.result = answer
        if not interrupt:
            raise NotActionableError(answer)

    async def _end(self, error: BaseException | None) -> None:
        if error is None:
            ended = self._said or bodies.returned(None)
        elif is_cancellation(error):
            ended = Ended(
                Outcome("cancelled", "none", Failure("cancelled", "the action was cancelled", "cancellation"))
            )
        else:
            ended = bodies.raised(error)
        timed = ended.outcome._replace(duration_us=(time.perf_counter_ns() - self._began) // 1000)
        try:
            self.result = (await self._executor.settle(self._started, ended._replace(outcome=timed), deque())).result
        except OutcomeNotRecorded as trouble:
            self.result = trouble.result
            raise


def is_cancellation(error: BaseException) -> bool:
    """Ctrl-C, a cancelled task and the like: what is not an `Exception` is not a fault."""
    return not isinstance(error, Exception | SystemExit)
