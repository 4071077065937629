"""Getting deleted content out of SQLite's files."""

import sys
import time
from contextlib import closing
from pathlib import Path

from ledger._store.database import LOCK_TIMEOUT, Database

READER_PATIENCE = 5.0
"""Seconds to wait for readers of the write-ahead log. Writers wait too, so it is short."""
QUICKLY_REWRITTEN = 2**24
"""Bytes. Writers wait for a VACUUM, so a larger file has only its unused bytes zeroed."""


def scrub(database: Database, *, rewrite: bool = True) -> str | None:
    """Clear the file and empty its write-ahead log. Returns why text may remain, if it may.

    Where whole tables were dropped, their pages are zeroed, and there is no need to `rewrite`.
    """
    if database.dialect != "sqlite":
        return None
    import sqlite3

    from ledger._store import sqlite_slack
    from ledger._store.sqlite import SQLiteDatabase

    assert isinstance(database, SQLiteDatabase)
    reading = f"another program is in the middle of reading {database.location}"
    try:
        if rewrite and database.path.stat().st_size > QUICKLY_REWRITTEN:
            if (outcome := _zero_slack(database.path)) == sqlite_slack.READER_IN_THE_WAY:
                return reading
            rewrite = outcome == sqlite_slack.UNFIT
        address = f"{database.path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True, timeout=LOCK_TIMEOUT, isolation_level=None)) as connection:
            for pragma in ("synchronous=FULL", "fullfsync=ON", "secure_delete=ON"):
                connection.execute(f"PRAGMA {pragma}")
            if rewrite:  # secure_delete alone misses the copies that rows leave behind when pages are rebalanced.
                connection.execute("VACUUM")
            connection.execute(f"PRAGMA busy_timeout={int(READER_PATIENCE * 1000)}")
            # A checkpoint that another connection is making fails this one at once, so it gets more tries.
            for _ in range(100):
                blocked, frames, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not blocked or frames >= 0:
                    break
                time.sleep(0.05)
    except (sqlite3.Error, OSError) as error:
        return f"{database.location} could not be rewritten ({error})"
    return reading if blocked else None


def _zero_slack(path: Path) -> int:
    import subprocess

    from ledger._store import sqlite_slack

    program = [sys.executable, "-I", "-S", sqlite_slack.__file__, str(path), str(LOCK_TIMEOUT), str(READER_PATIENCE)]
    done = subprocess.run(program, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode not in (sqlite_slack.DONE, sqlite_slack.READER_IN_THE_WAY, sqlite_slack.UNFIT):
        raise OSError(done.stderr.strip()[-200:] or "the process that clears it was ended")
    return done.returncode
