"""The run that a call belongs to, and whether it still takes calls."""

import time
from contextlib import suppress

from ledger._domain.result import Failure
from ledger._domain.run import RunStarted, cancellation_id
from ledger._errors import StoreError
from ledger._executor import workers
from ledger._store import Store

RUN_CANCELLED = Failure("cancelled", "the run was cancelled", "cancellation")
_POLL_SECONDS = 0.2


class Scope:
    def __init__(self, store: Store, started: RunStarted, *, outlives_run: bool = False, undoing: bool = False) -> None:
        """A resume `outlives_run`, and a compensation is `undoing`, which a cancellation does not stop either."""
        self._store = store
        self.started = started
        self.run_id = started.run_id
        above = [run.started for run in store.lineage(started.parent_run_id)] if started.parent_run_id else []
        self.ancestors = tuple(run.agent for run in above)
        self._cancellations = () if undoing else tuple(cancellation_id(run.run_id) for run in (started, *above))
        self._finish = () if outlives_run or undoing else ((self.run_id, 2),)
        self.absent = (*self._finish, *((stream, 1) for stream in self._cancellations))
        """Checked inside each call's first commit, so that no call slips in after a finish or a cancellation."""
        self._cancelled = False
        self._poll_after = 0.0

    def closed(self) -> Failure | None:
        """Why the run takes no more calls."""
        if self.was_cancelled():
            return RUN_CANCELLED
        if self._finish and self._store.run(self.run_id).finished:
            return Failure("context_missing", "the run has finished; start a new one", "actionability")
        return None

    def was_cancelled(self) -> bool:
        self._cancelled = self._cancelled or any(map(self._store.latest, self._cancellations))
        return self._cancelled

    def seems_cancelled(self) -> bool:
        """Never blocks, so that a slow store cannot delay a timeout. The answer may lag by a moment."""
        if self._cancellations and time.monotonic() >= self._poll_after:
            self._poll_after = float("inf")
            workers.submit(self._poll)
        return self._cancelled

    def _poll(self) -> None:
        with suppress(StoreError):
            self.was_cancelled()
        self._poll_after = time.monotonic() + _POLL_SECONDS
