"""The statements of one append on PostgreSQL. Each is a whole commit, and checks which ledger it writes to."""

from collections.abc import Sequence
from struct import Struct

from psycopg import errors

from ledger._domain.event import Absent
from ledger._store.mapper import Row
from ledger._store.postgres_session import Session, identifier, literal
from ledger._store.postgres_wire import Command
from ledger._store.shapes import Shapes, Slots

_FORMATS = [0, 0, 0, 1, 1, 0, 0, 0, 0]
_ARRAY, _BYTEA, _NULL = Struct("!5i"), 17, b"\xff\xff\xff\xff"
_ALONE_AFTER = 8


class Appender:
    """Appends to the tables that the schema had when this was made, and to no others.

    The checks stand in the statements, not in the function, because only a ledger's owner can change that.
    """

    def __init__(self, schema: str, ledger_id: str, meta_oid: int, *, may_insert: bool) -> None:
        self._schema, self._may_insert = identifier(schema), may_insert
        self.meta_oid = meta_oid
        self._ours = f"FROM {self._schema}.ledger_meta WHERE name = 'ledger_id' AND value = {literal(ledger_id)}"
        self._unmoved = f"coalesce(to_regclass({literal(f'{self._schema}.ledger_meta')})::oid = '{meta_oid}', false)"
        # A schema can be renamed while the function waits for the lock. Dividing by zero then undoes the append.
        call = f"{self._schema}.ledger_append($1, $2, $3, $4, $5, $6, $7, $8, $9)"
        self._call = f"SELECT {call} / {self._unmoved}::integer {self._ours}".encode()
        self._shapes = Shapes(self._insertion)
        self._last = self._alone = 0

    def call(self, rows: Sequence[Row], absent: Absent) -> Command:
        """Through the function. It gives the last position, or no row if the schema holds another ledger."""
        return _with_arrays(self._call, rows, absent)

    def commit(self, session: Session, rows: Sequence[Row], absent: Absent) -> int:
        """The last position, or 0 if the schema's tables are others now, and nothing was written."""
        position = 0
        if self._alone >= _ALONE_AFTER and self._may_insert and session.direct:
            position = self._insert(session, rows, absent)
        if not position:
            try:
                position = _position(session, self.call(rows, absent))
            except (errors.DivisionByZero, errors.InvalidSchemaName):
                return 0
        self._alone = self._alone + 1 if position == self._last + len(rows) else 0
        self._last = position
        return position

    def _insert(self, session: Session, rows: Sequence[Row], absent: Absent) -> int:
        """Spare the server the function, while nobody else writes. If anything is in the way, the function decides."""
        statement, values = self._shapes.fit(rows, absent)
        if statement is None:
            return 0
        values = [value if isinstance(value, bytes) else str(value).encode() for value in values]
        try:
            return _position(session, Command(statement[0], values, None, statement[1], True))
        except (errors.UniqueViolation, errors.UndefinedTable):
            return 0
        except errors.InsufficientPrivilege:
            self._may_insert = False
            return 0

    def _insertion(self, slots: Slots) -> tuple[bytes, list[int]]:
        """It sees the log as it was before it got the lock. Whoever wrote in between has its first position."""
        events = f"{self._schema}.stored_events"
        lock = f"pg_try_advisory_xact_lock({literal(events)}::regclass::oid::integer, hashtext('append'))"
        clear = [self._ours, self._unmoved, lock]
        for originator_id, version in slots.absent:
            same = f"originator_id = ${originator_id}::uuid AND originator_version = ${version}::integer"
            clear.append(f"NOT EXISTS (SELECT FROM {events} WHERE {same})")
        head = f"coalesce((SELECT position FROM {events} ORDER BY position DESC LIMIT 1), 0)"
        parts = [f"log AS MATERIALIZED (SELECT {head} AS head {' AND '.join(clear)})"]
        rows = list(enumerate(slots.rows, 1))
        event = "${}::uuid, ${}::integer, ${}::text, ${}::bytea"
        events_given = [f"({n}, {event.format(*row.event)})" for n, row in rows]
        bodies_given = [f"({n}, ${row.body}::bytea)" for n, row in rows if row.body]
        keys_given = [f"({n}, ${key}::uuid)" for n, row in rows for key in row.keys]
        for table, columns, given in (
            ("stored_events", "head + column1, column2, column3, column4, column5", events_given),
            ("contents", "head + column1, column2", bodies_given),
            ("lookups", "column2, head + column1", keys_given),
        ):
            if given:
                source = f"SELECT {columns} FROM log, (VALUES {', '.join(given)}) given"
                parts.append(f"to_{table} AS (INSERT INTO {self._schema}.{table} {source})")
        binary = {slot for row in slots.rows for slot in (row.event[3], row.body)}
        statement = f"WITH {', '.join(parts)} SELECT head + {len(rows)} FROM log"
        return statement.encode(), [int(slot in binary) for slot in range(1, slots.width + 1)]


def _position(session: Session, command: Command) -> int:
    (result,) = session.run([command])
    return int(result.get_value(0, 0) or 0) if result.ntuples else 0


def _with_arrays(text: bytes, rows: Sequence[Row], absent: Absent) -> Command:
    """psycopg's conversion of nine arrays would cost more than the server's work.

    Ids, numbers and topics need no quoting in an array's text form.
    """
    ids = versions = topics = keys = key_rows = absent_ids = absent_versions = ""
    states, bodies = [_ARRAY.pack(1, 0, _BYTEA, len(rows), 1)], [_ARRAY.pack(1, 1, _BYTEA, len(rows), 1)]
    for number, (originator_id, version, topic, state, body, filed) in enumerate(rows, 1):
        ids += f",{originator_id}"
        versions += f",{version}"
        topics += f",{topic}"
        states += (len(state).to_bytes(4), state)
        bodies += (_NULL,) if body is None else (len(body).to_bytes(4), body)
        for key in filed:
            keys += f",{key}"
            key_rows += f",{number}"
    for originator_id, version in absent:
        absent_ids += f",{originator_id}"
        absent_versions += f",{version}"
    texts = (ids, versions, topics, keys, key_rows, absent_ids, absent_versions)
    values = [f"{{{items[1:]}}}".encode() for items in texts]
    values[3:3] = b"".join(states), b"".join(bodies)
    return Command(text, values, None, _FORMATS, True)
