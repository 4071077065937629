"""The statements of one append on SQLite.

Each statement gives up the interpreter lock and must win it back, so there are as few as can be.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

from ledger._domain.event import Absent
from ledger._errors import ConflictError
from ledger._store.mapper import Row
from ledger._store.shapes import Shapes, Slots

ENDED = "the run has ended or was cancelled"
# SQLite gives each row the highest position plus one, and nothing is ever deleted, so there are no gaps.
_EVENTS = "stored_events (originator_id, originator_version, topic, state)"
_EXISTING = "SELECT 1 FROM stored_events WHERE originator_id = {} AND originator_version = {}"
_ROWS_PER_STATEMENT = 64


class Appender:
    """Commits on one connection, in one statement where the write has a usual shape."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        self._shapes = Shapes(partial(_make_procedure, connection, count()))
        self._landed: dict[int, int] = {}
        connection.create_function("landed", 2, self._landed.__setitem__)
        connection.execute("PRAGMA temp_store=MEMORY")

    def commit(self, rows: Sequence[Row], absent: Absent) -> int:
        statement, values = self._shapes.fit(rows, absent)
        if statement:
            self._cursor.execute(statement, values)
            return self._landed[0]
        self._cursor.execute("BEGIN IMMEDIATE")
        position = insert(self._connection, rows, absent)
        self._cursor.execute("COMMIT")
        return position


def _make_procedure(connection: sqlite3.Connection, numbers: Iterator[int], slots: Slots) -> str:
    """SQLite has no procedures, but a trigger on a view is one. Both are temporary, so the file never holds them."""
    steps = []
    for event in slots.absent:
        steps.append(f"SELECT RAISE(ROLLBACK, '{ENDED}') FROM ({_EXISTING.format(*(f'new.v{n}' for n in event))})")
    for row in slots.rows:
        steps.append(f"INSERT INTO {_EVENTS} VALUES ({', '.join(f'new.v{n}' for n in row.event)})")
        steps += [f"INSERT INTO lookups VALUES (new.v{n}, last_insert_rowid())" for n in row.keys]
        if row.body:
            steps.append(f"INSERT INTO contents VALUES (last_insert_rowid(), new.v{row.body})")
    steps.append("SELECT landed(0, last_insert_rowid())")  # It is forgotten when the trigger ends.
    name, columns = f"append_{next(numbers)}", ", ".join(f"NULL AS v{n + 1}" for n in range(slots.width))
    connection.execute(f"CREATE TEMP VIEW {name} AS SELECT {columns}")
    connection.execute(f"CREATE TEMP TRIGGER {name} INSTEAD OF INSERT ON {name} BEGIN {'; '.join(steps)}; END")
    return _insert_statement(name, slots.width, 1)


def insert(connection: sqlite3.Connection, rows: Sequence[Row], absent: Absent) -> int:
    for start in range(0, len(absent), _ROWS_PER_STATEMENT):
        chunk = absent[start : start + _ROWS_PER_STATEMENT]
        if connection.execute(_any_statement(len(chunk)), sum(chunk, ())).fetchall():
            raise ConflictError(ENDED)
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


@lru_cache(maxsize=_ROWS_PER_STATEMENT)
def _any_statement(rows: int) -> str:
    return " UNION ALL ".join([_EXISTING.format("?", "?")] * rows)


def _insert_values(connection: sqlite3.Connection, table: str, width: int, values: list[Any]) -> int:
    last = 0
    for start in range(0, len(values), width * _ROWS_PER_STATEMENT):
        chunk = values[start : start + width * _ROWS_PER_STATEMENT]
        last = connection.execute(_insert_statement(table, width, len(chunk) // width), chunk).lastrowid or 0
    return last


@lru_cache(maxsize=3 * _ROWS_PER_STATEMENT)
def _insert_statement(table: str, width: int, rows: int) -> str:
    # Any failure rolls the whole transaction back, so OR ROLLBACK spares SQLite a statement journal.
    return f"INSERT OR ROLLBACK INTO {table} VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)
