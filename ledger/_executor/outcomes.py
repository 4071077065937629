"""Judging how a body ended: its status, its effect, and its output as JSON. This never raises."""

from typing import Any, NamedTuple

from ledger._content.values import NotStorableError, Snapshot, snapshot
from ledger._domain.result import Effect, Failure, Outcome
from ledger._domain.text import describe
from ledger._errors import ToolError
from ledger._runtime.callers import Stop
from ledger._runtime.jobs import Job, NotStartedError
from ledger._tools.contracts import BreachError, Contract

LARGEST_OUTPUT = 1024 * 1024 * 1024


class Ended(NamedTuple):
    outcome: Outcome
    output: Snapshot | None = None
    """For the record."""
    value: Any = None
    """For the caller."""


def of_job(job: Job, contract: Contract | None) -> Ended:
    if job.error is None:
        return returned(job.value, contract, job.duration_us)
    return raised(job.error, job.duration_us)


def returned(value: Any, contract: Contract | None = None, duration_us: int | None = None) -> Ended:
    # The tool finished, so whatever is wrong with its output, its effect was applied.
    frozen = None
    try:
        frozen = snapshot(value, max_bytes=LARGEST_OUTPUT)
        if contract:
            contract.check(value, frozen)
    except NotStorableError as error:
        failure = Failure("output_not_serializable", error.explain("output"), "output")
    except BreachError as error:
        failure = Failure("output_invalid", str(error), "output")
    else:
        return Ended(Outcome("succeeded", "applied", None, duration_us), frozen, value)
    return Ended(Outcome("failed", "applied", failure, duration_us), frozen)


def raised(error: BaseException, duration_us: int | None = None) -> Ended:
    code, message = "execution_failed", describe(error)
    effect: Effect = "none" if isinstance(error, NotStartedError) else "unknown"
    # A subclass may have skipped the checks of ToolError's constructor.
    if isinstance(error, ToolError) and getattr(error, "effect", None) in ("none", "applied", "unknown"):
        effect = error.effect
        if isinstance(getattr(error, "code", None), str):
            code = error.code
            message = error.message if isinstance(getattr(error, "message", None), str) else message
    return Ended(Outcome("failed", effect, Failure(code, message, "tool"), duration_us))


def stopped(
    stop: Stop, timeout_ms: int, effect: Effect, duration_us: int | None = None, abandoned: bool = False
) -> Ended:
    if stop == "timed_out":
        failure = Failure(stop, f"no result within {timeout_ms} ms", "timeout")
    else:
        failure = Failure(stop, "the call was cancelled", "cancellation")
    return Ended(Outcome(stop, effect, failure, duration_us, abandoned))
