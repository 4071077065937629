"""Who runs a call, under which trace, and whether an attempt may still be at work."""

import os
import sys
from contextlib import suppress
from functools import cache

from ledger._domain.ids import derived_id
from ledger._domain.invocation import Invocation
from ledger._domain.text import label

at_work: set[str] = set()
"""The invocations whose tools are running in this process."""
identity = ""
"""`host:pid:birth` of this process."""


def _birth(pid: int) -> str:
    """When the process began, in ticks since boot, which no change of the clock moves. Empty without /proc."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[19].decode()
    except (OSError, IndexError):
        return ""


def current_span() -> tuple[str | None, str | None]:
    """The ids of the active OpenTelemetry trace and span. If nobody has imported it, none can be active."""
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span().get_span_context() if trace and hasattr(trace, "get_current_span") else None
    return (f"{span.trace_id:032x}", f"{span.span_id:016x}") if span and span.is_valid else (None, None)


def may_be_alive(attempt: Invocation, now: str) -> bool:
    """Whether its tool could still have an effect. On this host we look; of another we can only infer."""
    started, outcome = attempt.started, attempt.outcome
    if started is None or attempt.late or (outcome and not outcome.abandoned):
        return False
    if attempt.status(now) == "running":
        return True
    seen = is_at_work(attempt)
    # A live runner records a timeout at the deadline, so silence means that it died.
    return outcome is not None and attempt.resolved is None if seen is None else seen


def is_at_work(attempt: Invocation) -> bool | None:
    """Whether the process that started it is still there, and in ours, still busy with it. None if we cannot look."""
    runner = attempt.started.runner if attempt.started else None
    if runner == identity:
        return attempt.id in at_work
    host, pid, birth = runner.rsplit(":", 2) if runner else ("", "", "")
    return _is_running(int(pid)) and _birth(int(pid)) in ("", birth) if host == identity.rsplit(":", 2)[0] else None


def has_died(attempt: Invocation) -> bool:
    ours = attempt.started is not None and attempt.started.runner == identity
    return not (ours or attempt.over) and is_at_work(attempt) is False


@cache
def place() -> str:
    """`machine:boot:namespace`, as digests, each empty if unknown. Containers may share a name but not their pids."""
    found = ["", "", ""]
    for index, path in enumerate(("/etc/machine-id", "/proc/sys/kernel/random/boot_id")):
        with suppress(OSError), open(path, errors="replace") as file:
            found[index] = file.read().strip()
    with suppress(OSError):
        found[2] = os.readlink("/proc/self/ns/pid")
    return ":".join(part and derived_id("place", part)[-12:] for part in found)


def is_gone(runner: str | None, where: str | None) -> bool:
    """Whether that process is known to have ended. False wherever we cannot look."""
    if not (runner and where) or runner == identity or runner.count(":") < 2 or where.count(":") != 2:
        return False
    host, pid, birth = runner.rsplit(":", 2)
    if host != identity.rsplit(":", 2)[0] or not (pid.isdecimal() and 0 < int(pid) < 2**31):
        return False
    if where != place():
        (machine, boot, _), (our_machine, our_boot, _) = where.split(":"), place().split(":")
        return bool(machine and boot and our_boot) and machine == our_machine and boot != our_boot
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # It is another user's, which /proc may hide.
        return _birth(int(pid)) not in ("", birth)
    return not _is_running(int(pid)) or _birth(int(pid)) not in ("", birth)


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True


def _start_afresh() -> None:
    global identity
    at_work.clear()
    place.cache_clear()
    identity = f"{label(os.uname().nodename)}:{os.getpid()}:{_birth(os.getpid())}"


_start_afresh()
os.register_at_fork(after_in_child=_start_afresh)
