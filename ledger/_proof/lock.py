"""One sealer at a time, among threads and processes."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger._errors import StoreBusyError

# A POSIX lock is not inherited by a forked child, but it does not tell one process's threads apart.
_turns: dict[Path, threading.Lock] = {}
os.register_at_fork(after_in_child=_turns.clear)


@contextmanager
def locked(path: Path, wait: float) -> Iterator[None]:
    busy = StoreBusyError("another process is sealing this ledger; nothing was signed")
    turn = _turns.setdefault(path.resolve(), threading.Lock())
    if not turn.acquire(timeout=wait):
        raise busy
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            for _ in range(int(wait / 0.02) + 1):
                with suppress(BlockingIOError, PermissionError):
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
            else:
                raise busy
            yield
        finally:
            os.close(descriptor)
    finally:
        turn.release()
