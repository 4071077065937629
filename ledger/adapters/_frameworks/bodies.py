"""Running a framework's handler as a tool, and what the model is told when that did not succeed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledger._content.values import NotStorableError, converted, is_large, preview, snapshot
from ledger._domain.action import RUNNER_DIED
from ledger._domain.result import Result
from ledger._errors import LedgerError, OutcomeNotRecorded, StoreError, ToolError

PAUSED = "paused"
"""The error code of a call whose own body paused the framework, which will present it again."""


class Body:
    """One run of the framework's handler. The record gets a likeness of the outcome, and the framework the original."""

    def __init__(
        self,
        handler: Callable[[], Any],
        recorded: Callable[[Any], Any],
        explained: Callable[[BaseException], ToolError | None],
    ) -> None:
        """`recorded` gives the output to store, or raises the `ToolError` that the handler's value stands for."""
        self._handler, self._recorded, self._explained = handler, recorded, explained
        self.returned: list[Any] = []
        self.error: BaseException | None = None

    def call(self) -> Any:
        self.returned, self.error = [], None
        try:
            value = self._handler()
        except BaseException as error:
            self._failed(error)
            raise
        return self._output(value)

    async def acall(self) -> Any:
        self.returned, self.error = [], None
        try:
            value = await self._handler()
        except BaseException as error:
            self._failed(error)
            raise
        return await asyncio.to_thread(self._output, value) if is_large(value) else self._output(value)

    def _failed(self, error: BaseException) -> None:
        self.error = error
        if failure := self._explained(error):
            raise failure from None

    def _output(self, value: Any) -> Any:
        self.returned = [value]
        output = self._recorded(value)
        for freeze in (snapshot, converted):
            with suppress(NotStorableError):
                return freeze(output, max_bytes=2**30)
        return {"preview": preview(output)}

    def spoke(self, result: Result) -> bool:
        """Whether the result is the handler's own. After a timeout it is not, whatever the handler did later."""
        ran = bool(self.returned) or self.error is not None
        return ran and (result.error is None or result.error.layer in ("tool", "output"))


def paused() -> ToolError:
    """Frameworks run such a body again from its start, and so require that it has changed nothing yet."""
    return ToolError(PAUSED, "the tool paused the agent, and will be called again", effect="none")


def is_the_ledgers(error: BaseException) -> bool:
    """As from a sub-agent, whose framework may have wrapped it. Telling the model would invite it to try again."""
    return isinstance(error, LedgerError) or isinstance(error.__cause__, StoreError | OutcomeNotRecorded)


def told(result: Result) -> str:
    """What the model is told of a call that did not succeed."""
    if result.error is None:
        return f"The call has not run: action {result.action_id} is waiting for approval."
    caution = " It may have taken effect, so check before repeating it." if result.effect == "unknown" else ""
    code = "in_doubt" if result.error.reason == RUNNER_DIED else result.error.code
    return f"Error ({code}): {result.error.message.rstrip('.')}.{caution}"
