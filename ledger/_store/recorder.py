"""The library's recorder interface over our tables."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.persistence import AggregateRecorder, ProcessRecorder, Tracking

from ledger._domain.event import Absent
from ledger._store.committer import Committer, Write
from ledger._store.database import Database, Transaction
from ledger._store.mapper import Stored
from ledger._store.search import Search
from ledger._store.tracking import CURSOR, cursor_of, track

_LAST_VERSION = 2**31 - 1


class Recorder(ProcessRecorder):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.committer = Committer(database)
        self.search = Search(database)

    def insert_events(
        self,
        stored_events: Sequence[Any],
        *,
        absent: Absent = (),
        transaction: Transaction | None = None,
        on_interrupt: Callable[[BaseException], None] | None = None,
        numbered: bool = True,
        **_: Any,
    ) -> Sequence[int] | None:
        """Commit the rows, or add them to a transaction. With `on_interrupt`, a first Ctrl-C goes there, and waits.

        Unless the rows are to be `numbered`, the library is spared making a recording of each.
        """
        if transaction:
            last = transaction.append(stored_events, absent)
        else:
            write = Write(stored_events, absent)
            try:
                last = self.committer.commit(write)
            except (KeyboardInterrupt, SystemExit) as interrupt:
                if on_interrupt is None:
                    raise
                on_interrupt(interrupt)
                # The same bytes again, which adds nothing if they did get in.
                last = write.position or self.committer.commit(write)
        return range(last - len(stored_events) + 1, last + 1) if numbered else None

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[Any]:
        versions = (gt or 0) + 1, _LAST_VERSION if lte is None else lte
        streams = [str(originator_id)]
        return self.search.rows(streams=streams, versions=versions, newest_first=desc, limit=limit, content=True)

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
        content: bool = False,
    ) -> list[Any]:
        after = (start or 0) - inclusive_of_start
        return self.search.rows(after=after, through=stop, topics=topics or None, limit=limit, content=content)

    def max_notification_id(self) -> int:
        return int(self.database.query("SELECT max(position) FROM stored_events")[0][0] or 0)

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> NoReturn:
        raise NotImplementedError("as with the library's SQLite recorder, poll the notification log instead")

    def insert_tracking(self, tracking: Tracking) -> None:
        with self.database.transaction("tracking") as transaction:
            track(transaction, tracking)

    def max_tracking_id(self, application_name: str) -> int | None:
        return cursor_of(self.database, application_name)

    def tracked(self, application_name: str, statement: str, parameters: Sequence[Any]) -> tuple[Any, list[Any]]:
        """A cursor and one row of its follower's own tables, as of one instant. With no row, each value is None."""
        both = f"SELECT ({CURSOR}), own.* FROM (SELECT 1) one LEFT JOIN ({statement}) own ON TRUE"
        cursor, *row = self.database.query(both, (application_name, *parameters))[0]
        return cursor, row


class Streams(AggregateRecorder):
    """Reads an aggregate that spans several streams in one query, so that no commit can fall between them."""

    def __init__(self, select: Callable[[str], list[Stored]]) -> None:
        self._select = select

    def select_events(self, originator_id: UUID | str, **_: Any) -> list[Any]:
        return self._select(str(originator_id))

    def insert_events(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("events are saved through the application")
