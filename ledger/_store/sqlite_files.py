"""The files of a SQLite ledger. SQLite goes on writing to those that it has open, whatever becomes of their names."""

import fcntl
import os
import secrets
import sqlite3
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ledger._errors import StoreBusyError, StoreError
from ledger._store.database import ReplacedError

_SIDES = ("-wal", "-shm")
_SECOND = 10**9
# SQLite moves its log into the file once that has 1,000 pages, and ours are at least this large.
_FULL_LOG = 1000 * 2048
_QUICKLY_CHECKED = 2**26


class _Header(NamedTuple):
    mark: int
    """Chosen at random for each file, so that a copy of the same ledger has another. It is 0 until then."""
    schema_version: int


def _read_header(path: str) -> _Header:
    """As the file itself has it, whatever its log says.

    To close a descriptor of our own would drop this process's locks on the file. SQLite puts that off.
    """
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro&immutable=1", uri=True)) as file:
        try:
            file.execute("PRAGMA writable_schema=ON")  # During a checkpoint, the header counts pages yet to come.
            return _Header(*(file.execute(f"PRAGMA {name}_version").fetchone()[0] for name in ("user", "schema")))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            return _Header(0, 0)


class Watch:
    """Notices that the files are no longer those that were opened. From then on it always says so."""

    def __init__(self, path: Path, location: str) -> None:
        self._path, self._folder, self._location = str(path), str(path.parent), location
        self._seen = os.stat(path)
        self._header = _Header(0, 0)
        self._sides: dict[str, int] = {}
        self._folder_time = 0
        self._complaint: str | None = None

    def remember_sides(self) -> None:
        """Once a connection holds them open. Until the last one closes, SQLite never removes them."""
        if not self._sides:
            self._seen, self._header = self.check_name(), _read_header(self._path)
        for side in _SIDES:
            self._sides.setdefault(side, os.stat(self._path + side).st_ino)

    def forget_sides(self) -> None:
        self._sides = {}

    def mark(self, writer: sqlite3.Connection) -> None:
        """Give the file its mark, unless it has one. Earlier releases neither read nor change that number."""
        if self._header.mark:
            return
        writer.execute("BEGIN IMMEDIATE")
        if writer.execute("PRAGMA user_version").fetchall() == [(0,)]:
            writer.execute(f"PRAGMA user_version={1 + secrets.randbelow(2**31 - 1)}")
        writer.execute("COMMIT")
        writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        self._seen, self._header = self.check_name(), _read_header(self._path)

    def check_name(self) -> os.stat_result:
        if self._complaint:
            raise ReplacedError(self._complaint)
        try:
            found = os.stat(self._path)
        except (FileNotFoundError, NotADirectoryError):
            raise self.refuse("was deleted or moved") from None
        if found.st_ino != self._seen.st_ino or found.st_dev != self._seen.st_dev:
            raise self.refuse("was replaced")
        return found

    def check_sides(self) -> None:
        # Asking for the log's times makes Linux update them on each write, so look only if the folder has changed.
        changed = os.stat(self._folder).st_ctime_ns
        if changed != self._folder_time:
            for side, inode in list(self._sides.items()):
                with suppress(FileNotFoundError):
                    if os.stat(self._path + side).st_ino == inode:
                        continue
                raise self.refuse(f"lost its {side} file")
            # A second change within one tick of the file system's clock would leave the time as it is.
            tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND
            self._folder_time = changed if time.time_ns() - changed > tick else 0

    def check_all(self, is_whole: Callable[[bool], bool]) -> None:
        """If the file changed, ask `is_whole`, and to be thorough if SQLite seldom changes it in that way."""
        found, seen = self.check_name(), self._seen
        self.check_sides()
        if found.st_mtime_ns != seen.st_mtime_ns or found.st_size != seen.st_size:
            header = _read_header(self._path)
            early = bool(self._sides) and os.stat(self._path + "-wal").st_size < _FULL_LOG
            unusual = early or header != self._header or not header.mark
            thorough = found.st_size < seen.st_size or (unusual and found.st_size < _QUICKLY_CHECKED)
            if self._header.mark not in (0, header.mark) or not is_whole(thorough):
                raise self.refuse("was overwritten")
            self._seen, self._header = found, header

    def refuse(self, what_happened: str) -> ReplacedError:
        self._complaint = (
            f"{self._location} {what_happened} while it was open, so nothing more is recorded; open the ledger again"
        )
        return ReplacedError(self._complaint)


@contextmanager
def replacing(path: Path, keep_as: Path) -> Iterator[Path]:
    """Gives a path at which to make a database, which then takes the place of one that no process has open.

    What was there, damaged or not, is kept. This process must not have it open either.
    """
    with ExitStack() as stack:
        # Closing folds the log into a sound file, so that the one rename below is the whole change.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0)) as old:
            old.execute("PRAGMA schema_version")
        for name in (path, f"{path}-shm"):
            with suppress(FileNotFoundError):
                try:
                    fcntl.lockf(stack.enter_context(open(name, "r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise StoreBusyError(f"{path} is open in another process; stop that first") from None
        was_there = path.exists()
        new = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".restoring-", dir=path.parent))) / path.name
        yield new
        if was_there:
            found = path.stat()
            os.chmod(new, stat.S_IMODE(found.st_mode))
            with suppress(PermissionError):
                os.chown(new, found.st_uid, found.st_gid)
            os.link(path, keep_as)
        elif path.exists():
            raise StoreError(f"{path} was created meanwhile; stop whatever uses it, and try again")
        for side in (*_SIDES, "-journal"):
            with suppress(FileNotFoundError):
                os.rename(f"{path}{side}", f"{keep_as}{side}")
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        os.fsync(folder)  # The old log must never meet the new file, even after a power cut.
        os.replace(new, path)
        os.fsync(folder)
