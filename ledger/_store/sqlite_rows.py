"""The statements of one append on SQLite.

Each statement gives up the interpreter lock and must win it back, so there are as few as can be.
"""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ledger._errors import ConflictError
from ledger._store.database import Absent
from ledger._store.mapper import Row

ENDED = "the run has ended or was cancelled"
# SQLite gives each row the highest position plus one, and nothing is ever deleted, so there are no gaps.
_EVENTS = "stored_events (originator_id, originator_version, topic, state)"
_EXISTING = "SELECT 1 FROM stored_events WHERE originator_id = {} AND originator_version = {}"
_ROWS_PER_STATEMENT = 64
_SHAPES, _VALUES_IN_A_SHAPE, _USES_BEFORE_A_SHAPE_PAYS = 32, 64, 8

_Shape = tuple[int, ...]
"""How many events must be absent; then for each row twice its number of keys, plus one if it has content."""


class Appender:
    """Makes a whole commit one statement, for the few shapes of write that keep coming.

    SQLite has no procedures, but a trigger on a view is one. Both are temporary, so the file never holds them.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        self._statements: dict[_Shape, str] = {}
        self._uses: dict[_Shape, int] = {}
        self._landed: dict[int, int] = {}
        connection.create_function("landed", 2, self._landed.__setitem__)

    def commit(self, rows: Sequence[Row], absent: Absent) -> int:
        values: list[object] = []
        counts = [len(absent)]
        for event in absent:
            values += event
        for originator_id, version, topic, state, body, keys in rows:
            values += (originator_id, version, topic, state)
            values += keys
            if body is None:
                counts.append(2 * len(keys))
            else:
                values.append(body)
                counts.append(2 * len(keys) + 1)
        shape = tuple(counts)
        if statement := self._statements.get(shape) or (len(values) <= _VALUES_IN_A_SHAPE and self._learn(shape)):
            self._cursor.execute(statement, values)
            return self._landed[0]
        self._cursor.execute("BEGIN IMMEDIATE")
        position = insert(self._connection, rows, absent)
        self._cursor.execute("COMMIT")
        return position

    def _learn(self, shape: _Shape) -> str | None:
        if len(self._statements) == _SHAPES:
            return None
        if len(self._uses) > 32 * _SHAPES:
            self._uses.clear()
        self._uses[shape] = self._uses.get(shape, 0) + 1
        if self._uses[shape] < _USES_BEFORE_A_SHAPE_PAYS:
            return None
        name = "append_" + "_".join(map(str, shape))
        width, steps = _steps(shape)
        columns = ", ".join(f"NULL AS v{number}" for number in range(width))
        self._cursor.execute(f"CREATE TEMP VIEW IF NOT EXISTS {name} AS SELECT {columns}")
        self._cursor.execute(f"CREATE TEMP TRIGGER IF NOT EXISTS {name} INSTEAD OF INSERT ON {name} BEGIN {steps}; END")
        self._statements[shape] = _insert_statement(name, width, 1)
        return self._statements[shape]


def _steps(shape: _Shape) -> tuple[int, str]:
    """How many values a write of this shape has, and the trigger's statements that store them."""
    width = 0

    def value() -> str:
        nonlocal width
        width += 1
        return f"new.v{width - 1}"

    steps = [f"SELECT RAISE(ROLLBACK, '{ENDED}') FROM ({_EXISTING.format(value(), value())})" for _ in range(shape[0])]
    for count in shape[1:]:
        steps.append(f"INSERT INTO {_EVENTS} VALUES ({value()}, {value()}, {value()}, {value()})")
        steps += [f"INSERT INTO lookups VALUES ({value()}, last_insert_rowid())" for _ in range(count // 2)]
        if count % 2:
            steps.append(f"INSERT INTO contents VALUES (last_insert_rowid(), {value()})")
    # The last position is forgotten when the trigger ends.
    return width, "; ".join([*steps, "SELECT landed(0, last_insert_rowid())"])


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
def _any_statement(count: int) -> str:
    return " UNION ALL ".join([_EXISTING.format("?", "?")] * count)


def _insert_values(connection: sqlite3.Connection, table: str, width: int, values: list[Any]) -> int:
    last = 0
    for start in range(0, len(values), width * _ROWS_PER_STATEMENT):
        chunk = values[start : start + width * _ROWS_PER_STATEMENT]
        last = connection.execute(_insert_statement(table, width, len(chunk) // width), chunk).lastrowid or 0
    return last


@lru_cache(maxsize=3 * _ROWS_PER_STATEMENT)
def _insert_statement(table: str, width: int, count: int) -> str:
    # Any failure rolls the whole transaction back, so OR ROLLBACK spares SQLite a statement journal.
    return f"INSERT OR ROLLBACK INTO {table} VALUES " + ",".join([f"({','.join('?' * width)})"] * count)
