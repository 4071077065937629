"""The library's recorder interface over our tables."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.persistence import AggregateRecorder, ProcessRecorder, Tracking

from ledger._domain.event import Absent
from ledger._errors import ConflictError
from ledger._store.committer import Committer, Write
from ledger._store.database import Database, Transaction
from ledger._store.mapper import Stored
from ledger._store.search import Search

_CURSOR = "SELECT notification_id FROM tracking WHERE application_name = ?"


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
        versions = (gt or 0) + 1, _ALL if lte is None else lte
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
        found = self.database.query(_CURSOR, (application_name,))
        return found[0][0] if found else None

    def tracked(self, application_name: str, statement: str, parameters: Sequence[Any]) -> tuple[Any, list[Any]]:
        """A cursor and one row of its follower's own tables, as of one instant. With no row, each value is None."""
        both = f"SELECT ({_CURSOR}), own.* FROM (SELECT 1) one LEFT JOIN ({statement}) own ON TRUE"
        cursor, *row = self.database.query(both, (application_name, *parameters))[0]
        return cursor, row


_ALL = 2**31 - 1


class Streams(AggregateRecorder):
    """Reads an aggregate that spans several streams in one query, so that no commit can fall between them."""

    def __init__(self, select: Callable[[str], list[Stored]]) -> None:
        self._select = select

    def select_events(self, originator_id: UUID | str, **_: Any) -> list[Any]:
        return self._select(str(originator_id))

    def insert_events(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("events are saved through the application")


def track(transaction: Transaction, tracking: Tracking) -> None:
    """Move a named cursor forward, in the transaction that did the work."""
    moved = transaction.execute(
        "INSERT INTO tracking VALUES (?, ?) ON CONFLICT (application_name) DO UPDATE "
        "SET notification_id = excluded.notification_id WHERE tracking.notification_id < excluded.notification_id "
        "RETURNING 1",
        (tracking.application_name, tracking.notification_id),
    )
    if not moved:
        raise ConflictError(
            f"the cursor {tracking.application_name!r} is already at or past {tracking.notification_id}"
        )


def track_from(transaction: Transaction, after: int, tracking: Tracking) -> None:
    """As `track`, for work that holds only if the cursor is still at `after`. From 0, it starts over from anywhere."""
    name = tracking.application_name
    if after == 0:
        transaction.execute("DELETE FROM tracking WHERE application_name = ?", (name,))
    elif transaction.execute(_CURSOR, (name,)) != [(after,)]:
        raise ConflictError(f"the cursor {name!r} is no longer at {after}")
    if tracking.notification_id:
        track(transaction, tracking)
