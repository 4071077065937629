"""A feed's runs that will never finish. A process's death has no position, so each has a cursor of its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from eventsourcing.persistence import Tracking

from ledger import _clock as clock
from ledger._domain.action import SILENCE_SECONDS
from ledger._domain.event import Event
from ledger._domain.lease import SIGNS_OF_LIFE
from ledger._domain.lookups import RUNS
from ledger._domain.run import RunStarted
from ledger._domain.times import shifted
from ledger._errors import ConflictError
from ledger._store import Store
from projections._episodes.build import Episode
from projections._history.fold import History, load
from projections._history.presence import has_lapsed


class AbandonedRuns:
    """A run is abandoned once nobody holds it any more, or it has been silent for a day."""

    def __init__(
        self, store: Store, feed: str, revised_at: Callable[[str], int], episode: Callable[[History], Episode]
    ) -> None:
        self._store, self._feed, self._revised_at, self._episode = store, feed, revised_at, episode
        self._read: int | None = None
        self._watched: dict[str, RunStarted] = {}
        self._handed: dict[str, tuple[Episode | None, int]] = {}
        """By run, its episode until that is acknowledged, and the position of the last news of it."""

    def __iter__(self) -> Iterator[Episode]:
        store = self._store
        self._catch_up()
        for run_id, started in list(self._watched.items()):
            if not (sign := store.newest(run_id, SIGNS_OF_LIFE)):
                continue
            heard, now = max(sign.position or 0, self._revised_at(run_id)), clock.now()
            if heard <= (store.recorder.max_tracking_id(self._cursor(run_id)) or 0):
                continue
            if not (silent := now > shifted(sign.timestamp, SILENCE_SECONDS)) and not has_lapsed(store, started):
                continue
            history = load(store, run_id, children=False)
            if (
                (silent or history.lapsed)
                and not history.finished
                and history.status(now) not in ("pending", "running")
            ):
                self._handed[run_id] = (found := self._episode(history)), heard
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
        return f"abandoned:{run_id}:{self._feed}"

    def _catch_up(self) -> None:
        """An imported run needs no end to be delivered."""
        store, head = self._store, self._store.head()
        if self._read is None:
            news: Iterable[Event] = store.search.events(filed=(RUNS, 0), through=head, stream_lacks=["run.finished"])
        else:
            news = store.read(self._read, head, topics=["run.started", "run.finished"])
        for event in news:
            if not isinstance(event, RunStarted):
                self._watched.pop(event.originator_id, None)
            elif event.provenance != "imported":
                self._watched[event.run_id] = event
        self._read = head
