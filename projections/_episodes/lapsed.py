"""A feed's runs that will never finish. A process's death has no position, so each has a cursor of its own."""

from collections.abc import Iterator
from contextlib import suppress

from eventsourcing.persistence import Tracking

from ledger import _clock as clock
from ledger._domain.lease import SIGNS_OF_LIFE, lease_id
from ledger._domain.lookups import RUNS
from ledger._domain.run import RunFinished, RunStarted
from ledger._errors import ConflictError
from ledger._store import Store
from projections._episodes.build import Episode, episode
from projections._history.fold import load
from projections._history.presence import has_lapsed


class LapsedRuns:
    def __init__(self, store: Store, feed: str) -> None:
        self._store, self._feed = store, feed
        self._read: int | None = None
        self._watched: dict[str, RunStarted] = {}
        self._handed: dict[str, tuple[Episode | None, int]] = {}
        """By run, its episode until that is acknowledged, and the position of its last sign of life."""

    def __iter__(self) -> Iterator[Episode]:
        store = self._store
        self._catch_up()
        for run_id, started in list(self._watched.items()):
            if not (sign := store.newest(run_id, SIGNS_OF_LIFE)):
                continue
            heard = sign.position or 0
            if heard <= (store.recorder.max_tracking_id(self._cursor(run_id)) or 0) or not has_lapsed(store, started):
                continue
            history, now = load(store, run_id, children=False), clock.now()
            if history.lapsed and history.status(now) != "pending":
                self._handed[run_id] = (found := episode(store, history, now)), heard
                yield found

    def acknowledge(self, given: Episode) -> bool:
        """False for any other episode, such as that of the same run once it has finished."""
        handed, heard = self._handed.get(given.run_id, (None, 0))
        if handed is None:
            return bool(heard) and self._store.run(given.run_id).finished is None
        if given != handed and self._store.run(given.run_id).finished:
            return False
        with suppress(ConflictError):  # Another process with this name is further on.
            self._store.recorder.insert_tracking(Tracking(self._cursor(given.run_id), heard))
        self._handed[given.run_id] = None, heard
        return True

    def _cursor(self, run_id: str) -> str:
        return f"lapsed:{run_id}:{self._feed}"

    def _catch_up(self) -> None:
        """A run that took its lease after its start is watched from its first lapse."""
        store, head = self._store, self._store.head()
        if self._read is None:
            unfinished = store.search.events(filed=(RUNS, 0), through=head, stream_lacks=["run.finished"])
            events = [one for one in unfinished if isinstance(one, RunStarted) and _may_lapse(store, one)]
            self._watched = {one.run_id: one for one in events}
        else:
            for event in store.read(self._read, head, topics=["run.started", "run.finished", "lease.lapsed"]):
                if isinstance(event, RunFinished):
                    self._watched.pop(event.run_id, None)
                elif not isinstance(event, RunStarted):
                    self._watched[event.run_id or ""] = store.run(event.run_id or "").started
                elif event.leased:
                    self._watched[event.run_id] = event
        self._read = head


def _may_lapse(store: Store, started: RunStarted) -> bool:
    return bool(started.leased or (started.authenticated and store.version(lease_id(started.run_id))))
