"""Copying a ledger, live or not, between any two stores. Envelopes keep their bytes and positions."""

import os
from collections.abc import Callable
from contextlib import closing

from ledger._errors import StoreError
from ledger._proof.home import Home, Pin, Place
from ledger._store import Store
from ledger._store.database import Database, Transaction

_EVENTS = "position, originator_id, originator_version, topic, state"
_PAGE, _CONTENT_PAGE = 2000, 100
_TRIES = 3

Progress = Callable[[int, int], object]


class _Overtaken(Exception):
    """Content was erased while it was being copied."""


def copy(
    source: Store,
    destination: str | os.PathLike[str],
    progress: Progress = lambda done, total: None,
    *,
    address: str | None = None,
) -> int:
    """Copy the log as it stands, in one transaction, and return how many events that was. Caches are left out.

    `address` is where the copy will live, if it is to be moved.
    """
    (secret,) = source.database.query("SELECT value FROM ledger_meta WHERE name = 'secret'")[0]
    with closing(Store(destination, secret=secret)) as target:
        ledger_id, place = source.ledger_id, Place(address or target.database.address)
        # A backup that is put back where the ledger was sealed must not hide what was lost since.
        restored = place.ledger_ids()[:1] == [ledger_id]
        # Read first, so that a source which was cut short gives a copy that is found out too.
        witnessed = Home(ledger_id).checkpoint() if restored else Place(source.database.address).witnessed(ledger_id)
        for _ in range(_TRIES):
            try:
                with target.database.transaction() as transaction:
                    _require_empty(transaction, target.database, secret)
                    head = _transfer(source, transaction, progress)
            except _Overtaken:
                continue
            try:
                place.pin(ledger_id, Pin(head, witnessed))
            except OSError:
                if witnessed:  # A machine that never signed need not have a LEDGER_HOME.
                    raise
            return head
    raise StoreError("the source kept being erased from during the copy, so nothing was copied; try again")


def _require_empty(transaction: Transaction, target: Database, secret: str) -> None:
    # An interrupted copy leaves an empty ledger with the source's identity, which may be filled.
    ours = transaction.execute("SELECT 1 FROM ledger_meta WHERE name = 'secret' AND value = ?", (secret,))
    if not ours or transaction.execute("SELECT 1 FROM stored_events LIMIT 1"):
        raise StoreError(f"{target.location} already holds a ledger; copy to a new file, database or schema")


def _transfer(source: Store, transaction: Transaction, progress: Progress) -> int:
    query = source.database.query
    # Each of these covers no more than what is read after it, so together they are a consistent past.
    _insert(transaction, "checkpoints", query("SELECT signer, note FROM checkpoints"))
    cursors = query("SELECT application_name, notification_id FROM tracking")
    _insert(transaction, "tracking", [row for row in cursors if not row[0].startswith("cache:")])
    page = -1
    while marks := query("SELECT page, marks FROM leaf_marks WHERE page > ? ORDER BY page LIMIT 500", (page,)):
        _insert(transaction, "leaf_marks", marks)
        page = marks[-1][0]
    head = source.head()
    for table, columns, size in (("stored_events", _EVENTS, _PAGE), ("contents", "position, body", _CONTENT_PAGE)):
        position = 0
        select = f"SELECT {columns} FROM {table} WHERE position > ? AND position <= ? ORDER BY position LIMIT {size}"
        while rows := query(select, (position, head)):
            _insert(transaction, table, rows)
            position = rows[-1][0]
            progress(position + head * (table == "contents"), 2 * head)
    select, last = "SELECT key, position FROM lookups {} ORDER BY key, position LIMIT " + str(_PAGE), ()
    while rows := query(select.format("WHERE (key, position) > (?, ?)" if last else ""), last):
        _insert(transaction, "lookups", [row for row in rows if row[1] <= head])
        last = rows[-1]
    if any(source.scan(head, topics=["erasure.recorded"])):
        raise _Overtaken
    return head


def _insert(transaction: Transaction, table: str, rows: list[tuple[object, ...]]) -> None:
    if rows:
        transaction.execute_many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
