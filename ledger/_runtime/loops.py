"""A caller on an event loop. The tasks that commit in the same turn of the loop share one transaction."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ledger._content.values import is_large
from ledger._runtime.callers import Caller, Item, T
from ledger._runtime.jobs import Crew, Job

Wake = Callable[[], object]


class _Shared:
    """One call of a function, for the items that several tasks have handed in."""

    def __init__(self, function: Callable[[list[Any]], list[Any]]) -> None:
        self.items: list[Any] = []
        self.sleepers: list[Wake] = []
        self.job = Job(partial(function, self.items), {})

    def wake(self) -> None:
        for wake in self.sleepers:
            wake()


class _Mailbox:
    """One loop's traffic with other threads. Each hand-over costs more than a call's own work, so they are shared."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.ref(loop)
        self._mail: deque[Wake] = deque()
        self._rung = False
        self.crew = Crew()
        self._shared: dict[object, _Shared] = {}

    def post(self, deliver: Wake) -> None:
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

    def share(self, function: Callable[[list[Any]], list[Any]]) -> _Shared:
        if not self._shared:
            asyncio.get_running_loop().call_soon(self._send)
        return self._shared.get(function) or self._shared.setdefault(function, _Shared(function))

    def _send(self) -> None:
        """The tasks that were ready have had their turn."""
        shared, self._shared = self._shared, {}
        for call in shared.values():
            call.job.start_anywhere(partial(self.post, call.wake))


_mailboxes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = weakref.WeakKeyDictionary()


class LoopCaller(Caller):
    """Never blocks the loop. The task's cancellation is held back until the call's record is whole."""

    __slots__ = ("_loop", "_mailbox", "_sleeper")

    def __init__(self, cancel: threading.Event | None) -> None:
        super().__init__(cancel)
        self._loop = loop = asyncio.get_running_loop()
        self._mailbox = _mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox(loop))
        self._sleeper: asyncio.Future[None] | None = None

    def _wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def _sleep(self) -> None:
        self._sleeper = self._loop.create_future()
        try:
            await self._sleeper
        except asyncio.CancelledError as cancellation:
            self.held = cancellation

    async def _value_of(self, job: Job) -> Any:
        while not job.done:
            await self._sleep()
        if job.error:
            raise job.error
        return job.value

    async def blocking(self, function: Callable[[], T]) -> T:
        job = Job(function, {})
        job.start_anywhere(partial(self._mailbox.post, self._wake))
        value: T = await self._value_of(job)
        return value

    async def handle(self, value: object, function: Callable[..., T], *arguments: Any) -> T:
        return await self.blocking(partial(function, *arguments)) if is_large(value) else function(*arguments)

    async def together(self, function: Callable[[list[Item]], list[T]], item: Item) -> T:
        shared = self._mailbox.share(function)
        place = len(shared.items)
        shared.items.append(item)
        shared.sleepers.append(self._wake)
        value: T = (await self._value_of(shared.job))[place]
        return value

    async def wait(self, job: Job | None, seconds: float) -> None:
        wake, held = self._wake, self.held
        if job and job is not self._job:
            self._job = job
            if job.is_async:
                job.start_on_loop(wake)
            else:
                self._mailbox.crew.start(job, partial(self._mailbox.post, wake))

        def ring() -> None:
            timer.cancel()
            wake()

        timer = self._loop.call_later(seconds, ring)
        while not (timer.cancelled() or (job and job.done) or (self.held and not held)):
            await self._sleep()
        timer.cancel()
