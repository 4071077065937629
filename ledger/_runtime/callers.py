"""One pipeline for sync and async callers.

The executor and the gate are coroutines, and they wait only through the current `Caller`. On an event loop that really
suspends them. For a sync caller it just blocks, so the coroutine runs to its end in one step, with no loop at all.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, TypeVar

from ledger._domain.text import describe
from ledger._runtime.jobs import Job

T = TypeVar("T")
Item = TypeVar("Item")
Stop = Literal["timed_out", "cancelled"]

log = logging.getLogger("ledger")

# A threading.Event cannot be waited for together with anything else, so it is polled.
_EVENT_SLICE, _SLICE = 0.01, 0.1


class Caller:
    """A caller that blocks its thread. Ctrl-C is held back until the call's record is whole."""

    __slots__ = ("_cancel", "_finished", "_job", "held")

    def __init__(self, cancel: threading.Event | None) -> None:
        self._cancel = cancel
        self._job: Job | None = None
        self.held: BaseException | None = None

    @property
    def interrupted(self) -> bool:
        return self.held is not None or (self._cancel is not None and self._cancel.is_set())

    def hold(self, interrupt: BaseException) -> None:
        self.held = interrupt

    async def blocking(self, function: Callable[[], T]) -> T:
        """Call something that may take a while, such as a read of the store."""
        return function()

    async def handle(self, value: object, function: Callable[..., T], *arguments: Any) -> T:
        """Call something whose time grows with the value. A large one is kept off an event loop."""
        return function(*arguments)

    async def together(self, function: Callable[[list[Item]], list[T]], item: Item) -> T:
        """As `blocking`, but tasks that come at the same moment share one call of the function."""
        return function([item])[0]

    async def wait(self, job: Job | None, seconds: float) -> None:
        """Start the job unless it has started, and return when it is done or the time is up."""
        try:
            if job is None:
                time.sleep(seconds)
                return
            if job is not self._job:
                self._job, self._finished = job, threading.Lock()
                self._finished.acquire()
                job.start_in_thread(self._finished.release)
            if not job.done:
                self._finished.acquire(True, seconds)
        except BaseException as interrupt:  # Ctrl-C, or whatever a signal handler raised.
            self.held = interrupt

    async def watch(self, job: Job | None, seconds: float, cancelled: Callable[[], bool]) -> Stop | None:
        """None if the job ended by itself. Without a job, this is a pause that a cancellation cuts short."""
        deadline = time.monotonic() + seconds
        longest = _SLICE if self._cancel is None else _EVENT_SLICE
        while seconds > 0:
            waited = min(seconds, longest)
            await self.wait(job, waited)
            if job and job.done:
                return None
            if self.interrupted or cancelled():
                return await self._stop(job, "cancelled")
            # Counting the slices too keeps the limit where a test has frozen the clock.
            seconds = min(deadline - time.monotonic(), seconds - waited)
        return await self._stop(job, "timed_out")

    async def _stop(self, job: Job | None, why: Stop) -> Stop:
        if job:
            job.stop()
            await self.wait(job, job.grace)
        return why

    async def consult(
        self, function: Callable[[Any], Any], argument: object, timeout_ms: int, cancelled: Callable[[], bool]
    ) -> tuple[Any, str | None]:
        """A sync or async callback's answer, or else what kept it from answering."""
        job = Job(partial(function, argument), {})
        if stop := await self.watch(job, timeout_ms / 1000, cancelled):
            return None, "was cancelled" if stop == "cancelled" else f"gave no answer within {timeout_ms} ms"
        return job.value, f"raised {describe(job.error)}" if job.error else None


current: ContextVar[Caller] = ContextVar("ledger_caller")
caller = current.get
