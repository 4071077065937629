"""The ledger in one SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ledger._domain.event import Absent
from ledger._errors import (
    ConflictError,
    DamagedStoreError,
    NoLedgerError,
    StoreError,
)
from ledger._store import schema
from ledger._store.database import LOCK_TIMEOUT, Access, Database, Transaction
from ledger._store.mapper import Row
from ledger._store.sqlite_files import Watch
from ledger._store.sqlite_rows import ENDED, Appender, insert
from ledger._store.turnstile import Turnstile

# SQLite's complaint about a damaged schema quotes it, and so may not be text.
_FAULTS = (sqlite3.Error, UnicodeDecodeError)
_LEDGER_ID = "SELECT value FROM ledger_meta WHERE name = 'ledger_id'"
_HEAD = "SELECT coalesce(max(position), 0) FROM stored_events"
_COUNT_AFTER = "SELECT count(*) FROM stored_events WHERE position > ?"
# In events. The first spans some pages, and the second is more than a write-ahead log usually holds.
_OVERLAP, _MOST_REREAD = 64, 20_000
# Closing any descriptor of a file drops this process's locks on it, so none may be open while we create it.
_creating = threading.Lock()


class SQLiteDatabase(Database):
    dialect = "sqlite"

    def __init__(self, path: str, access: Access, secret: str | None) -> None:
        self.access, self.location = access, path
        self.path = Path(path).expanduser().resolve()
        self.address = str(self.path)
        self._turnstile: Turnstile | None = None
        self._unshared_at: object = None
        self._ledger_id: list[Any] = []
        self._head = self._reread_to = 0
        self._marked = False
        self._prepare_file()
        self._writable = self.may_append()
        try:
            if self._writable:
                self._connect("mode=rw").close()  # An overlay file system may give a new inode to what is so opened.
            self._watch = Watch(self.path, path)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error
        super().__init__(access)
        try:
            self._prepare_tables(secret)
            with suppress(StoreError):  # Damage is reported by whoever reads the rest of the table.
                self._ledger_id = self.query(_LEDGER_ID)
        except BaseException:
            self.release()
            raise

    def _prepare_file(self) -> None:
        try:
            if self.access == "create":
                with _creating, suppress(FileExistsError):
                    os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            self.path.stat()
        except FileNotFoundError:
            if self.access == "create":
                raise StoreError(f"cannot create {self.location}: its folder does not exist") from None
            raise NoLedgerError(f"there is no ledger at {self.location}", self.address) from None
        except OSError as error:
            raise StoreError(f"cannot open {self.location}: {error.strerror}") from None
        if not self.path.is_file():
            raise NoLedgerError(f"{self.location} is not a ledger: it is not a file", self.address)
        if not os.access(self.path, os.R_OK):
            raise StoreError(f"cannot open {self.location}: Permission denied")

    def _prepare_tables(self, secret: str | None) -> None:
        tables = {name for (name,) in self.query("SELECT name FROM sqlite_master")}
        if "ledger_meta" in tables:
            return
        # SQLite takes a file of one byte for an empty database.
        if tables or self.access != "create" or self.path.stat().st_size == 1:
            what = "it is a database of something else" if tables else "it holds no tables"
            raise NoLedgerError(f"{self.location} is not a ledger: {what}", self.address, blank=not tables)
        with self.transaction() as transaction:
            if not transaction.execute("SELECT 1 FROM sqlite_master"):
                schema.create(transaction, self.dialect, secret)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (name,)))

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._read_lock:
            try:
                self._watch.check_name()
                if self._writable:
                    if self._reader is None:
                        self._watch.check_sides()
                        self._reader = self._recognized(self._connect("mode=rw", "query_only=ON"))
                    return list(self._reader.execute(statement, parameters))
                return self._query_without_writing(statement, parameters)
            except (*_FAULTS, OSError) as error:
                raise self._explain(error) from error

    def _query_without_writing(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        """SQLite wants to create side files even to read. Where there are none, read without locks and check after."""
        while True:
            if self._reader is not None and self._unshared_at not in (None, self._file_state()):
                self._reader.close()
                self._reader = None
            if self._reader is None:
                self._unshared_at = self._file_state()
                if not os.path.exists(f"{self.path}-wal"):
                    self._reader = self._connect("mode=ro&immutable=1")
                elif not os.path.exists(f"{self.path}-shm"):
                    self._reader = self._connect("mode=ro&vfs=unix-none", "locking_mode=EXCLUSIVE")
                else:
                    self._reader, self._unshared_at = self._connect("mode=ro"), None
            try:
                rows = list(self._reader.execute(statement, parameters))
            except sqlite3.Error:
                if self._unshared_at in (None, self._file_state()):
                    raise
            else:
                if self._unshared_at in (None, self._file_state()):
                    return rows

    def _file_state(self) -> object:
        state = []
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                found = os.stat(f"{self.path}{suffix}")
                state.append((suffix, found.st_ino, found.st_size, found.st_mtime_ns))
        return state

    def may_append(self) -> bool:
        return self.access != "read" and os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        self._take_turn(LOCK_TIMEOUT)
        try:
            position = self._head = self._appender.commit(rows, absent)
            return position
        except _FAULTS as error:
            raise self._explain(error) from error
        finally:
            self._end()

    @contextmanager
    def transaction(self, lock: str = "append", *, wait: float = LOCK_TIMEOUT) -> Iterator[Transaction]:
        connection = self._take_turn(wait)
        try:
            connection.execute("BEGIN IMMEDIATE")
            yield _Transaction(connection)
            connection.execute("COMMIT")
        except _FAULTS as error:
            raise self._explain(error) from error
        finally:
            self._end()

    def _take_turn(self, wait: float) -> sqlite3.Connection:
        """Among this process's threads, and then among processes. `_end` gives it back."""
        if not self._writable:
            raise self._read_only()
        if not self._write_lock.acquire(timeout=wait):
            raise self._busy()
        try:
            if self._turnstile is None:
                self._watch.check_name()
                self._turnstile = Turnstile(f"{self.path}-queue")
            self._turnstile.enter(wait)
            if self._writer is None:
                self._watch.check_name()
                self._watch.check_sides()
                opened = self._recognized(self._connect_writer())
                self._writer, self._appender, self._wait = opened, Appender(opened), LOCK_TIMEOUT
            self._watch.check_all(self._is_whole)
            connection: sqlite3.Connection = self._writer
            if wait != self._wait:
                connection.execute(f"PRAGMA busy_timeout={int(wait * 1000)}")
                self._wait = wait
            if not self._marked:
                self._watch.mark(connection)
                self._marked = True
        except BaseException as error:
            self._end()
            if isinstance(error, (*_FAULTS, OSError)):
                raise self._explain(error) from error
            raise
        return connection

    def _end(self) -> None:
        try:
            if self._writer is not None and self._writer.in_transaction:
                self._writer.rollback()
        finally:
            if self._turnstile is not None:
                self._turnstile.leave()
            self._write_lock.release()

    def release(self) -> None:
        with self._write_lock, self._read_lock:
            super().release()
            self._watch.forget_sides()

    def _recognized(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        """While no connection was open, another file may even have been given the same inode."""
        try:
            if not self._is_ours(connection):
                raise self._watch.refuse("was replaced")
            connection.execute("PRAGMA schema_version").fetchall()  # Any read opens the side files.
            if connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                self._watch.remember_sides()
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_ours(self, connection: sqlite3.Connection) -> bool:
        """It is the ledger that was opened, and has the last event that we gave it."""
        if not self._ledger_id:
            return True
        written = self._head
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger_meta'").fetchall():
            return False
        ((head,),) = connection.execute(_HEAD)
        return bool(head >= written) and connection.execute(_LEDGER_ID).fetchall() == self._ledger_id

    def _is_whole(self, thorough: bool) -> bool:
        try:
            self._writer.execute("PRAGMA shrink_memory")  # So that it reads the file, and not what it remembers.
            if thorough and self._writer.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                return False
            if not self._is_ours(self._writer):
                return False
            if self._ledger_id:
                # An earlier state of this very file lacks the pages that left the log since, and to read them fails.
                ((head,),) = self._writer.execute(_HEAD)
                pages, size = (self._writer.execute(f"PRAGMA page_{of}").fetchall()[0][0] for of in ("count", "size"))
                if self.path.stat().st_size < pages * size:
                    after = max(self._reread_to - _OVERLAP, head - _MOST_REREAD)
                    self._writer.execute(_COUNT_AFTER, (after,)).fetchall()
                self._reread_to = head
            return True
        except _FAULTS as error:
            if isinstance(self._explain(error), DamagedStoreError | NoLedgerError):
                return False
            raise

    def _connect_writer(self) -> sqlite3.Connection:
        # A commit rewrites a page of each table and index that it touches, so small pages make it faster.
        connection = self._connect("mode=rw", "page_size=2048", "synchronous=FULL", "fullfsync=ON", "secure_delete=ON")
        # The switch to WAL does not wait for a reader by itself.
        for tries_left in reversed(range(500)):
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or not tries_left:
                    connection.close()
                    raise
                time.sleep(0.01)
        return connection

    def _connect(self, options: str, *pragmas: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{options}",
            uri=True,
            timeout=LOCK_TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _explain(self, error: Exception) -> StoreError:
        if isinstance(error, UnicodeDecodeError):
            return DamagedStoreError(f"{self.location} is damaged: its schema is not text")
        code = getattr(error, "sqlite_errorcode", 0)
        if code in (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY):
            return ConflictError("another writer recorded this step first")
        if code == sqlite3.SQLITE_CONSTRAINT_TRIGGER and str(error) == ENDED:
            return ConflictError(ENDED)
        match code & 0xFF:
            case sqlite3.SQLITE_BUSY:
                return self._busy()
            case sqlite3.SQLITE_NOTADB:
                return NoLedgerError(f"{self.location} is not a ledger: it is not a SQLite database", self.address)
            case sqlite3.SQLITE_READONLY:
                return self._read_only()
            case sqlite3.SQLITE_FULL:
                return StoreError(f"cannot write to {self.location}: the disk is full")
            case sqlite3.SQLITE_IOERR:
                return StoreError(f"cannot use {self.location}: disk I/O error; is the disk full, or a quota reached?")
            case sqlite3.SQLITE_CORRUPT:
                return DamagedStoreError(f"{self.location} is damaged: {error}")
        return StoreError(f"cannot use {self.location}: {error}")


class _Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return list(self._connection.execute(statement, parameters))

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(statement, rows)

    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        return insert(self._connection, rows, absent)
