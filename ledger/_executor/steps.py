"""What the pipeline asks of a driver. It yields these, so it is written once for sync and async callers."""

import threading
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from ledger._executor.jobs import Job
from ledger._store.committer import Write

T = TypeVar("T")


class Read(NamedTuple):
    """Call something that may block on the store, and send back its value."""

    function: Callable[[], Any]


class Wait(NamedTuple):
    """Start the job unless it has started, and return when it is done or the time is up."""

    job: Job | None
    seconds: float


Steps = Generator[Write | Read | Wait, Any, T]
"""A yielded `Write` is committed whole, whatever interrupts the caller. An error is thrown back in."""


def read(function: Callable[..., T], *arguments: Any) -> Steps[T]:
    value: T = yield Read(lambda: function(*arguments))
    return value


class Interruption:
    """The caller's wish to stop: its `cancel` event, or the Ctrl-C or task cancellation that a driver caught."""

    __slots__ = ("caught", "event")

    def __init__(self, event: threading.Event | None = None) -> None:
        self.event = event
        self.caught: BaseException | None = None
        """Raised again once the call's record is complete."""

    def __bool__(self) -> bool:
        return self.caught is not None or (self.event is not None and self.event.is_set())
