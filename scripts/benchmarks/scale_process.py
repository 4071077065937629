"""What the scale benchmark runs in a fresh process: a `ledger` command, or the bare loop that `verify` is held to.

Usage: python -m scripts.benchmarks.scale_process REPORT (bare LOCATION | COMMAND ARGUMENT...)
Its peak memory, in bytes, is written to REPORT.
"""

import resource
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path


def bare_root(location: str) -> bytes:
    """The RFC 6962 root of the envelopes, with the raw driver and none of our code."""
    peaks: list[bytes] = []
    for size, (state,) in enumerate(_rows(location), 1):
        node = sha256(b"\0" + state).digest()
        while not size & 1:
            node, size = sha256(b"\1" + peaks.pop() + node).digest(), size >> 1
        peaks.append(node)
    root = peaks.pop()
    while peaks:
        root = sha256(b"\1" + peaks.pop() + root).digest()
    return root


def _rows(location: str) -> Iterator[tuple[bytes]]:
    statement = "SELECT state FROM stored_events ORDER BY position"
    if location.startswith("postgresql://"):
        import psycopg

        with psycopg.connect(location) as connection, connection.cursor("rows", binary=True) as cursor:
            cursor.execute(statement)
            while page := cursor.fetchmany(2000):
                yield from page
    else:
        with closing(sqlite3.connect(location)) as file:
            yield from file.execute(statement)


def _peak_bytes() -> int:
    """On Linux, getrusage would count the parent's peak as ours."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(report: str, *arguments: str) -> None:
    try:
        if arguments[0] == "bare":
            print(bare_root(arguments[1]).hex())
        else:
            import ledger._cli

            sys.argv[1:] = arguments
            ledger._cli.main()
    finally:
        Path(report).write_text(str(_peak_bytes()))


if __name__ == "__main__":
    main(*sys.argv[1:])
