"""Threads, event loops and processes: where a call waits, and where its tool runs. Work enters by one of two doors."""

import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any

from ledger._errors import ConfigurationError, StoreError
from ledger._runtime.callers import Caller, T, current


def run_sync(work: Coroutine[Any, Any, T], cancel: threading.Event | None = None) -> T:
    this = Caller(None if cancel is None else _checked(cancel, work))
    token = current.set(this)
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
    except StoreError as error:
        if this.held:  # The tool did not run, so the caller's wish to stop is all that is left to tell.
            raise this.held from error
        raise
    else:
        raise RuntimeError("a sync caller's work awaited something other than its caller")
    finally:
        current.reset(token)
    if this.held:
        raise this.held
    return result


async def run_async(work: Coroutine[Any, Any, T], cancel: threading.Event | None = None) -> T:
    this = _loop_caller()(None if cancel is None else _checked(cancel, work))
    token = current.set(this)
    try:
        result = await work
    except StoreError as error:
        if this.held:
            raise this.held from error
        raise
    finally:
        if current.get(None) is this:  # A task that is dropped with its loop is closed in another context.
            current.reset(token)
    if this.held:
        raise this.held
    return result


def _checked(cancel: threading.Event, work: Coroutine[Any, Any, Any]) -> threading.Event:
    if not hasattr(cancel, "is_set"):
        work.close()
        raise ConfigurationError(f"cancel must be a threading.Event, not {cancel!r}")
    return cancel


@cache
def _loop_caller() -> type[Caller]:
    from ledger._runtime.loops import LoopCaller  # A sync program should not pay for importing asyncio.

    return LoopCaller
