"""The ledger in one schema of a PostgreSQL database."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg import errors, pq, sql
from psycopg.types.string import TextLoader

from ledger._errors import ConflictError, NoLedgerError, ReadOnlyStoreError, StoreBusyError, StoreError
from ledger._store import postgres_url, schema
from ledger._store.database import LOCK_TIMEOUT, Absent, Access, ConnectionLostError, Database, Transaction
from ledger._store.mapper import Row

_Connection = psycopg.Connection[Any]

# A dead peer must not hold a caller for the kernel's default of many minutes.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
    "application_name": "execution-ledger",
}
# Every query of ours has an index, but on tables not yet analyzed the planner would scan, and keep that plan.
_SESSION = f"""
SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
SET lock_timeout = {int(LOCK_TIMEOUT * 1000)};
SET idle_in_transaction_session_timeout = 120000;
SET default_transaction_isolation = 'read committed';
SET client_encoding = 'UTF8';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_LOCK = "SELECT pg_advisory_xact_lock('stored_events'::regclass::oid::integer, hashtext(?))"
_HAS_TABLE = """
SELECT 1 FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE nspname = current_schema() AND relname = ?"""
_FORBIDDEN_SCHEMA = "SELECT 1 FROM pg_namespace WHERE nspname = ? AND NOT has_schema_privilege(oid, 'USAGE')"


class PostgresDatabase(Database):
    dialect = "postgres"

    def __init__(self, url: str, access: Access, secret: str | None) -> None:
        super().__init__(access)
        self._url = postgres_url.parse(url)
        self.location = self._url.shown
        try:
            self.address = self._locate()
            self._prepare_tables(secret)
        except BaseException:
            self.release()
            raise

    def _locate(self) -> str:
        # Asked of the connection, because a URL may leave any part to the environment.
        ((database, schema),) = self.query("SELECT current_database(), current_schema()")
        server = self._reader.info
        return f"postgresql://{server.host}:{server.port}/{database}?schema={self._url.schema or schema}"

    def _prepare_tables(self, secret: str | None) -> None:
        if self.has_table("ledger_meta"):
            return
        if self.access != "create":
            if self.query(_FORBIDDEN_SCHEMA, (self._url.schema or "public",)):
                raise StoreError(f"cannot use {self.location}: this role may not use its schema")
            raise NoLedgerError(f"there is no ledger at {self.location}", self.address)
        name = self._url.schema
        with self._writing(LOCK_TIMEOUT) as connection, connection.transaction():
            transaction = _Transaction(connection)
            transaction.execute("SELECT pg_advisory_xact_lock(hashtext('execution-ledger: create'))")
            if name and not transaction.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (name,)):
                connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)))
            if not transaction.execute(_HAS_TABLE, ("ledger_meta",)):
                schema.create(transaction, self.dialect, secret)

    def has_table(self, name: str) -> bool:
        return bool(self.query(_HAS_TABLE, (name,)))

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._read_lock:
            while True:
                fresh = self._reader is None or self._reader.closed
                try:
                    if fresh:
                        self._reader = self._connect(read_only=True)
                    return _Transaction(self._reader).execute(statement, parameters)
                except psycopg.Error as error:
                    # A connection that broke while it was idle gets one more try.
                    if fresh or not self._reader.closed:
                        raise self._explain(error, self._reader) from None

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        with self._writing(LOCK_TIMEOUT) as connection:
            return _append(connection, rows, absent)

    @contextmanager
    def transaction(self, lock: str = "append", *, wait: float = LOCK_TIMEOUT) -> Iterator[Transaction]:
        with self._writing(wait, check=True) as connection, connection.transaction():
            transaction = _Transaction(connection)
            transaction.execute(f"SET LOCAL lock_timeout = {max(1, int(wait * 1000))}")
            transaction.execute(_LOCK, (lock,))
            yield transaction

    @contextmanager
    def _writing(self, wait: float, *, check: bool = False) -> Iterator[_Connection]:
        if self.access == "read":
            raise ReadOnlyStoreError(f"cannot write to {self.location}: it is read-only")
        if not self._write_lock.acquire(timeout=wait):
            raise self._busy()
        try:
            if check and self._writer is not None and not self._writer.closed:
                self._writer.pgconn.exec_(b"")  # Finds out that the server restarted while we were idle.
            if self._writer is None or self._writer.closed:
                self._writer = self._connect(read_only=False)
            yield self._writer
        except psycopg.Error as error:
            raise self._explain(error, self._writer) from None
        finally:
            self._write_lock.release()

    def _connect(self, *, read_only: bool) -> _Connection:
        parameters: dict[str, Any] = {**_DEFAULTS, **self._url.parameters}
        # psycopg drops every prepared statement, ours too, on a rollback if it has prepared any itself.
        connection = psycopg.connect(autocommit=True, prepare_threshold=2 if read_only else None, **parameters)
        connection.adapters.register_loader("uuid", TextLoader)
        connection.execute(_SESSION)
        if self._url.schema:
            connection.execute(sql.SQL("SET search_path = {}").format(sql.Identifier(self._url.schema)))
        # Left to choose, the server plans the statements of an append anew for each commit.
        setting = b"default_transaction_read_only = on" if read_only else b"plan_cache_mode = force_generic_plan"
        connection.execute(b"SET " + setting)
        return connection

    def _busy(self) -> StoreBusyError:
        return StoreBusyError(f"{self.location} is locked by another writer; nothing was written")

    def _explain(self, error: psycopg.Error, connection: _Connection | None) -> StoreError:
        detail = error.diag.message_primary or str(error).strip().partition("\n")[0]
        if connection is None or connection.closed:
            return ConnectionLostError(f"cannot reach {self.location}: {detail}")
        match error:
            case errors.UniqueViolation():
                return ConflictError("another writer recorded this step first")
            case errors.LockNotAvailable():
                return self._busy()
            case errors.InsufficientPrivilege() | errors.ReadOnlySqlTransaction():
                return ReadOnlyStoreError(f"{self.location} refused: {detail}")
            case errors.DiskFull():
                return StoreError(f"cannot write to {self.location}: the disk is full")
        return StoreError(f"cannot use {self.location}: {detail}")


class _Transaction:
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        cursor = self._connection.execute(_native(statement) if parameters else statement.encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.cursor().executemany(_native(statement), rows)

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        return _append(self._connection, rows, absent)


def _native(statement: str) -> bytes:
    return statement.replace("%", "%%").replace("?", "%s").encode()


# Each call makes two of these, so they go to libpq directly: psycopg's adaptation of nine arrays costs
# more than the server's work. Ids, numbers and topics need no quoting in an array's text form.
_APPEND = b"SELECT ledger_append($1, $2, $3, $4, $5, $6, $7, $8, $9)"
_FORMATS = [0, 0, 0, 1, 1, 0, 0, 0, 0]
_BYTEA = 17
_prepared: WeakSet[_Connection] = WeakSet()


def _append(connection: _Connection, rows: Sequence[Row], absent: Absent) -> int:
    ids, versions, topics, states, bodies, keys = zip(*rows, strict=True)
    parameters = [
        _text_array(ids),
        _text_array(versions),
        _text_array(topics),
        _bytes_array(states),
        _bytes_array(bodies),
        _text_array([key for filed in keys for key in filed]),
        _text_array([number for number, filed in enumerate(keys, 1) for _ in filed]),
        _text_array([originator_id for originator_id, _ in absent]),
        _text_array([version for _, version in absent]),
    ]
    if connection not in _prepared:
        _checked(connection.pgconn.prepare(b"append", _APPEND))
        _prepared.add(connection)
    result = _checked(connection.pgconn.exec_prepared(b"append", parameters, _FORMATS))
    return int(result.get_value(0, 0) or 0)


def _text_array(items: Iterable[object]) -> bytes:
    return f"{{{','.join(map(str, items))}}}".encode()


def _bytes_array(items: Sequence[bytes | None]) -> bytes:
    parts = [struct.pack("!5i", 1, None in items, _BYTEA, len(items), 1)]
    for item in items:
        parts += (b"\xff\xff\xff\xff",) if item is None else (len(item).to_bytes(4), item)
    return b"".join(parts)


def _checked(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status not in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
        raise errors.error_from_result(result)
    return result
