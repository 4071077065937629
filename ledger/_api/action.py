"""An action that needs no tool: the caller's own block of code."""

import time
from types import TracebackType
from typing import Any, Self

from ledger._api.driving import run_async, run_sync
from ledger._domain.call import Call
from ledger._domain.result import Failure, Result
from ledger._errors import IllegalTransitionError, NotActionableError, OutcomeNotRecorded, StoreError, ToolError
from ledger._executor import outcomes, pipeline
from ledger._executor.draft import Draft
from ledger._executor.intent import ActionIntent
from ledger._executor.journal import to_write
from ledger._executor.plan import DIRECT, ActionPlan
from ledger._executor.scope import Scope
from ledger._executor.services import Services
from ledger._executor.steps import Interruption, Steps


class Action:
    """Use with `with` or `async with`. No policy sees it, so anything with an effect belongs in a tool.

    Leaving the block records what `complete` or `fail` said, or else a plain completion. An exception fails it.
    """

    def __init__(self, services: Services, scope: Scope, intent: ActionIntent) -> None:
        self.id = intent.id
        self.result: Result | None = None
        """Set once the block has been left."""
        self._plan = ActionPlan(services, scope, intent, Interruption(), DIRECT)
        self._outcome: outcomes.Outcome | None = None

    def complete(self, output: Any = None) -> None:
        self._say(outcomes.returned(self._plan, output))

    def fail(self, code: str, message: str) -> None:
        self._say(outcomes.raised(self._plan, ToolError(code, message)))

    def _say(self, outcome: outcomes.Outcome) -> None:
        if self._outcome or self.result:
            raise IllegalTransitionError(f"action {self.id} already has a result")
        self._outcome = outcome

    def __enter__(self) -> Self:
        run_sync(self._plan.services, self._begin)
        return self

    async def __aenter__(self) -> Self:
        await run_async(self._plan.services, self._begin)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        run_sync(self._plan.services, lambda _: self._end(error))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await run_async(self._plan.services, lambda _: self._end(error))

    def _begin(self, interruption: Interruption) -> Steps[None]:
        self._plan.interruption = interruption
        admitted = yield from pipeline.begin(self._plan)
        if isinstance(admitted, Result):
            self.result = admitted
            if not interruption.caught:
                raise NotActionableError(admitted)
            return
        self._call: Call = admitted
        self._began = time.perf_counter_ns()
        if interruption.caught:
            yield from self._end(interruption.caught)

    def _end(self, error: BaseException | None) -> Steps[None]:
        if error is None:
            outcome = self._outcome or outcomes.returned(self._plan, None)
        elif is_cancellation(error):
            failure = Failure("cancelled", "the action was cancelled", "cancellation")
            outcome = outcomes.Outcome("cancelled", "none", {}, None, failure)
        else:
            outcome = outcomes.raised(self._plan, error)
        draft = Draft(self._call)
        duration_us = (time.perf_counter_ns() - self._began) // 1000
        draft.end(outcome.status, outcome.failure, duration_us=duration_us, content=outcome.fields(None)["content"])
        self.result = draft.result(outcome.status, outcome.failure, output=outcome.output)
        try:
            yield to_write(draft.events)
        except StoreError as cause:
            raise OutcomeNotRecorded(self.result, cause) from cause


def is_cancellation(error: BaseException) -> bool:
    """Ctrl-C, a cancelled task and the like: what is not an `Exception` is not a fault."""
    return not isinstance(error, Exception | SystemExit)
