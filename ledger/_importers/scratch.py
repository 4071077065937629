"""What an import must remember while it reads, kept on disk so that memory does not grow with the log."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

from ledger._errors import LedgerError

_MOST_BYTES = 1024**2
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000;
CREATE TABLE memos (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE calls (run TEXT, ref TEXT, action TEXT, answered INT DEFAULT 0, own INT, served TEXT, misread TEXT);
CREATE INDEX by_ref ON calls (run, ref, answered);
CREATE INDEX by_action ON calls (action, answered);
CREATE INDEX by_run ON calls (run, answered);
CREATE TABLE endings (run TEXT UNIQUE, status TEXT, time TEXT, grew INTEGER DEFAULT 0);
CREATE TABLE messages (line INTEGER, body BLOB);
CREATE TABLE spans (trace TEXT, id TEXT, parent TEXT, kind TEXT, start TEXT, body BLOB, UNIQUE (trace, id));
CREATE INDEX by_start ON spans (trace, start);
BEGIN"""


class Scratch:
    """A private SQLite file with no name, which is gone when the process is."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", isolation_level=None)
        self._connection.executescript(_SCHEMA)
        self._memos: dict[str, bytes] = {}
        """The latest. Most logs have no more."""
        self._bytes, self._spilled = 0, False

    def close(self) -> None:
        self._connection.close()

    def rows(self, statement: str, *parameters: Any) -> Iterator[Any]:
        try:
            return self._connection.execute(statement, parameters)
        except sqlite3.OperationalError as error:
            raise LedgerError(
                f"the import's temporary file failed ({error}); set TMPDIR to a folder with room"
            ) from None

    def one(self, statement: str, *parameters: Any) -> Any:
        """The first value of the first row, or None."""
        return next(self.rows(statement, *parameters), (None,))[0]

    def get(self, *key: object) -> Any:
        """A copy of what was put under this key, or None."""
        if (kept := self._memos.get(name := ascii(key))) is None and self._spilled:
            kept = self.one("SELECT value FROM memos WHERE key = ?", name)
        return None if kept is None else pickle.loads(kept)

    def put(self, *key: object, value: object) -> None:
        self._memos[name := ascii(key)] = kept = pickle.dumps(value)
        self._bytes += 100 + len(name) + len(kept)
        if self._bytes > _MOST_BYTES:
            for memo in self._memos.items():
                self.rows("INSERT OR REPLACE INTO memos VALUES (?, ?)", *memo)
            self._memos, self._bytes, self._spilled = {}, 0, True

    def count(self, *key: object) -> int:
        """How often this key was counted before."""
        before: int = self.get(*key) or 0
        self.put(*key, value=before + 1)
        return before
