"""Carrying out steps without blocking an event loop."""

import asyncio
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledger._executor import workers
from ledger._executor.jobs import Job
from ledger._executor.journal import Journal
from ledger._executor.steps import Interruption, Steps, T, Wait
from ledger._store.committer import Committer, Write


class _Desk:
    """One loop's traffic with other threads, gathered so that many tasks share one commit and one wake-up."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.ref(loop)
        self._mail: deque[Callable[[], object]] = deque()
        self._rung = False
        self._unflushed: dict[Committer, list[Write]] = {}

    def post(self, deliver: Callable[[], object]) -> None:
        """From any thread: call `deliver` on the loop."""
        self._mail.append(deliver)
        if not self._rung and (loop := self._loop()):
            self._rung = True
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._rung = False
        while self._mail:
            self._mail.popleft()()

    def commit(self, committer: Committer, write: Write, loop: asyncio.AbstractEventLoop) -> None:
        if not self._unflushed:
            loop.call_soon(self._flush)
        self._unflushed.setdefault(committer, []).append(write)

    def _flush(self) -> None:
        while self._unflushed:
            committer, writes = self._unflushed.popitem()
            for write in writes:
                committer.enqueue(write)
            try:
                workers.submit(committer.flush)
            except RuntimeError:  # No thread is to be had.
                committer.flush()


_desks: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Desk] = weakref.WeakKeyDictionary()


class _Driver:
    def __init__(self, journal: Journal, interruption: Interruption) -> None:
        self._journal = journal
        self._interruption = interruption
        self._loop = asyncio.get_running_loop()
        self._desk = _desks.get(self._loop) or _desks.setdefault(self._loop, _Desk(self._loop))
        self._job: Job | None = None
        self._sleeper: asyncio.Future[None] | None = None

    def _wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    def _wake_from_thread(self) -> None:
        self._desk.post(self._wake)

    async def _sleep(self) -> None:
        """Until woken. A cancellation only wakes us too, and is raised again when the record is complete."""
        self._sleeper = self._loop.create_future()
        try:
            await self._sleeper
        except asyncio.CancelledError as cancellation:
            self._interruption.caught = cancellation

    async def commit(self, write: Write) -> None:
        write.on_done = self._wake_from_thread
        self._desk.commit(self._journal.committer, write, self._loop)
        while not (write.position or write.error):
            await self._sleep()
        if write.error:
            raise write.error
        self._journal.announce(write)

    async def read(self, function: Callable[[], Any]) -> Any:
        job = Job(function, {})
        job.start_in_thread(self._wake_from_thread)
        while not job.done:
            await self._sleep()
        if job.error:
            raise job.error
        return job.value

    async def wait(self, job: Job | None, seconds: float) -> None:
        if job and job is not self._job:
            self._job = job
            if job.is_async:
                job.start_on_loop(self._wake)
            else:
                job.start_in_thread(self._wake_from_thread)
        rung: list[bool] = []
        timer = self._loop.call_later(seconds, lambda: (rung.append(True), self._wake()))  # type: ignore[func-returns-value]
        caught = self._interruption.caught
        while not (rung or (job and job.done) or (self._interruption.caught and not caught)):
            await self._sleep()
        timer.cancel()


async def drive(steps: Steps[T], journal: Journal, interruption: Interruption) -> T:
    driver = _Driver(journal, interruption)
    reply: Any = None
    failure: Exception | None = None
    while True:
        try:
            step = steps.throw(failure) if failure else steps.send(reply)
        except StopIteration as end:
            if interruption.caught:
                raise interruption.caught from None
            result: T = end.value
            return result
        reply = failure = None
        try:
            if isinstance(step, Write):
                await driver.commit(step)
            elif isinstance(step, Wait):
                await driver.wait(*step)
            else:
                reply = await driver.read(step.function)
        except Exception as error:
            failure = error
