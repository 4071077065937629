"""Fair turns at one SQLite file. SQLite's own waiters sleep and poll, so a busy writer can starve them."""

import errno
import fcntl
import os
import threading
import time
import weakref
from queue import Empty, SimpleQueue

_GATE, _TURN, _LINE = 0, 1, 2
_SLICE_SECONDS, _LONGEST_WAIT = 0.01, 2.0
_PROMPT_SECONDS, _STREAK = 0.002, 3


class Turnstile:
    """Whoever is next holds the gate while waiting for the turn, so the last writer cannot barge back in.

    Handing over costs more than a commit. So a process that writes without pause first waits in a line, which
    lets one through every 10 ms, and the writer of the moment gets several commits in meanwhile.

    This gives only fairness between processes. SQLite's lock is what keeps writers apart.
    One thread at a time may use it.
    """

    def __init__(self, path: str) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        # Not at exit, when the last seal is still to be written.
        weakref.finalize(self, os.close, self._fd).atexit = False
        self._reset()
        self._left_at, self._streak = 0.0, 0
        _turnstiles.add(self)

    def _reset(self) -> None:
        self._requests: SimpleQueue[bool] = SimpleQueue()
        self._granted: SimpleQueue[None] = SimpleQueue()
        self._guard = threading.Lock()
        self._helping = self._queued = self._wanted = False

    def enter(self, wait: float) -> None:
        """Wait for a turn, but not for long: whoever is ahead may be a stopped process that holds nothing else."""
        self._streak = self._streak + 1 if time.monotonic() - self._left_at < _PROMPT_SECONDS else 0
        if self._queued:
            return  # The last wait ran out, and the queue has not moved since.
        try:
            fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 2, _GATE)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                self._queue_up(min(wait, _LONGEST_WAIT))

    def leave(self) -> None:
        fcntl.lockf(self._fd, fcntl.LOCK_UN, 2, _GATE)
        self._left_at = time.monotonic()

    def _queue_up(self, wait: float) -> None:
        # A blocking file lock has no timeout, so a helper thread does the blocking.
        with self._guard:
            self._wanted = self._queued = True
            self._requests.put(self._streak >= _STREAK)
            if not self._helping:
                self._helping = True
                threading.Thread(target=self._help, name="ledger-turnstile", daemon=True).start()
        try:
            self._granted.get(timeout=wait)
        except BaseException as error:
            with self._guard:
                self._wanted = False
                if not self._granted.empty():
                    self._granted.get()
                    self.leave()
            if not isinstance(error, Empty):
                raise

    def _help(self) -> None:
        while True:
            try:
                relentless = self._requests.get(timeout=5)
            except Empty:
                with self._guard:
                    if self._requests.empty():
                        self._helping = False
                        return
                continue
            try:
                if relentless:
                    fcntl.lockf(self._fd, fcntl.LOCK_EX, 1, _LINE)
                    time.sleep(_SLICE_SECONDS)
                fcntl.lockf(self._fd, fcntl.LOCK_EX, 1, _GATE)
                fcntl.lockf(self._fd, fcntl.LOCK_EX, 1, _TURN)
            except OSError:
                pass  # The kernel sees deadlocks between threads that are none. Go on without fairness.
            for byte in (_GATE, _LINE):
                fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, byte)
            with self._guard:
                self._queued = False
                if self._wanted:
                    self._granted.put(None)
                else:
                    self.leave()


_turnstiles: weakref.WeakSet[Turnstile] = weakref.WeakSet()


def _forget_the_parents_threads() -> None:
    for turnstile in _turnstiles:
        turnstile._reset()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
