"""Comparing the index with the log."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ledger._errors import ReadOnlyStoreError, StoreError
from ledger._store import Store
from projections._index.routine import Envelope
from projections._index.rows import BATCH, TABLES, Row, implied, implied_as_of
from projections._index.writing import CURSOR, cursor_of, has_tables

_MOST = 100
_MOST_SUSPECTS = 20_000


class Difference(NamedTuple):
    position: int | None
    table: str
    problem: str


def check(store: Store) -> Iterator[Difference]:
    """The first hundred ways in which the index is not what the log implies, by position. It never writes.

    An index that is absent, has other columns, or that this role may not read, is not relied on and so cannot be wrong.
    """
    yield from Audit(store).differences()


class Audit:
    """A `check` that can share a pass over the log with someone who parses it anyway."""

    def __init__(self, store: Store) -> None:
        self._store, self._through, self._usable = store, 0, 0
        with suppress(StoreError):  # `differences` meets it again, and raises it.
            self._usable = cursor_of(store)
        self._suspects: set[tuple[int, str]] = set()
        """Rows that differ so far. One that a later stretch will change is a suspect only until then."""

    def add(self, first: int, envelopes: Sequence[Envelope]) -> None:
        """Take the envelopes from position `first` on. What cannot be used is read again by `differences`."""
        if first == self._through + 1 <= self._usable and len(self._suspects) <= _MOST_SUSPECTS:
            envelopes = envelopes[: self._usable - self._through]
            with suppress(StoreError):
                self._compare(self._through + len(envelopes), envelopes)

    def differences(self) -> Iterator[Difference]:
        store = self._store
        cursor = store.recorder.max_tracking_id(CURSOR)
        if cursor is not None and not (isinstance(cursor, int) and 0 < cursor <= store.head()):
            yield Difference(None, "tracking", f"the cursor {CURSOR} is at {cursor!r}, which is no position of the log")
            return
        if not has_tables(store):
            return
        try:
            self._finish(cursor or 0)
        except ReadOnlyStoreError:
            return
        reported = 0
        for position, table in sorted(self._suspects):
            if reported < _MOST and (problem := _confirm(store, table, position)):
                reported += 1
                yield Difference(position, table, f"{problem}; `ledger rebuild` makes the index again")

    def _finish(self, cursor: int) -> None:
        store, suspects = self._store, self._suspects
        for kind, table in TABLES.items():
            outside = _stored(store, kind, f"position < 1 OR position > ? ORDER BY position LIMIT {_MOST}", cursor)
            suspects.update((position, table) for position in outside)
        while self._through < cursor:
            self._compare(min(self._through + BATCH, cursor))
            # Memory stays flat even if every row is wrong.
            if len(suspects) > _MOST_SUSPECTS and any(_confirm(store, t, p) for p, t in sorted(suspects)[:_MOST]):
                break

    def _compare(self, through: int, envelopes: Sequence[Envelope] | None = None) -> None:
        store, after = self._store, self._through
        rows = implied(store, after, through, envelopes)
        for kind, table in TABLES.items():
            stored = _stored(store, kind, "position > ? AND position <= ?", after, through)
            expected = {row[0]: row for row in rows if type(row) is kind}
            if older := [position for position in expected if position <= after]:
                stored |= _stored(store, kind, f"position IN ({', '.join('?' * len(older))})", *older)
            for position in older if stored == expected else stored.keys() | expected.keys():
                if stored.get(position) == expected.get(position):
                    self._suspects.discard((position, table))
                else:
                    self._suspects.add((position, table))
        self._through = through


def _stored(store: Store, kind: Any, clause: str, *parameters: int) -> dict[int, tuple[Any, ...]]:
    statement = f"SELECT {', '.join(kind._fields)} FROM {TABLES[kind]} WHERE {clause}"
    return {row[0]: row for row in store.database.query(statement, parameters)}


def _confirm(store: Store, table: str, position: int) -> str | None:
    """A reader may have moved the index on since, so read the row and the cursor at one instant and judge again."""
    kind = next(kind for kind, name in TABLES.items() if name == table)
    statement = f"SELECT {', '.join(kind._fields)} FROM {table} WHERE position = ?"
    cursor, stored = store.recorder.tracked(CURSOR, statement, (position,))
    rows: list[Row] = implied_as_of(store, position - 1, position, cursor) if 0 < position <= (cursor or 0) else []
    expected = next((row for row in rows if type(row) is kind and row.position == position), None)
    if expected is None:
        return None if stored[0] is None else f"{table} has a row that the log does not imply"
    if stored[0] is None:
        return f"{table} lacks a row that the log implies"
    wrong = [name for name, has, should in zip(kind._fields, stored, expected, strict=True) if has != should]
    return f"{table} differs from the log in {', '.join(wrong)}" if wrong else None
