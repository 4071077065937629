"""What many tests share."""

import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import pytest

from ledger import Decision

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the shared corpus is not beside this checkout")


def missing(what):
    """Skip for want of a program. In CI, which installs them all, fail."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed, and CI may not skip")
    pytest.skip(f"{what} is not installed")


class AllowAll:
    def decide(self, request):
        return Decision.allow()


class AskAlways:
    def __init__(self, **details):
        self.details = details

    def decide(self, request):
        return Decision.ask(rule="ask-always", **self.details)


def cli(*arguments, **options):
    """Run the real command in its own process."""
    command = [sys.executable, "-m", "ledger", *map(str, arguments)]
    return subprocess.run(command, **{"capture_output": True, "text": True, "timeout": 150, **options})


def spawn(source, *arguments, **options):
    """Start a Python program in its own process."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "text": True, "cwd": ROOT, **options})


def eventually(probe, seconds=60):
    """The first true value of `probe`. The limit only keeps a broken test from hanging."""
    for _ in range(seconds * 100):
        if value := probe():
            return value
        time.sleep(0.01)
    raise AssertionError("it never happened")


def connect(location):
    """A raw autocommit connection, as someone who goes around the ledger would have."""
    if location.startswith("postgresql://"):
        import psycopg

        base, _, schema = location.partition("?schema=")
        return psycopg.connect(base, autocommit=True, options=f"-csearch_path={schema or 'public'}")
    return closing(sqlite3.connect(location, isolation_level=None))


def stored_bytes(ledger):
    """Every envelope and all content, as stored."""
    return b"\n".join(row.state + (row.content or b"") for row in ledger._store.scan(content=True))


def types(ledger, owner_id):
    """The event types of a run or an action, in order."""
    return [row.topic for row in ledger._store.owned(owner_id)]
