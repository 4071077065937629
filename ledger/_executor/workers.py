"""Threads for tools. They are daemons and unlimited, so a hung tool holds up neither later calls nor exit."""

import os
import threading
from collections.abc import Awaitable, Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger._executor.jobs import Job

_IDLE_SECONDS = 30
_Task = tuple[Callable[[], object], Callable[[], object] | None]
_idle: list[SimpleQueue[_Task]] = []
_local = threading.local()


def submit(work: Callable[[], object], then: Callable[[], object] | None = None) -> None:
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


def await_here(awaitable: Awaitable[Any], job: "Job") -> Any:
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
