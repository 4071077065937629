"""Who runs a call, and whether an attempt may still be at work."""

import os
from functools import lru_cache

from ledger._domain.invocation import Invocation, ToolLateOutcome, ToolOutcome, ToolResolved, ToolStarted
from ledger._domain.text import label

at_work: set[str] = set()
"""The invocations whose tools are running in this process."""
os.register_at_fork(after_in_child=at_work.clear)


def identity() -> str:
    return _identity(os.getpid())


@lru_cache(maxsize=1)
def _identity(pid: int) -> str:
    return f"{label(os.uname().nodename)}:{pid}:{_birth(pid)}"


def _birth(pid: int) -> str:
    """When the process began, in ticks since boot, which no change of the clock moves. Empty without /proc."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[19].decode()
    except (OSError, IndexError):
        return ""


def may_be_alive(attempt: Invocation, now: str) -> bool:
    """Whether its tool could still have an effect. On this host we look; of another we can only infer."""
    started, outcome = attempt.find(ToolStarted), attempt.find(ToolOutcome)
    if started is None or attempt.find(ToolLateOutcome) or (outcome and not outcome.abandoned):
        return False
    if attempt.status(now) == "running":
        return True
    if started.runner == identity():
        return attempt.id in at_work
    host, pid, birth = started.runner.rsplit(":", 2) if started.runner else ("", "", "")
    if host == identity().rsplit(":", 2)[0]:
        return _is_running(int(pid)) and _birth(int(pid)) in ("", birth)
    # A live runner records a timeout at the deadline, so silence means that it died.
    return outcome is not None and attempt.find(ToolResolved) is None


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True
