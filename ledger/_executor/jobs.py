"""One run of a user's function, away from its caller."""

import inspect
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from ledger._executor import workers
from ledger._executor.context import ToolContext


class Job:
    __slots__ = (
        *("_lock", "_on_done", "_stop", "_stopping", "arguments", "context"),
        *("done", "duration_us", "error", "function", "isolated", "value"),
    )

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Any],
        context: ToolContext | None = None,
        *,
        isolated: bool = False,
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.context = context
        self.isolated = isolated
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.duration_us = 0
        self._lock = threading.Lock()
        self._on_done: Callable[[], object] | None = None
        self._stop: Callable[[], object] | None = None
        self._stopping = False

    def start_in_thread(self, on_done: Callable[[], object]) -> None:
        self._on_done = on_done
        variables = copy_context()
        try:
            workers.submit(lambda: variables.run(self._run), self._finish)
        except RuntimeError as error:  # No thread could be started, so the tool did not run.
            self.error = NotStartedError(str(error))
            self._finish()

    def _run(self) -> None:
        began = time.perf_counter_ns()
        try:
            if self.isolated:
                from ledger._executor.isolation import run_isolated

                self.value = run_isolated(self)
            else:
                self.value = self.call()
        except BaseException as error:
            self.error = error
        self.duration_us = (time.perf_counter_ns() - began) // 1000

    def call(self) -> Any:
        value = self.function(**self.arguments)
        return workers.await_here(value, self) if hasattr(type(value), "__await__") else value

    @property
    def is_async(self) -> bool:
        function = self.function
        return not self.isolated and (
            inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        )

    def start_on_loop(self, on_done: Callable[[], object]) -> None:
        import asyncio

        self._on_done = on_done
        self.error = NotStartedError("it was cancelled first")
        task = asyncio.ensure_future(self._run_async())
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        task.add_done_callback(lambda _: self._finish())
        self.stop_with(task.cancel)

    async def _run_async(self) -> None:
        began, self.error = time.perf_counter_ns(), None
        try:
            self.value = await self.function(**self.arguments)
        except BaseException as error:
            self.error = error
        self.duration_us = (time.perf_counter_ns() - began) // 1000

    def _finish(self) -> None:
        with self._lock:
            self.done = True
            on_done = self._on_done
        if on_done:
            on_done()

    def stop_with(self, stop: Callable[[], object]) -> None:
        """Say how this job can be stopped. If that was already asked for, it happens now."""
        with self._lock:
            self._stop, stopping = stop, self._stopping
        if stopping:
            stop()

    def stop(self) -> None:
        """Signal the tool. A coroutine is cancelled and a process killed; a thread can only be asked."""
        if self.context:
            self.context.cancel.set()
        with self._lock:
            self._stopping, stop = True, self._stop
        if stop and not self.done:
            with suppress(RuntimeError):  # Its loop has closed.
                stop()

    def hand_over(self, on_done: Callable[[], object]) -> bool:
        """Have `on_done` called when the job ends. False if it has already ended."""
        with self._lock:
            self._on_done = on_done
            return not self.done


class NotStartedError(Exception):
    """The function never began, so it had no effect."""


# An event loop holds its tasks only weakly.
_tasks: set[object] = set()
