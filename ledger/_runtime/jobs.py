"""One run of a user's function, away from its caller.

Its threads are daemons and unlimited, so a hung tool holds up neither later calls nor exit.
"""

import inspect
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any


class Job:
    grace = 0.05
    """Seconds that it gets, once told to stop, to say what it did."""

    done = _stopping = False
    value: Any = None
    error: BaseException | None = None
    duration_us = 0
    _on_done: Callable[[], object] | None = None
    _stop: Callable[[], object] | None = None

    def __init__(
        self, function: Callable[..., Any], arguments: dict[str, Any], signal: threading.Event | None = None
    ) -> None:
        """`signal` is set when the function should stop."""
        self.function = function
        self.arguments = arguments
        self._signal = signal
        self._lock = threading.Lock()

    def start_in_thread(self, on_done: Callable[[], object]) -> None:
        self._ready(on_done)
        try:
            in_background(self._run_as_caller, self._finish)
        except RuntimeError as error:
            self._give_up(error)

    def start_anywhere(self, on_done: Callable[[], object]) -> None:
        """For our own work, which had better block its caller than not be done."""
        self._ready(on_done)
        try:
            in_background(self._run_as_caller, self._finish)
        except RuntimeError:
            self._run_as_caller()
            self._finish()

    def _ready(self, on_done: Callable[[], object]) -> None:
        """On the caller's thread, whose context variables the function is to see."""
        self._on_done, self._variables = on_done, copy_context()

    def _run_as_caller(self) -> None:
        self._variables.run(self._run)

    def _give_up(self, error: RuntimeError) -> None:
        """No thread could be started, so the function did not run."""
        self.error = NotStartedError(str(error))
        self._finish()

    def _run(self) -> None:
        began = time.perf_counter_ns()
        try:
            self.value = self.call()
        except BaseException as error:
            self.error = error
        self.duration_us = (time.perf_counter_ns() - began) // 1000

    def call(self) -> Any:
        value = self.function(**self.arguments)
        return _await_here(value, self) if hasattr(type(value), "__await__") else value

    @property
    def is_async(self) -> bool:
        function = self.function
        return inspect.iscoroutinefunction(function) or (
            not inspect.isfunction(function) and inspect.iscoroutinefunction(type(function).__call__)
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
        if self._signal:
            self._signal.set()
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


class Crew:
    """Starts jobs at once, but wakes only as many threads as they keep busy. No job waits for another to end."""

    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._thread_coming = False

    def start(self, job: Job, on_done: Callable[[], object]) -> None:
        job._ready(on_done)
        self._jobs.append(job)
        self._call_thread()

    def _call_thread(self) -> None:
        if self._jobs and not self._thread_coming:
            self._thread_coming = True
            try:
                in_background(self._work)
            except RuntimeError as error:
                self._thread_coming = False
                while job := self._next():
                    job._give_up(error)

    def _work(self) -> None:
        self._thread_coming = False
        while job := self._next():
            self._call_thread()
            job._run_as_caller()
            job._finish()

    def _next(self) -> Job | None:
        try:
            return self._jobs.popleft()
        except IndexError:
            return None


class NotStartedError(Exception):
    """The function never began, so it had no effect."""


# An event loop holds its tasks only weakly.
_tasks: set[object] = set()
_IDLE_SECONDS = 30
_Task = tuple[Callable[[], object], Callable[[], object] | None]
_idle: list[SimpleQueue[_Task]] = []
_local = threading.local()


def in_background(work: Callable[[], object], then: Callable[[], object] | None = None) -> None:
    """Run `work` on another thread. `then` follows once that thread is free again, and must not block."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="ledger-worker", daemon=True).start()
    inbox.put((work, then))


def _serve(inbox: SimpleQueue[_Task]) -> None:
    while True:
        try:
            work, then = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # Someone has just picked this thread.
            if loop := getattr(_local, "loop", None):
                loop.close()
            return
        work()
        _idle.append(inbox)
        if then:
            then()
        del work, then


def _await_here(awaitable: Awaitable[Any], job: Job) -> Any:
    """Run a coroutine on this thread's own event loop, which lasts so that a tool's clients can be reused."""
    import asyncio

    if not hasattr(_local, "loop"):
        _local.loop = asyncio.new_event_loop()
    loop = _local.loop
    task = asyncio.ensure_future(awaitable, loop=loop)
    job.stop_with(lambda: loop.call_soon_threadsafe(task.cancel))
    try:
        return loop.run_until_complete(task)
    finally:
        # What the tool left behind must not freeze here and wake up inside a later call.
        while left := asyncio.all_tasks(loop):
            for other in left:
                other.cancel()
            loop.run_until_complete(asyncio.wait(left))
        if task.cancelled():
            # Cancelling does not stop the threads that it was waiting for, and it is not over until they are.
            del _local.loop
            loop.run_until_complete(loop.shutdown_default_executor())
            loop.close()


def _forget_threads() -> None:
    _idle.clear()
    _local.__dict__.clear()


os.register_at_fork(after_in_child=_forget_threads)
