"""Verifying the ledger now and then. A process of its own does it, so that it takes no time from the calls."""

import os
import subprocess
import sys
import time
from contextlib import suppress

from ledger._errors import LedgerError
from ledger._runtime.callers import log
from ledger._server.service import Service
from projections._verify import Verification

PAUSE_SECONDS = 30.0
_REST = 30
"""After a check it rests this many times as long as that took."""


class SealWatch:
    def __init__(self, service: Service) -> None:
        self._service, self._pause = service, 0.0
        self.found: Verification | None = None
        """By the last check."""

    def check(self) -> None:
        if self._service.stopping.wait(self._pause):
            return
        self._pause, began = PAUSE_SECONDS, time.monotonic()
        if (found := self._verify()) is None:
            return
        self._pause = max(PAUSE_SECONDS, _REST * (time.monotonic() - began))
        if found.verdict == "broken" and not (self.found is not None and self.found.verdict == "broken"):
            log.error("the ledger fails verification: %s; run `ledger verify`", found.problem)
        self.found = found

    def _verify(self) -> Verification | None:
        """None if the server stops first."""
        command = [sys.executable, "-P", "-m", "ledger", "verify", "--json"]
        # The address may hold a password.
        environment = os.environ | {"LEDGER_DB": self._service.store.reopened_by}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, worker.pid, 5)
            while not self._service.stopping.is_set():
                with suppress(subprocess.TimeoutExpired):
                    report, complaint = worker.communicate(timeout=0.2)
                    if report:
                        return Verification.model_validate_json(report)
                    raise LedgerError(complaint.decode(errors="replace").strip() or "the check was killed")
            worker.kill()
        return None
