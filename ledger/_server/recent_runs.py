"""The runs that were looked at last, kept up to date from the log's tail, since a long one is slow to read."""

from dataclasses import dataclass, replace
from threading import Lock

from ledger._domain.erasure import ErasureRecorded
from ledger._domain.run import RunStarted
from ledger._store import Store
from projections._history.fold import History, fold, load
from projections._html.run_view import Reading, read

_RUNS_KEPT = 4
_LONGEST_TAIL = 10_000


@dataclass(frozen=True)
class _Kept:
    head: int
    reading: Reading


class RecentRuns:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._kept: dict[str, _Kept] = {}

    def reading(self, run_id: str, now: str) -> Reading:
        """The same as reading the run afresh."""
        # Before the head is asked for, so that what is kept is never ahead of it.
        kept, head = self._kept.get(run_id), self._store.head()
        history = (kept and self._caught_up(kept, head)) or load(self._store, run_id, through=head)
        if kept and history is kept.reading.history and kept.reading.timeless:
            kept = replace(kept, head=head)
        else:
            kept = _Kept(head, read(self._store, history.as_present(), now))
        with self._lock:
            self._kept.pop(run_id, None)
            self._kept[run_id] = kept
            if len(self._kept) > _RUNS_KEPT:
                del self._kept[next(iter(self._kept))]
        return kept.reading

    def _caught_up(self, kept: _Kept, head: int) -> History | None:
        """None if the run must be read again, or if that is the shorter way."""
        history = kept.reading.history
        events = [event for member in history.family() for event in member.events]
        if not 0 <= head - kept.head <= min(len(events), _LONGEST_TAIL):
            return None
        family: set[str | None] = {member.id for member in history.family()}
        positions = []
        for event in self._store.read(kept.head, head):
            if isinstance(event, RunStarted) and event.parent_run_id in family:
                family.add(event.run_id)
            if event.run_id in family:
                if isinstance(event, ErasureRecorded):
                    return None
                positions.append(event.position or 0)
        if not positions:
            return history
        events += self._store.search.events(positions=positions, content=True)
        return fold(events)[history.id]
