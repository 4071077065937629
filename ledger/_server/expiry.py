"""Erasing the runs that have outlived the maximum retention. Servers that do so at once erase each run once."""

import time
from dataclasses import replace

from ledger import _clock as clock
from ledger._domain.retention import bounds_of, in_words
from ledger._domain.run import RunStarted
from ledger._errors import StoreError
from ledger._gate.gate import Gate
from ledger._proof.erasure import clear_files
from ledger._proof.unknown_events import retention_in_force
from ledger._runtime import run_sync
from ledger._runtime.callers import log
from ledger._watch.telling import with_kept_files

_LONGEST_PAUSE_SECONDS = 3600
_ROUNDS_PER_PERIOD = 10


class Expiry:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._store = gate, gate.store
        self._runs: dict[str, str] = {}
        """Those that may have content, each with a time that its last activity cannot lie before."""
        self._read = self._version = 0
        self._next_round = 0.0
        self._trouble: str | None = None

    def sweep(self) -> None:
        """A round is due when the retention has changed, and then hourly, or more often under a short maximum."""
        last = retention_in_force(self._store)
        if last is None or last.maximum_ms is None:
            return
        if last.originator_version != self._version or time.monotonic() >= self._next_round:
            pause = min(_LONGEST_PAUSE_SECONDS, last.maximum_ms / 1000 / _ROUNDS_PER_PERIOD)
            self._version, self._next_round = last.originator_version, time.monotonic() + pause
            try:
                self._note_news()
                now, bounds = clock.now(), bounds_of(last)
                self._erase(
                    [one for one, since in self._runs.items() if bounds.is_overdue(since, now)], last.maximum_ms
                )
            except StoreError as error:
                self._trouble = str(error)
        if self._trouble:
            raise StoreError(self._trouble)

    def _note_news(self) -> None:
        head = self._store.head()
        for event in self._store.read(self._read, head, topics=() if self._read else ["run.started"]):
            if isinstance(event, RunStarted):
                self._runs[event.run_id] = event.source_time or event.timestamp
            elif event.run_id and event.run_id not in self._runs:
                started = self._store.run(event.run_id).started
                self._runs[event.run_id] = started.source_time or started.timestamp
        self._read = head

    def _erase(self, run_ids: list[str], maximum_ms: int) -> None:
        reason = f"the maximum retention of {in_words(maximum_ms)} has passed"
        erasure, bare = run_sync(self._gate.custody.expire(run_ids, reason))
        for run_id in bare:
            del self._runs[run_id]
        if erasure.runs:
            log.info("erased %d runs, since %s", len(erasure.runs), reason)
        elif self._trouble:
            erasure = replace(erasure, residue=clear_files(self._store))
        else:
            return
        residue = run_sync(with_kept_files(self._gate, erasure)).residue
        self._trouble = residue and f"erased text may still be in the ledger's files: {residue}"
