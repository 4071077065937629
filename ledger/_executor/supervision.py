"""Waiting for a job, or for time to pass, under a limit and a cancel signal."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from ledger._domain.text import describe
from ledger._executor.jobs import Job
from ledger._executor.scope import Scope
from ledger._executor.steps import Interruption, Steps, Wait

Stop = Literal["timed_out", "cancelled"]

# A threading.Event cannot be waited for together with anything else, so it is polled.
_EVENT_SLICE, _SLICE = 0.01, 0.1
_GRACE, _KILL_GRACE = 0.05, 2.0


def watch(job: Job | None, seconds: float, scope: Scope, interruption: Interruption) -> Steps[Stop | None]:
    """None if the job ended by itself. Without a job, this is a pause that a cancellation cuts short."""
    deadline = time.monotonic() + seconds
    longest = _SLICE if interruption.event is None else _EVENT_SLICE
    while seconds > 0:
        waited = min(seconds, longest)
        yield Wait(job, waited)
        if job and job.done:
            return None
        if interruption or scope.seems_cancelled():
            return "cancelled"
        # Counting the slices too keeps the limit where a test has frozen the clock.
        seconds = min(deadline - time.monotonic(), seconds - waited)
    return "timed_out"


def supervise(job: Job, timeout_ms: int, scope: Scope, interruption: Interruption) -> Steps[Stop | None]:
    """Run a job. One that has to be stopped gets a moment to say what it did."""
    stop = yield from watch(job, timeout_ms / 1000, scope, interruption)
    if stop:
        job.stop()
        yield Wait(job, _KILL_GRACE if job.isolated else _GRACE)
    return stop


def consult(
    function: Callable[[Any], Any], argument: object, timeout_ms: int, scope: Scope, interruption: Interruption
) -> Steps[tuple[Any, str | None]]:
    """A sync or async callback's answer, or else what kept it from answering."""
    job = Job(partial(function, argument), {})
    if stop := (yield from supervise(job, timeout_ms, scope, interruption)):
        return None, "was cancelled" if stop == "cancelled" else f"gave no answer within {timeout_ms} ms"
    return job.value, f"raised {describe(job.error)}" if job.error else None
