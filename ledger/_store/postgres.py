"""The ledger in one schema of a PostgreSQL database.

A schema's name may come to mean another ledger at any time, so each read, append and transaction checks the id.
A backup has the same id, so new tables and new connections must also show the last event that the store knows of.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq.abc import PGresult

from ledger._domain.event import Absent
from ledger._errors import ConflictError, NoLedgerError, ReadOnlyStoreError, StoreBusyError, StoreError
from ledger._store import postgres_url, schema
from ledger._store.database import (
    LOCK_TIMEOUT,
    Access,
    ConnectionLostError,
    Database,
    Patience,
    ReplacedError,
    Transaction,
)
from ledger._store.mapper import Row
from ledger._store.postgres_rows import Appender
from ledger._store.postgres_session import Session, entering, identifier
from ledger._store.postgres_wire import Command, Route

_LOCK = "SELECT pg_advisory_xact_lock('stored_events'::regclass::oid::integer, hashtext(?))"
_LOCK_TO_CREATE = "SELECT pg_advisory_xact_lock(hashtext('execution-ledger: create'))"
_WAIT = "SELECT set_config('lock_timeout', ?, true)"
_HAS_TABLE = "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ? AND relname = ?"
_MAY_USE_SCHEMA = "SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = ?"
_IDENTITY = "SELECT value, tableoid FROM {}.ledger_meta WHERE name = 'ledger_id'"
_LAST_EVENT = "SELECT position, state FROM stored_events ORDER BY position DESC LIMIT 1"
_EVENT_AT = "SELECT position, state FROM stored_events WHERE position = ?"
_WHO_AND_WHERE = "SELECT current_user, current_database(), extract(epoch FROM pg_postmaster_start_time())"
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
        self._within: dict[int, Callable[[str, Sequence[Any]], list[Any]]] = {}
        self._ledger_id: str | None = None
        self._identify: list[Command] = []
        self._appender: Appender | None = None
        self._last = (0, b"")
        """The position and envelope of the last event that it wrote, or else found on opening."""
        try:
            self._open(secret)
        except BaseException:
            self.release()
            raise
        # Only now, so that a server that cannot be reached at the start is reported at once.
        self.patience = min(_RECONNECT_SECONDS, self._url.timeout)

    def _open(self, secret: str | None) -> None:
        # Asked of the connection, because a URL may leave any part to the environment.
        self._who_and_where = ((_, database, _),) = self.query(_WHO_AND_WHERE)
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
            if self.has_table("stored_events"):
                self._last = next(iter(self.query(_LAST_EVENT)), self._last)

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
        if self._within and (execute := self._within.get(threading.get_ident())):
            return execute(statement, parameters)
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
            self._require_ours(identity, session, session.run)
            return session.rows(result)
        except psycopg.Error as error:
            raise self._explain(error, self._reader) from None
        finally:
            self._read_lock.release()

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        self._take_turn(self._url.timeout)
        try:
            session = self._writer = self._usable(self._writer, writes=True)
            appender, position = self._appender, 0
            if appender and appender.meta_oid == session.meta_oid:
                position = appender.commit(session, rows, absent)
            if not position:
                # The first append on this connection, or to these tables, as when the ledger was loaded from a dump.
                with session.undoing():
                    session.begin([])
                    position = self._append_within(session, rows, absent)
                    session.commit()
            if position - len(rows) < self._last[0]:
                # A pool has hidden that the whole server was set back. The rows are stored, but nothing may follow.
                session.close()
                self._route.breaks += 1
                raise self._set_back()
            self._last = position, rows[-1][3]
            return position
        except psycopg.Error as error:
            raise self._explain(error, self._writer) from None
        finally:
            self._write_lock.release()

    def _append_within(self, session: Session, rows: Sequence[Row], absent: Absent) -> int:
        """Find out first where the function would write."""
        function, *identity = session.exchange([session.command(_FUNCTION, (self._schema,)), *self._identify])
        meta_oid = self._require_ours(identity, session, session.exchange)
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
        with self._transaction(_LOCK, (lock,), wait) as transaction, self._reading_with(transaction.execute):
            yield transaction

    @contextmanager
    def reading_beside(self, transaction: Transaction) -> Iterator[None]:
        """Where the two may share a pool, the reads go through that transaction."""
        session = transaction.session if isinstance(transaction, _Transaction) else None
        if session is None or session.direct or transaction.execute(_WHO_AND_WHERE) != self._who_and_where:
            yield
            return

        def visit(statement: str, parameters: Sequence[Any]) -> list[Any]:
            there = [entering(self._schema or ""), session.command(statement, parameters), *self._identify]
            _, result, *identity, _ = session.exchange([*there, entering(session.schema)])
            self._meta_oid(identity)
            return session.rows(result)

        with self._reading_with(visit):
            yield

    @contextmanager
    def _reading_with(self, execute: Callable[[str, Sequence[Any]], list[Any]]) -> Iterator[None]:
        self._within[threading.get_ident()] = execute
        try:
            yield
        finally:
            del self._within[threading.get_ident()]

    @contextmanager
    def _transaction(self, locking: str, lock: Sequence[str], wait: float) -> Iterator[Transaction]:
        wait = min(wait, self._url.timeout)
        self._take_turn(wait)
        try:
            session, meta_oid = self._begin(wait)
            with session.undoing():
                session.exchange([session.command(locking, lock)])
                yield (transaction := _Transaction(self, session))
                if self._meta_oid(session.exchange(self._identify)) != meta_oid:
                    raise self._replaced()
                session.commit()
            self._last = transaction.last or self._last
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
                    return session, self._require_ours(identity, session, session.exchange)
            except psycopg.Error:
                if not (_is_lost(self._writer) and patience.wait()):
                    raise

    def _take_turn(self, wait: float) -> None:
        if self.access == "read":
            raise self._read_only()
        if not self._write_lock.acquire(timeout=wait):
            raise self._busy()

    def _usable(self, session: Session | None, *, writes: bool) -> Session:
        if session is not None:
            if session.is_trusted():
                return session
            session.close()
        return Session(self._url, self._route, self._schema, writes=writes)

    def _require_ours(
        self, identity: Sequence[PGresult], session: Session, send: Callable[[Sequence[Command]], list[PGresult]]
    ) -> int:
        """It is the ledger that was opened, and no earlier state of it. Returns the oid of `ledger_meta`."""
        meta_oid = self._meta_oid(identity)
        if meta_oid != session.meta_oid:
            last = self._last
            # The head would not tell, since others may have added to a backup.
            if last[0] and session.rows(send([session.command(_EVENT_AT, last[:1])])[0]) != [last]:
                raise self._set_back()
            session.meta_oid = meta_oid
        return meta_oid

    def _meta_oid(self, identity: Sequence[PGresult]) -> int:
        """Given the results of `_identify`, which is empty while opening. Raises if they show another ledger."""
        for result in identity:
            if not result.ntuples or (result.get_value(0, 0) or b"").decode() != self._ledger_id:
                raise self._replaced()
            return int(result.get_value(0, 1) or 0)
        return 0

    def _replaced(self) -> ReplacedError:
        return ReplacedError(f"{self.location} no longer holds the ledger that was opened; was its schema renamed?")

    def _set_back(self) -> ReplacedError:
        return ReplacedError(
            f"{self.location} lost events while it was open, as by a restore, so nothing more is recorded; "
            "open the ledger again"
        )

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
        self._database, self.session = database, session
        self.last: tuple[int, bytes] | None = None

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        session = self.session
        return session.rows(session.exchange([session.command(statement, parameters)])[0])

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        commands = self.session.commands(statement, rows)
        while some := list(islice(commands, _ROWS_PER_TRIP)):
            self.session.exchange(some)

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        position = self._database._append_within(self.session, rows, absent)
        if rows:
            self.last = position, rows[-1][3]
        return position
