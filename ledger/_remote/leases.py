"""Telling the server that this process still holds its runs. One request in the background serves them all."""

import os
import threading
import time
from contextlib import suppress

from ledger._domain import lease
from ledger._domain.action import SILENCE_SECONDS
from ledger._errors import LedgerError
from ledger._remote.connection import Connection

_RENEWALS_PER_LEASE = 4
_MOST_AT_ONCE = 1000


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._start_afresh()

    def _start_afresh(self) -> None:
        """A fork holds none of its parent's runs until it works in them, or a helper would keep a dead run alive."""
        self._pid, self._lock, self._renewing = os.getpid(), threading.Lock(), False
        self._used: dict[str, float] = {}

    def hold(self, run_id: str) -> None:
        """It never blocks. The server says if the run is one that has no lease."""
        if self._pid != os.getpid():
            self._start_afresh()
        with self._lock:
            self._used[run_id] = time.monotonic()
            if not self._renewing:
                with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                    threading.Thread(target=self._keep_up, name="ledger-leases", daemon=True).start()
                    self._renewing = True

    def release(self, run_id: str | None = None) -> None:
        """One run, or all."""
        if self._pid == os.getpid():
            with self._lock:
                self._used.pop(run_id, None) if run_id else self._used.clear()

    def _keep_up(self) -> None:
        while True:
            time.sleep(lease.LEASE_SECONDS / _RENEWALS_PER_LEASE)
            with self._lock:
                # After so long a silence a run reads as unknown anyway.
                oldest = time.monotonic() - SILENCE_SECONDS
                self._used = {run_id: at for run_id, at in self._used.items() if at > oldest}
                if not (held := list(self._used)):
                    self._renewing = False
                    return
            for start in range(0, len(held), _MOST_AT_ONCE):
                some = held[start : start + _MOST_AT_ONCE]
                with suppress(LedgerError):
                    for run_id in set(some) - set(self._connection.send("renew", {"runs": some}, patience=0)["value"]):
                        self.release(run_id)
