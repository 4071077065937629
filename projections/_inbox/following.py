"""The open calls, kept up to date from the log's tail. Finding them afresh takes a pass over the whole log."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait

import orjson

from ledger import _clock as clock
from ledger._domain.invocation import ToolResolved
from ledger._store import Store
from projections._inbox.cards import Card, is_recent
from projections._oversight import SETTLING, unexpired, unsettled

LONGEST_TAIL = 5_000
"""Events. Beyond this, a search of the store is quicker than reading each."""
SHORT_LOG = 50_000
"""Events. Up to here, a reader waits for the search for doubts."""
_STRETCH, _PAUSE, _PATIENCE = 5_000, 0.001, 0.05
_ERASURE, _RESOLVED = "erasure.recorded", "tool.resolved"


class _Followed:
    def __init__(self, store: Store, find: Callable[[int], Iterable[str]], keeps: Callable[[Card, str], bool]) -> None:
        """`find` gives the actions that may have become open after a position."""
        self._store, self._find, self._keeps = store, find, keeps
        self._lock, self._cards = threading.Lock(), dict[str, Card]()
        self.head = self.erased = 0

    def cards(self) -> list[Card]:
        """As of now, oldest first."""
        with self._lock:
            # The head comes first: a call that is read as newer than it is only read again.
            head, now = self._store.head(), clock.now()
            if head != self.head:
                for action_id in self._touched(head):
                    self._cards[action_id] = Card(self._store, action_id)
                self.head = head
            self._cards = {key: card for key, card in self._cards.items() if self._keeps(card, now)}
            return sorted(self._cards.values(), key=lambda card: card.call.started.position or 0)

    def _touched(self, head: int) -> set[str]:
        if not 0 < self.head < head:
            self.erased, self._cards = head, {}
            return set(self._find(0))
        erasures = self._store.search.rows(after=self.head, through=head, topics=[_ERASURE])
        self.erased = erasures[-1].id if erasures else self.erased
        if head - self.head > LONGEST_TAIL:
            return {*self._cards, *self._find(self.head)}
        last: dict[str, tuple[str, str]] = {}
        touched = set(self._cards if erasures else ())
        for row in self._store.scan(self.head, head):
            event = orjson.loads(row.state)
            if event["type"].startswith(("tool.", "action.", "approval.")):
                stream = str(row.originator_id)
                last[stream] = event.get("action_id", stream), event["type"]
            if event["type"] == _RESOLVED:
                touched.add(event["action_id"])
        for action_id, kind in last.values():
            if action_id in self._cards or not (kind in SETTLING or kind.startswith("action.")):
                touched.add(action_id)
        return touched


class OpenCalls:
    """Every answer takes in the log up to its head, so none is ever outdated."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._asked = _Followed(
            store,
            lambda after: unexpired(store, clock.now(), after),
            lambda card, now: card.is_pending(now) or card.covers_session(now),
        )
        self._unknown = _Followed(
            store,
            self._unsettled,
            # One that still runs is kept, since it becomes a doubt with no event. A resolution may yet prove wrong.
            lambda card, now: (card.call.effect == "unknown" and not card.call.explained) or card.just_resolved(now),
        )
        self._search: Future[object] | None = None

    @property
    def erased(self) -> int:
        """No erasure lies between this position and the head at which `asked` last looked."""
        return self._asked.erased

    def asked(self) -> list[Card]:
        """The calls that are pending, or whose approval covers a session."""
        return self._asked.cards()

    def doubted(self) -> list[Card] | None:
        """None while a long stretch of the log is being searched."""
        cards, now = self.unsure(), clock.now()
        return cards and [card for card in cards if card.call.in_doubt(now)]

    def unsure(self) -> list[Card] | None:
        """The calls whose effect is unknown, or was resolved lately. None as for `doubted`."""
        with self._lock:
            if not self._search and self._store.head() - self._unknown.head > SHORT_LOG:
                self._search = self._in_background()
                wait([self._search], _PATIENCE)
            if self._search:
                if not self._search.done():
                    return None
                done, self._search = self._search, None
                done.result()  # A failure is raised to one reader, and the next tries again.
        return self._unknown.cards()

    def _unsettled(self, after: int) -> Iterator[str]:
        """A stretch at a time, with pauses, since every other page waits while a query has the connection."""
        for start in range(after, self._store.head(), _STRETCH):
            yield from unsettled(self._store, start, start + _STRETCH)
            for event in self._store.search.events(after=start, through=start + _STRETCH, topics=[_RESOLVED]):
                if isinstance(event, ToolResolved) and is_recent(event, clock.now()):
                    yield event.action_id
            time.sleep(_PAUSE)

    def _in_background(self) -> Future[object]:
        future = Future[object]()

        def run() -> None:
            try:
                future.set_result(self._unknown.cards())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="ledger: looking for doubts", daemon=True).start()
        return future
