"""The statements of one append on SQLite."""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ledger._errors import ConflictError
from ledger._store.database import Absent
from ledger._store.mapper import Row

_ROWS_PER_STATEMENT = 64


def insert(connection: sqlite3.Connection, rows: Sequence[Row], absent: Absent) -> int:
    for start in range(0, len(absent), _ROWS_PER_STATEMENT):
        chunk = absent[start : start + _ROWS_PER_STATEMENT]
        if connection.execute(_any_statement(len(chunk)), sum(chunk, ())).fetchall():
            raise ConflictError("the run has ended or was cancelled")
    # SQLite gives each row the highest position plus one, and nothing is ever deleted, so there are no gaps.
    last = _insert_values(connection, _EVENTS, 4, [value for row in rows for value in row[:4]])
    contents: list[object] = []
    lookups: list[object] = []
    for position, (_, _, _, _, body, keys) in enumerate(rows, last - len(rows) + 1):
        if body is not None:
            contents += (position, body)
        for key in keys:
            lookups += (key, position)
    _insert_values(connection, "contents", 2, contents)
    _insert_values(connection, "lookups", 2, lookups)
    return last


_EVENTS = "stored_events (originator_id, originator_version, topic, state)"


@lru_cache(maxsize=_ROWS_PER_STATEMENT)
def _any_statement(count: int) -> str:
    return " UNION ALL ".join(
        ["SELECT 1 FROM stored_events WHERE originator_id = ? AND originator_version = ?"] * count
    )


def _insert_values(connection: sqlite3.Connection, table: str, width: int, values: list[Any]) -> int:
    """Many rows to a statement, because each statement gives up the interpreter lock and must win it back."""
    last = 0
    for start in range(0, len(values), width * _ROWS_PER_STATEMENT):
        chunk = values[start : start + width * _ROWS_PER_STATEMENT]
        last = connection.execute(_insert_statement(table, width, len(chunk) // width), chunk).lastrowid or 0
    return last


@lru_cache(maxsize=3 * _ROWS_PER_STATEMENT)
def _insert_statement(table: str, width: int, count: int) -> str:
    # Any failure rolls the whole transaction back, so OR ROLLBACK spares SQLite a statement journal.
    return f"INSERT OR ROLLBACK INTO {table} VALUES " + ",".join([f"({','.join('?' * width)})"] * count)
