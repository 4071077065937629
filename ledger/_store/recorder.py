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

_COLUMNS = "e.originator_id, e.originator_version, e.topic, e.state, e.position"
_WITH_CONTENT = f"SELECT {_COLUMNS}, (SELECT body FROM contents c WHERE c.position = e.position) FROM stored_events e"
_WITHOUT_CONTENT = f"SELECT {_COLUMNS} FROM stored_events e"


class Recorder(ProcessRecorder):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.committer = Committer(database)

    def select(self, clause: str, parameters: Sequence[Any] = (), *, content: bool = True) -> list[Stored]:
        """The stored events that an SQL clause picks from `stored_events e`."""
        statement = f"{_WITH_CONTENT if content else _WITHOUT_CONTENT} {clause}"
        return [Stored(*row) for row in self.database.query(statement, parameters)]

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
    ) -> list[Stored]:
        return self.select(
            "WHERE e.originator_id = ? AND e.originator_version > ? AND e.originator_version <= ? "
            f"ORDER BY e.originator_version {'DESC' if desc else 'ASC'} LIMIT ?",
            (str(originator_id), gt or 0, _ALL if lte is None else lte, _ALL if limit is None else limit),
        )

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
        content: bool = True,
    ) -> list[Stored]:
        clause, parameters = "WHERE e.position >= ?", list[Any]([(start or 0) + (not inclusive_of_start)])
        if stop is not None:
            clause += " AND e.position <= ?"
            parameters.append(stop)
        if topics:
            clause += f" AND e.topic IN ({', '.join('?' * len(topics))})"
            parameters += topics
        return self.select(f"{clause} ORDER BY e.position LIMIT ?", [*parameters, limit], content=content)

    def max_notification_id(self) -> int:
        return int(self.database.query("SELECT max(position) FROM stored_events")[0][0] or 0)

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> NoReturn:
        raise NotImplementedError("as with the library's SQLite recorder, poll the notification log instead")

    def insert_tracking(self, tracking: Tracking) -> None:
        with self.database.transaction("tracking") as transaction:
            track(transaction, tracking)

    def max_tracking_id(self, application_name: str) -> int | None:
        found = self.database.query(
            "SELECT notification_id FROM tracking WHERE application_name = ?", (application_name,)
        )
        return int(found[0][0]) if found else None


_ALL = 2**31 - 1


class Streams(AggregateRecorder):
    """Reads an aggregate that spans several streams in one query, so that no commit can fall between them."""

    def __init__(self, select: Callable[[str], list[Stored]]) -> None:
        self._select = select

    def select_events(self, originator_id: UUID | str, **_: Any) -> list[Stored]:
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
