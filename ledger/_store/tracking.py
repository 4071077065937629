"""The `tracking` table: named numbers, such as how far an index or a feed has followed the log."""

from collections.abc import Iterable, Mapping

from eventsourcing.persistence import Tracking

from ledger._errors import ConflictError
from ledger._store.database import Database, Transaction

CURSOR = "SELECT notification_id FROM tracking WHERE application_name = ?"
_RAISE = (
    "INSERT INTO tracking VALUES (?, ?) ON CONFLICT (application_name) DO UPDATE "
    "SET notification_id = excluded.notification_id WHERE tracking.notification_id < excluded.notification_id"
)
_OPEN = "INSERT INTO tracking VALUES (?, ?) ON CONFLICT (application_name) DO NOTHING RETURNING 1"
_SWAP = "UPDATE tracking SET notification_id = ? WHERE application_name = ? AND notification_id = ? RETURNING 1"
_DROP = "DELETE FROM tracking WHERE application_name = ?"


def cursor_of(database: Database, name: str) -> int | None:
    return next((number for (number,) in database.query(CURSOR, (name,))), None)


def track(transaction: Transaction, tracking: Tracking) -> None:
    """Move a named cursor forward, in the transaction that did the work."""
    name, position = tracking.application_name, tracking.notification_id
    if not transaction.execute(f"{_RAISE} RETURNING 1", (name, position)):
        raise ConflictError(f"the cursor {name!r} is already at or past {position}")


def track_from(transaction: Transaction, after: int, tracking: Tracking) -> None:
    """As `track`, for work that holds only if the cursor is still at `after`. From 0, it starts over from anywhere."""
    name = tracking.application_name
    if after == 0:
        transaction.execute(_DROP, (name,))
    elif transaction.execute(CURSOR, (name,)) != [(after,)]:
        raise ConflictError(f"the cursor {name!r} is no longer at {after}")
    if tracking.notification_id:
        track(transaction, tracking)


class Marks:
    """What a server must remember and the log need not. The prefix of their names must have no wildcard of LIKE."""

    def __init__(self, database: Database, prefix: str) -> None:
        self._database, self._prefix = database, prefix

    def all(self) -> dict[str, int]:
        statement = "SELECT application_name, notification_id FROM tracking WHERE application_name LIKE ?"
        rows = self._database.query(statement, (f"{self._prefix}%",))
        return {name.removeprefix(self._prefix): number for name, number in rows}

    def get(self, name: str) -> int | None:
        return cursor_of(self._database, self._prefix + name)

    def change(self, raised: Mapping[str, int], dropped: Iterable[str] = ()) -> None:
        """In one commit. No mark is lowered."""
        with self._database.transaction("tracking") as transaction:
            self._raise(transaction, raised)
            if names := [(self._prefix + name,) for name in dropped]:
                transaction.execute_many(_DROP, names)

    def swap(self, name: str, old: int | None, new: int, also: Mapping[str, int] | None = None) -> bool:
        """Set a mark, and raise others with it, unless a rival has changed it. None stands for no mark."""
        name = self._prefix + name
        with self._database.transaction("tracking") as transaction:
            won = transaction.execute(*((_OPEN, (name, new)) if old is None else (_SWAP, (new, name, old))))
            self._raise(transaction, also if won and also else {})
        return bool(won)

    def _raise(self, transaction: Transaction, raised: Mapping[str, int]) -> None:
        if raised:
            transaction.execute_many(_RAISE, [(self._prefix + name, number) for name, number in raised.items()])
