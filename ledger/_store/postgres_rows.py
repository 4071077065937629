"""The statement of one append on PostgreSQL."""

from collections.abc import Sequence
from struct import Struct

from ledger._store.database import Absent
from ledger._store.mapper import Row
from ledger._store.postgres_session import identifier, literal
from ledger._store.postgres_wire import Command

_FORMATS = [0, 0, 0, 1, 1, 0, 0, 0, 0]
_ARRAY, _BYTEA, _NULL = Struct("!5i"), 17, b"\xff\xff\xff\xff"


def statement(schema: str, ledger_id: str, meta_oid: int) -> bytes:
    """It gives no row if the schema holds another ledger, and divides by zero if its tables are not those we know.

    The division comes last, and undoes the append, since a schema can be renamed while we wait for the lock.
    The checks stand here, and not in the function, because only a ledger's owner can change that.
    """
    meta = f"{identifier(schema)}.ledger_meta"
    return (
        f"SELECT {identifier(schema)}.ledger_append($1, $2, $3, $4, $5, $6, $7, $8, $9) "
        f"/ coalesce(to_regclass({literal(meta)})::oid = '{meta_oid}', false)::integer "
        f"FROM {meta} WHERE name = 'ledger_id' AND value = {literal(ledger_id)}"
    ).encode()


def command(text: bytes, rows: Sequence[Row], absent: Absent) -> Command:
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
