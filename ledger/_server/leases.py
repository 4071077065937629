"""Noticing that an agent has died. Renewals are kept outside the log, and a lapse is an event."""

import threading
import time
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from ledger import _clock as clock
from ledger._domain import lease
from ledger._domain.event import Event
from ledger._domain.lease import lease_id
from ledger._domain.run import RunFinished, RunStarted
from ledger._domain.times import moment, stamp
from ledger._gate import leases
from ledger._gate.journal import Journal
from ledger._runtime import run_sync
from ledger._runtime.callers import caller
from ledger._store import Store
from ledger._store.tracking import Marks

_CURSOR = "cursor"
_SWEEPS_PER_LEASE = 30
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Leases:
    """Each lease in force is a mark: when its run was last heard.

    A server counts only the silence that it has itself listened to. So one that was down, paused or cut off from its
    store gives every client time to come back, and the clocks of two servers need not agree.
    """

    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal, self._marks = store, journal, Marks(store.database, "lease:")
        self._lock, self._heard = threading.Lock(), dict[str, int]()
        self._silences: dict[str, tuple[int, float]] = {}
        """For each run, its mark and for how many seconds that has been seen to stand still."""
        self._read, self._swept = 0, time.monotonic()
        self.pause = lease.LEASE_SECONDS / _SWEEPS_PER_LEASE

    async def renew(self, run_ids: Collection[str], take: bool) -> list[str]:
        """Those that now have a lease. A run that never had one gets it only with `take`."""
        streams = [*run_ids, *map(lease_id, run_ids)]
        events = await caller().blocking(lambda: self._store.search.events(streams=streams))
        latest = {event.originator_id: event for event in events}
        held, now = [], clock.now()
        for run_id in dict.fromkeys(run_ids):
            started, last = latest.get(run_id), latest.get(lease_id(run_id))
            if isinstance(started, RunStarted) and started.authenticated and (started.leased or last or take):
                if not leases.is_held(started.leased, last):
                    await leases.take(self._store, self._journal, run_id)
                held.append(run_id)
        with self._lock:
            self._heard.update(dict.fromkeys(held, _number(now)))
        return held

    def sweep(self) -> None:
        marks, now = self._note_news(), time.monotonic()
        listened, self._swept = min(now - self._swept, 2 * self.pause), now
        before, self._silences, over = self._silences, {}, []
        for run_id, mark in marks.items():
            known, seconds = before.get(run_id, (None, 0.0))
            self._silences[run_id] = mark, seconds + listened if known == mark else 0.0
        for run_id, (mark, seconds) in self._silences.items():
            if seconds >= lease.LEASE_SECONDS and run_id not in self._heard and self._end(run_id, mark):
                over.append(run_id)
        if over:
            self._marks.change({}, over)

    def _note_news(self) -> dict[str, int]:
        """All renewals share one commit. A run's first lease follows from its start, which so costs nothing more."""
        marks, head = self._marks.all(), self._store.head()
        after = max(self._read, marks.pop(_CURSOR, 0))
        with self._lock:
            heard, self._heard = self._heard, {}
        finished = []
        for event in self._store.read(after, head, topics=["run.started", "run.finished", "lease.taken"]):
            run_id = event.run_id or ""
            if isinstance(event, RunFinished):
                heard.pop(run_id, None)
                finished += [run_id] * (marks.pop(run_id, None) is not None)
            elif _begins_a_lease(event):
                heard.setdefault(run_id, _number(event.timestamp))
        if heard or finished:
            self._marks.change(heard | {_CURSOR: head}, finished)
        self._read = head
        return marks | heard

    def _end(self, run_id: str, mark: int) -> bool:
        return run_sync(leases.lapse(self._store, self._journal, run_id, stamp(_EPOCH + mark * _MICROSECOND)))


def _begins_a_lease(event: Event) -> bool:
    """A process that opens the store itself renews nothing."""
    if isinstance(event, RunStarted):
        return bool(event.leased and event.authenticated)
    return isinstance(event, lease.LeaseTaken) and event.runner is None


def _number(time: str) -> int:
    return (moment(time) - _EPOCH) // _MICROSECOND
