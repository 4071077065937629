"""Sharing commits between the callers of one process."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence

from ledger._domain.event import Absent
from ledger._errors import ConflictError, StoreBusyError, StoreError
from ledger._store.database import ConnectionLostError, Database, Patience
from ledger._store.mapper import Row

_GROUP_ROWS = 1024


class Write:
    """Events that are stored together or not at all. Committing the same write again adds nothing."""

    __slots__ = ("absent", "error", "position", "rows")

    def __init__(self, rows: Sequence[Row], absent: Absent = ()) -> None:
        self.rows = rows
        self.absent = absent
        self.position = 0
        """Of the last row, once it is durable."""
        self.error: Exception | None = None


class Committer:
    """Whoever gets the lock commits all that is queued, so a lone caller pays for no hand-over."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reset()
        _committers.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[Write] = deque()

    def commit(self, write: Write) -> int:
        """Return the position of the write's last row, once it is durable."""
        queue = self._queue
        queue.append(write)
        with self._lock:
            while queue and not (write.position or write.error):
                group = [queue.popleft()]
                count = len(group[0].rows)
                while queue and count < _GROUP_ROWS:
                    group.append(queue.popleft())
                    count += len(group[-1].rows)
                try:
                    self._commit_group(group)
                except BaseException:
                    # After an interrupt, what is unsettled goes back for its own caller to commit.
                    queue.extend(member for member in group if not (member.position or member.error))
                    raise
        if not write.position:
            raise write.error or StoreError("the write was not stored")
        return write.position

    def _commit_group(self, group: list[Write]) -> None:
        if len(group) > 1:
            rows = [row for write in group for row in write.rows]
            absent = tuple({event for write in group for event in write.absent})
            try:
                position = self._database.append(rows, absent) - len(rows)
            except StoreBusyError as error:
                _fail(group, error)
                return
            except Exception:
                pass  # One caller's conflict or oversized row must not fail the others.
            else:
                for write in group:
                    write.position = position = position + len(write.rows)
                return
        for write in group:
            try:
                write.position = self._commit_alone(write)
            except ConnectionLostError as error:
                _fail(group, error)  # The others would each wait as long again.
                return
            except Exception as error:
                write.error = error

    def _commit_alone(self, write: Write) -> int:
        patience = None
        while True:
            try:
                try:
                    return self._database.append(write.rows, write.absent)
                except ConflictError:
                    # The rival may be this very write, whose reply was lost.
                    if position := self._find(write):
                        return position
                    raise
            except ConnectionLostError as error:
                patience = patience or Patience(self._database.patience)
                if not patience.wait():
                    raise ConnectionLostError(f"{error}; the write may or may not have been stored") from None

    def _find(self, write: Write) -> int:
        position = 0
        for originator_id, version, _, state, _, _ in write.rows:
            found = self._database.query(
                "SELECT position, state FROM stored_events WHERE originator_id = ? AND originator_version = ?",
                (originator_id, version),
            )
            if not found or found[0][1] != state:
                return 0
            position = found[0][0]
        return position


def _fail(group: list[Write], error: Exception) -> None:
    for write in group:
        if not (write.position or write.error):
            write.error = error


_committers: weakref.WeakSet[Committer] = weakref.WeakSet()


def _forget_the_parents_writes() -> None:
    for committer in _committers:
        committer._reset()


os.register_at_fork(after_in_child=_forget_the_parents_writes)
