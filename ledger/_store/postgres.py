"""The ledger in one schema of a PostgreSQL database.

A schema's name may come to mean another ledger at any time, so each read, append and transaction checks the id.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq.abc import PGresult

from ledger._errors import ConflictError, NoLedgerError, ReadOnlyStoreError, StoreBusyError, StoreError
from ledger._store import postgres_url, schema
from ledger._store.database import (
    LOCK_TIMEOUT,
    Absent,
    Access,
    ConnectionLostError,
    Database,
    Patience,
    ReplacedError,
    Transaction,
)
from ledger._store.mapper import Row
from ledger._store.postgres_rows import Appender
from ledger._store.postgres_session import Session, identifier
from ledger._store.postgres_wire import Command, Route

_LOCK = "SELECT pg_advisory_xact_lock('stored_events'::regclass::oid::integer, hashtext(?))"
_LOCK_TO_CREATE = "SELECT pg_advisory_xact_lock(hashtext('execution-ledger: create'))"
_WAIT = "SELECT set_config('lock_timeout', ?, true)"
_HAS_TABLE = "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ? AND relname = ?"
_MAY_USE_SCHEMA = "SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = ?"
_IDENTITY = "SELECT value, tableoid FROM {}.ledger_meta WHERE name = 'ledger_id'"
_OF_THE_FUNCTION = (
    "FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname = ? AND proname = 'ledger_append'"
)
# The function keeps the name that its schema had when it was made, and writes to whatever has that name now.
_FUNCTION = f"""
SELECT 'search_path=' || quote_ident(nspname) || ', pg_temp' = ANY(proconfig), pg_has_role(proowner, 'USAGE'),
coalesce(substring(prosrc FROM '-- revision ([0-9]+)')::integer, 1) {_OF_THE_FUNCTION}"""
# The connection that asks may have made itself read-only, so it is the setting that it began with that counts.
_MAY_APPEND = f"""
SELECT has_function_privilege(p.oid, 'EXECUTE') AND NOT pg_is_in_recovery()
AND (SELECT reset_val = 'off' FROM pg_settings WHERE name = 'default_transaction_read_only') {_OF_THE_FUNCTION}"""
_ROWS_PER_TRIP = 2000
_RECONNECT_SECONDS = 15.0


class PostgresDatabase(Database):
    dialect = "postgres"

    def __init__(self, url: str, access: Access, secret: str | None) -> None:
        super().__init__(access)
        self._url = postgres_url.parse(url)
        self.location, self._schema = self._url.shown, self._url.schema
        self._route = Route()
        self._within: dict[int, Transaction] = {}
        self._ledger_id: str | None = None
        self._identify: list[Command] = []
        self._appender: Appender | None = None
        try:
            self._open(secret)
        except BaseException:
            self.release()
            raise
        # Only now, so that a server that cannot be reached at the start is reported at once.
        self.patience = min(_RECONNECT_SECONDS, self._url.timeout)

    def _open(self, secret: str | None) -> None:
        # Asked of the connection, because a URL may leave any part to the environment.
        ((database,),) = self.query("SELECT current_database()")
        self._schema = name = self._reader.schema
        self.address = f"postgresql://{self._reader.server}/{database}?schema={name}"
        if self.query(_MAY_USE_SCHEMA, (name,)) == [(False,)]:
            raise StoreError(f"cannot use {self.location}: this role may not use its schema")
        if not self.has_table("ledger_meta"):
            if self.access != "create":
                raise NoLedgerError(f"there is no ledger at {self.location}", self.address)
            self._create(name, secret)
        identity = _IDENTITY.format(identifier(name))
        # Without an id it is damaged, which whoever reads the rest of the table reports.
        for ledger_id, _ in self.query(identity):
            self._ledger_id, self._identify = ledger_id, [Command(identity.encode(), recurs=True)]
        if self.access != "read":
            self._renew_function()

    def _create(self, name: str, secret: str | None) -> None:
        with self._transaction(_LOCK_TO_CREATE, (), LOCK_TIMEOUT) as transaction:
            if not transaction.execute(_MAY_USE_SCHEMA, (name,)):
                transaction.execute(f"CREATE SCHEMA {identifier(name)}")
            if not transaction.execute(_HAS_TABLE, (name, "ledger_meta")):
                schema.create(transaction, self.dialect, secret)

    def _renew_function(self) -> None:
        """If we own it, and it is an earlier release's or its schema was renamed. Its grants stay."""
        for at_home, ours, revision in self.query(_FUNCTION, (self._schema,)):
            if ours and (not at_home or revision < schema.APPEND_REVISION):
                with suppress(ReadOnlyStoreError), self._transaction(_LOCK_TO_CREATE, (), LOCK_TIMEOUT) as transaction:
                    transaction.execute(schema.POSTGRES_APPEND)

    def has_table(self, name: str) -> bool:
        return bool(self.query(_HAS_TABLE, (self._schema, name)))

    def may_append(self) -> bool:
        return self.access != "read" and self.query(_MAY_APPEND, (self._schema,)) == [(True,)]

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        # On a second connection, this would wait for ever in a pool whose connections are all in such transactions.
        if self._within and (open_one := self._within.get(threading.get_ident())):
            return open_one.execute(statement, parameters)
        patience = Patience(self.patience)
        while True:
            try:
                return self._query(statement, parameters)
            except ConnectionLostError:
                if not patience.wait():
                    raise

    def _query(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        if not self._read_lock.acquire(timeout=2 * self._url.timeout):
            raise ConnectionLostError(f"cannot reach {self.location}: earlier reads are still waiting for it")
        try:
            session = self._reader = self._usable(self._reader, writes=False)
            # The id comes second, so that it shows a renaming at any time before the rows were read.
            result, *identity = session.run([session.command(statement, parameters, recurs=True), *self._identify])
            self._require_ours(identity)
            return session.rows(result)
        except psycopg.Error as error:
            raise self._explain(error, self._reader) from None
        finally:
            self._read_lock.release()

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        self._take_turn(self._url.timeout)
        try:
            session = self._writer = self._usable(self._writer, writes=True)
            if self._appender and (position := self._appender.commit(session, rows, absent)):
                return position
            # The first append, or the first to these tables, as when the ledger was loaded from a dump.
            with session.undoing():
                session.begin([])
                position = self._append_within(session, rows, absent)
                session.commit()
            return position
        except psycopg.Error as error:
            raise self._explain(error, self._writer) from None
        finally:
            self._write_lock.release()

    def _append_within(self, session: Session, rows: Sequence[Row], absent: Absent) -> int:
        """Find out first where the function would write."""
        function, *identity = session.exchange([session.command(_FUNCTION, (self._schema,)), *self._identify])
        meta_oid = self._require_ours(identity)
        at_home, ours, revision = next(iter(session.rows(function)), (True, False, 0))
        if not at_home:
            raise StoreError(
                f"cannot write to {self.location}: its schema was renamed, and its function ledger_append still "
                "names the old one; to mend that, run `ledger rebuild` on it as its owner"
            )
        may_insert = ours and revision == schema.APPEND_REVISION
        appender = Appender(session.schema, self._ledger_id or "", meta_oid, may_insert=may_insert)
        (result,) = session.exchange([appender.call(rows, absent)])
        if not result.ntuples:
            raise self._replaced()
        self._appender = appender
        return int(result.get_value(0, 0) or 0)

    @contextmanager
    def transaction(self, lock: str = "append", *, wait: float = LOCK_TIMEOUT) -> Iterator[Transaction]:
        with self._transaction(_LOCK, (lock,), wait) as transaction:
            self._within[threading.get_ident()] = transaction
            try:
                yield transaction
            finally:
                self._within.clear()

    @contextmanager
    def _transaction(self, locking: str, lock: Sequence[str], wait: float) -> Iterator[Transaction]:
        wait = min(wait, self._url.timeout)
        self._take_turn(wait)
        try:
            session, meta_oid = self._begin(wait)
            with session.undoing():
                session.exchange([session.command(locking, lock)])
                yield _Transaction(self, session)
                if self._require_ours(session.exchange(self._identify)) != meta_oid:
                    raise self._replaced()
                session.commit()
        except psycopg.Error as error:
            raise self._explain(error, self._writer) from None
        finally:
            self._write_lock.release()

    def _begin(self, wait: float) -> tuple[Session, int]:
        """Nothing has been done yet, so this is the one part of a transaction that can be tried again."""
        # A connection that broke while it was idle gets another try, however short the wait.
        patience = Patience(min(self.patience, max(wait, 0.01)))
        while True:
            try:
                session = self._writer = self._usable(self._writer, writes=True)
                with session.undoing():
                    _, *identity = session.begin([session.command(_WAIT, (f"{wait * 1000 + 1:.0f}",)), *self._identify])
                    return session, self._require_ours(identity)
            except psycopg.Error:
                if not (_is_lost(self._writer) and patience.wait()):
                    raise

    def _take_turn(self, wait: float) -> None:
        if self.access == "read":
            raise ReadOnlyStoreError(f"cannot write to {self.location}: it is read-only")
        if not self._write_lock.acquire(timeout=wait):
            raise self._busy()

    def _usable(self, session: Session | None, *, writes: bool) -> Session:
        if session is not None:
            if session.is_trusted():
                return session
            session.close()
        return Session(self._url, self._route, self._schema, writes=writes)

    def _require_ours(self, identity: Sequence[PGresult]) -> int:
        """Given the results of `_identify`, which is empty while opening. Returns the oid of `ledger_meta`."""
        for result in identity:
            if not result.ntuples or (result.get_value(0, 0) or b"").decode() != self._ledger_id:
                raise self._replaced()
            return int(result.get_value(0, 1) or 0)
        return 0

    def _replaced(self) -> ReplacedError:
        return ReplacedError(f"{self.location} no longer holds the ledger that was opened; was its schema renamed?")

    def _busy(self) -> StoreBusyError:
        return StoreBusyError(f"{self.location} is locked by another writer; nothing was written")

    def _explain(self, error: psycopg.Error, session: Session | None) -> StoreError:
        detail = error.diag.message_primary or str(error).strip().partition("\n")[0]
        if _is_lost(session):
            return ConnectionLostError(f"cannot reach {self.location}: {detail}")
        match error:
            case errors.UniqueViolation():
                return ConflictError("another writer recorded this step first")
            case errors.LockNotAvailable():
                return self._busy()
            case errors.QueryCanceled():
                return StoreBusyError(f"{self.location} did not finish: {detail}; nothing was written")
            case errors.DivisionByZero() | errors.InvalidSchemaName():
                return self._replaced()
            case errors.InsufficientPrivilege() | errors.ReadOnlySqlTransaction():
                return ReadOnlyStoreError(f"{self.location} refused: {detail}")
            case errors.DiskFull():
                return StoreError(f"cannot write to {self.location}: the disk is full")
        return StoreError(f"cannot use {self.location}: {detail}")


def _is_lost(session: Session | None) -> bool:
    return session is None or session.closed


class _Transaction:
    def __init__(self, database: PostgresDatabase, session: Session) -> None:
        self._database, self._session = database, session

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        session = self._session
        return session.rows(session.exchange([session.command(statement, parameters)])[0])

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        commands = self._session.commands(statement, rows)
        while some := list(islice(commands, _ROWS_PER_TRIP)):
            self._session.exchange(some)

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        return self._database._append_within(self._session, rows, absent)
