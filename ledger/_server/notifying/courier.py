"""Bringing one destination its notices, at least once each.

Its marks in the store are a cursor, and one for each event behind that which is or may become a notice. Such a mark is
the time before which no server may send it. A server moves it ahead to claim the notice, and drops it once delivered.
"""

import threading
import time
from contextlib import suppress

from ledger import _clock as clock
from ledger._domain.invocation import ToolEvent
from ledger._errors import StoreError
from ledger._server.notifying import notices
from ledger._server.notifying.destinations import Destination, UndeliveredError
from ledger._server.notifying.notices import Notice
from ledger._server.notifying.seal_watch import SealWatch
from ledger._store import Store
from ledger._store.search import decoded
from ledger._store.tracking import Marks
from projections._oversight import SETTLING

CLAIM_SECONDS = 30
_REMINDER_SECONDS = 86_400
_LONGEST_PAUSE_SECONDS = 300
_PAGE, _STRETCH = 200, 50_000
_CURSOR, _SEAL = "cursor", "seal:"
_TOPICS = {"call.waiting": "tool.escalated", "call.in_doubt": "tool.started"}


class Courier:
    def __init__(
        self, store: Store, destination: Destination, seal: SealWatch, viewer: str, stopping: threading.Event
    ) -> None:
        self._store, self._to, self._seal, self._viewer, self._stopping = store, destination, seal, viewer, stopping
        self._marks = Marks(store.database, f"notify:{store.blind('destination', destination.address)}:")
        self._topics = [topic for kind, topic in _TOPICS.items() if kind in destination.events]
        self._pause = 0.0
        self._alarm: tuple[str, float] = "", 0.0
        """The broken seal that this server last told of, and when it may again."""
        # Before the first call is taken, a new destination starts at the present.
        self._marks.swap(_CURSOR, None, store.head())

    def make_round(self) -> None:
        if self._stopping.wait(self._pause):
            return
        try:
            # First, since a damaged log may not be readable.
            self._tell_of_the_seal()
            self._tell_of_calls()
        except UndeliveredError:
            self._pause = min(_LONGEST_PAUSE_SECONDS, 2 * self._pause or 1)
            raise
        self._pause = 0

    def _tell_of_calls(self) -> None:
        while self._read_on() and not self._stopping.is_set():
            pass
        # What failed goes last, so that a notice which is always refused holds up no other.
        queue = sorted((mark, int(name)) for name, mark in self._marks.all().items() if name.isdecimal())
        over = []
        try:
            for mark, position in queue:
                if self._stopping.is_set():
                    return
                if _is_claimed(mark, CLAIM_SECONDS):
                    continue
                found = self._store.search.events(positions=[position], stream_lacks=SETTLING)
                if not (found and isinstance(event := found[0], ToolEvent) and event.type in self._topics):
                    over.append(str(position))
                    continue
                call, now = self._store.action(event.action_id), clock.now()
                if (standing := notices.standing(event, call, now)) == "over":
                    over.append(str(position))
                elif standing == "due":
                    notice = notices.of_call(self._store, event, call, now, content=self._to.content)
                    if self._deliver(str(position), mark, notice):
                        self._marks.change({}, [str(position)])
        finally:
            if over:
                self._marks.change({}, over)

    def _read_on(self) -> bool:
        """Mark what is unsettled in the next stretch of the log, and say whether there is more."""
        store, cursor = self._store, self._marks.get(_CURSOR)
        if cursor == (head := store.head()) or not self._topics:
            return False
        after = head if cursor is None else cursor
        through = min(head, after + _STRETCH)
        rows = store.search.rows(after=after, through=through, topics=self._topics, stream_lacks=SETTLING, limit=_PAGE)
        through, now = rows[-1].id if len(rows) == _PAGE else through, clock.now()
        unsettled = {
            str(event.position): 0
            for event in decoded(rows)
            if isinstance(event, ToolEvent) and notices.standing(event, store.action(event.action_id), now) != "over"
        }
        self._marks.swap(_CURSOR, cursor, through, unsettled)
        return through < head

    def _tell_of_the_seal(self) -> None:
        if (found := self._seal.found) is None or "seal.broken" not in self._to.events:
            return
        if found.verdict != "broken":
            if self._alarm[0]:
                self._marks.change({}, [_SEAL + self._alarm[0]])
                self._alarm = "", 0.0
            return
        notice = notices.of_seal(self._store, found, clock.now(), content=self._to.content)
        if notice.id == self._alarm[0] and time.time() < self._alarm[1]:
            return
        name, until = _SEAL + notice.id, time.time() + _REMINDER_SECONDS
        try:
            mark = self._marks.get(name)
            if _is_claimed(mark, _REMINDER_SECONDS) or not self._deliver(name, mark, notice):
                self._alarm = notice.id, 0.0
                return
        except StoreError:  # A store that is too broken to keep a mark must not silence the alarm.
            self._to.send(notice, self._viewer)
        self._alarm = notice.id, until
        self._marks.change({name: int(until * 1000)})

    def _deliver(self, name: str, mark: int | None, notice: Notice) -> bool:
        """False if another server has claimed it."""
        if not self._marks.swap(name, mark, claim := int((time.time() + CLAIM_SECONDS) * 1000)):
            return False
        try:
            self._to.send(notice, self._viewer)
        except UndeliveredError:
            with suppress(StoreError):
                self._marks.swap(name, claim, int(time.time() * 1000))
            raise
        self._pause = 0
        return True


def _is_claimed(mark: int | None, seconds: float) -> bool:
    """A claim that reaches much further than any is made comes from a clock that was wrong."""
    return mark is not None and 0 < mark / 1000 - time.time() < 2 * seconds
