"""Ways to make one durable record of a call. Each runs a batch of calls and returns the seconds that each took."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from typing import Any

import psycopg

from ledger import Grants, Ledger, Run, tool

Batch = Callable[[int], list[float]]
INPUT = {"text": "lorem ipsum " * 24 + "x"}  # 300 bytes as JSON
ROW = b"x" * 400


@tool
def noop(text: str) -> None:
    """Do nothing."""


def timed(call: Callable[[], object], calls: int) -> list[float]:
    times = []
    for _ in range(calls):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times


@contextmanager
def floor(location: str) -> Iterator[Batch]:
    """The raw driver: six rows in two durable commits, one statement to each."""
    connection: Any
    if location.startswith("postgresql://"):
        connection, mark = psycopg.connect(location, autocommit=True), "%b"
        connection.execute("CREATE TABLE floor (position BIGSERIAL PRIMARY KEY, state BYTEA)")
    else:
        connection, mark = sqlite3.connect(location, isolation_level=None), "?"
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
            "CREATE TABLE floor (position INTEGER PRIMARY KEY, state BLOB)"
        )
    commits = [("INSERT INTO floor (state) VALUES " + ",".join([f"({mark})"] * rows), [ROW] * rows) for rows in (4, 2)]
    with closing(connection):
        yield lambda calls: timed(lambda: [connection.execute(*commit) for commit in commits], calls)


@contextmanager
def open_run(location: str) -> Iterator[Run]:
    """With the defaults: policy, timeout, redaction and sealing on."""
    with Ledger(location, tools=[noop], policy=Grants({"bench": ["noop"]})) as ledger, ledger.run(agent="bench") as run:
        ledger.seal()  # On PostgreSQL, nothing is sealed until someone makes the key.
        yield run


def call_once(run: Run) -> None:
    if not (result := run.execute("noop", INPUT)).ok:
        raise RuntimeError(result)


@contextmanager
def ours(location: str) -> Iterator[Batch]:
    with open_run(location) as run:
        yield lambda calls: timed(lambda: call_once(run), calls)


@contextmanager
def ours_with_64_tasks(location: str) -> Iterator[Batch]:
    """Each call is given its share of the batch's time, so that the figure is the inverse of a rate."""

    async def caller(run: Run, calls: int) -> None:
        for _ in range(calls):
            if not (result := await run.aexecute("noop", INPUT)).ok:
                raise RuntimeError(result)

    async def together(run: Run, each: int) -> list[float]:
        began = time.perf_counter()
        await asyncio.gather(*(caller(run, each) for _ in range(64)))
        return [(time.perf_counter() - began) / (64 * each)] * (64 * each)

    with open_run(location) as run, asyncio.Runner() as runner:
        yield lambda calls: runner.run(together(run, max(1, calls // 64)))


@contextmanager
def apart(contender: str, installed_in: str, location: str) -> Iterator[Batch]:
    """One of ours in a process of its own, with the ledger installed in this folder, or else the working tree's."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [installed_in, os.getcwd()]))}
    command = [sys.executable, "-P", "-m", __name__, contender, location]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout

        def batch(calls: int) -> list[float]:
            print(calls, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        if not process.stdout.readline().startswith(installed_in or os.getcwd()):
            raise RuntimeError(f"{contender} did not import the ledger that it was given")
        yield batch


@contextmanager
def dbos_step(location: str) -> Iterator[Batch]:
    from dbos import DBOS

    if not location.startswith("postgresql://"):
        with closing(sqlite3.connect(location)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        location = f"sqlite:///{location}"
    DBOS(config={"name": "bench", "system_database_url": location, "log_level": "ERROR", "enable_otlp": False})

    @DBOS.step()
    def step(text: str) -> None:
        pass

    @DBOS.workflow()
    def workflow(calls: int) -> list[float]:
        return timed(lambda: step(**INPUT), calls)

    DBOS.launch()
    try:
        yield workflow
    finally:
        DBOS.destroy(destroy_registry=True)


@contextmanager
def agent_ledger(url: str) -> Iterator[Batch]:
    from agent_ledger import EffectLedger, EffectLedgerOptions, ToolCall
    from agent_ledger.stores.postgres import SCHEMA_SQL, PostgresStore
    from psycopg_pool import AsyncConnectionPool

    with psycopg.connect(url) as connection:
        connection.execute(SCHEMA_SQL)
    pool, numbers = AsyncConnectionPool(url, open=False), count()
    peer = EffectLedger(EffectLedgerOptions(store=PostgresStore(pool=pool)))

    async def handler(effect: object) -> None:
        pass

    async def batch(calls: int) -> list[float]:
        times = []
        for _ in range(calls):
            began = time.perf_counter()
            # It replays a call that it has seen, so each needs its own workflow id.
            await peer.run(ToolCall(workflow_id=str(next(numbers)), tool="noop", args=INPUT), handler=handler)
            times.append(time.perf_counter() - began)
        return times

    with asyncio.Runner() as runner:
        runner.run(pool.open(wait=True))
        yield lambda calls: runner.run(batch(calls))
        runner.run(pool.close())


if __name__ == "__main__":
    with globals()[sys.argv[1]](sys.argv[2]) as run_batch:
        print(sys.modules["ledger"].__file__, flush=True)
        for line in sys.stdin:
            print(json.dumps(run_batch(int(line))), flush=True)
