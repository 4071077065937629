"""What the store needs from a database engine, and the care of connections that both engines share."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Protocol

from ledger._domain.event import Absent
from ledger._errors import ReadOnlyStoreError, StoreBusyError, StoreError
from ledger._store.mapper import Row

FORMAT = 1
LOCK_TIMEOUT = 30.0
"""Seconds that a writer waits for its turn."""

Access = Literal["create", "write", "read"]
"""`create` makes the ledger if it is missing. `write` needs it to exist. `read` never writes anything."""


class ConnectionLostError(StoreError):
    """The connection broke, so a commit may or may not have happened."""


class ReplacedError(StoreError):
    """What was opened has been deleted, or something else has taken its place."""


class Patience:
    """The pauses between tries to reach a server. Its time runs from the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._until: float | None = None
        self._pause = 0.0

    def wait(self) -> bool:
        """Pause before another try, or say that there is no time for one."""
        if self._until is None:
            self._until = time.monotonic() + self._seconds
        if time.monotonic() >= self._until:
            return False
        time.sleep(self._pause)
        self._pause = min(1.0, self._pause * 2 + 0.05)
        return True


class Transaction(Protocol):
    """Statements take `?` for a parameter, on both engines."""

    def execute(self, statement: str, parameters: Sequence[Any] = (), /) -> list[Any]: ...

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]], /) -> None: ...

    def append(self, rows: Sequence[Row], absent: Absent = (), /) -> int: ...


class Database(ABC):
    """One connection that writes and one that reads, each opened when first needed."""

    dialect: Literal["sqlite", "postgres"]
    location: str
    """Fit to print: it holds no password."""
    address: str
    """One spelling of where it is, whoever connects. Its hash names a file under LEDGER_HOME, so it never changes."""
    patience = 0.0
    """For how many seconds a read or a write keeps trying to reach a server that went away."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._reset()
        with _registry_lock:
            _databases.add(self)

    def _reset(self) -> None:
        self._write_lock = threading.RLock()
        self._read_lock = threading.RLock()
        self._writer: Any = None
        self._reader: Any = None

    @abstractmethod
    def append(self, rows: Sequence[Row], absent: Absent = ()) -> int:
        """Write the rows in one durable commit, and return the last one's position."""

    @abstractmethod
    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """All rows of one statement, as committed by now. Page through anything large."""

    @abstractmethod
    def transaction(self, lock: str = "append", *, wait: float = LOCK_TIMEOUT) -> AbstractContextManager[Transaction]:
        """Commit on leaving. Transactions with the same `lock` exclude each other; on SQLite, all do."""

    def reading_beside(self, transaction: Transaction) -> AbstractContextManager[None]:
        """Within, this thread's reads do not wait for a connection that another ledger's transaction holds."""
        return nullcontext()

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def may_append(self) -> bool:
        """Whether this process has the right to, as far as can be told without trying."""

    def release(self) -> None:
        """Close the connections. Using the database again opens new ones."""
        with self._write_lock, self._read_lock:
            for connection in (self._reader, self._writer):
                if connection is not None:
                    connection.close()
            self._reader = self._writer = None

    def _busy(self) -> StoreBusyError:
        return StoreBusyError(f"{self.location} is locked by another writer; nothing was written")

    def _read_only(self) -> ReadOnlyStoreError:
        return ReadOnlyStoreError(f"cannot write to {self.location}: it is read-only")


# No connection may cross a fork. Connecting anew in the child is not enough for SQLite, which would go on
# believing that the child holds its parent's file locks, and could lose the child's commits.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_lock = threading.RLock()
_held: list[Database] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in list(_databases):
        database._write_lock.acquire()
        database._read_lock.acquire()
        _held.append(database)
        database.release()


def _after_fork() -> None:
    while _held:
        database = _held.pop()
        database._read_lock.release()
        database._write_lock.release()
    _registry_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
