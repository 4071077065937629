"""Named numbers in the `tracking` table, for what servers and feeds must remember and the log need not."""

from collections.abc import Iterable, Mapping

from ledger._store.database import Database, Transaction

_RAISE = (
    "INSERT INTO tracking VALUES (?, ?) ON CONFLICT (application_name) DO UPDATE "
    "SET notification_id = excluded.notification_id WHERE tracking.notification_id < excluded.notification_id"
)
_OPEN = "INSERT INTO tracking VALUES (?, ?) ON CONFLICT (application_name) DO NOTHING RETURNING 1"
_SWAP = "UPDATE tracking SET notification_id = ? WHERE application_name = ? AND notification_id = ? RETURNING 1"


class Marks:
    """Those whose names start with a prefix, which must have no wildcard of LIKE."""

    def __init__(self, database: Database, prefix: str) -> None:
        self._database, self._prefix = database, prefix

    def all(self) -> dict[str, int]:
        statement = "SELECT application_name, notification_id FROM tracking WHERE application_name LIKE ?"
        rows = self._database.query(statement, (f"{self._prefix}%",))
        return {name.removeprefix(self._prefix): number for name, number in rows}

    def get(self, name: str) -> int | None:
        statement = "SELECT notification_id FROM tracking WHERE application_name = ?"
        return next((number for (number,) in self._database.query(statement, (self._prefix + name,))), None)

    def change(self, raised: Mapping[str, int], dropped: Iterable[str] = ()) -> None:
        """In one commit. No mark is lowered."""
        with self._database.transaction("tracking") as transaction:
            self._raise(transaction, raised)
            if names := [(self._prefix + name,) for name in dropped]:
                transaction.execute_many("DELETE FROM tracking WHERE application_name = ?", names)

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
