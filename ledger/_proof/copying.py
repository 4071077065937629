"""Copying a ledger, live or not, between any two stores. Envelopes keep their bytes and positions."""

import os
from collections.abc import Callable
from contextlib import closing

from ledger._errors import StoreError
from ledger._proof.home import Home, Pin, Place
from ledger._proof.tables import copy_seals
from ledger._store import Store
from ledger._store.database import Transaction
from ledger._store.raw import is_empty_twin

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
    secret = dict(source.raw.meta())["secret"]
    with closing(Store(destination, secret=secret)) as target:
        ledger_id, place = source.ledger_id, Place(address or target.database.address)
        # A backup that is put back where the ledger was sealed must not hide what was lost since.
        restored = place.ledger_ids()[:1] == [ledger_id]
        # Read first, so that a source which was cut short gives a copy that is found out too.
        witnessed = Home(ledger_id).checkpoint() if restored else Place(source.database.address).witnessed(ledger_id)
        for _ in range(_TRIES):
            try:
                with target.database.transaction() as transaction, source.database.reading_beside(transaction):
                    _require_empty(transaction, target.database.location, secret)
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


def _require_empty(transaction: Transaction, location: str, secret: str) -> None:
    # An interrupted copy leaves an empty ledger with the source's identity, which may be filled.
    if not is_empty_twin(transaction, secret):
        raise StoreError(f"{location} already holds a ledger; copy to a new file, database or schema")


def _transfer(source: Store, transaction: Transaction, progress: Progress) -> int:
    # Each of these covers no more than what is read after it, so together they are a consistent past.
    copy_seals(source, transaction)
    source.raw.copy_cursors(transaction, lambda name: not name.startswith("cache:"))
    head = source.head()
    source.raw.copy_log(transaction, head, progress)
    if any(source.scan(head, topics=["erasure.recorded"])):
        raise _Overtaken
    return head
