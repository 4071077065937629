"""What a server adds: to one call, to many agents at once, and while many others wait for approval."""

import multiprocessing
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import Receive, Scope, Send

import projections
from ledger import Ledger, tool
from ledger._remote.connection import Connection
from ledger._server.server import listen
from scripts.benchmarks import contenders
from scripts.benchmarks.contenders import Batch, call_once, noop, timed
from scripts.benchmarks.stores import Fresh, each_store
from tests.support import eventually
from tests.support.serving import InProcess

ROUNDS, CALLS, AGENTS, WAITERS, SECONDS = 12, 200, 64, 500, 8
POLICY = """
[[rule]]
id = "work"
decision = "allow"
tools = ["noop"]
[[rule]]
id = "wait"
decision = "ask"
tools = ["wait"]
"""
forking = multiprocessing.get_context("fork")


async def _echo(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


@contextmanager
def bare() -> Iterator[Batch]:
    """The same client and the same HTTP server, with nothing behind it."""
    server = uvicorn.Server(uvicorn.Config(_echo, log_config=None, lifespan="off", http="httptools", access_log=False))
    with listen(0) as listener:
        (process := forking.Process(target=server.run, args=[[listener]], daemon=True)).start()
        connection = Connection(f"http://127.0.0.1:{listener.getsockname()[1]}", "token")
        yield lambda calls: timed(lambda: connection.request("POST", "/", contenders.ROW), calls)
    process.kill()


def _work(url: str, token: str, start: Barrier, done: Any, seconds: float) -> None:
    with Ledger(url, token=token, tools=[noop]) as ledger, ledger.run(agent="bench") as run:
        call_once(run)
        start.wait()
        calls, until = 0, time.monotonic() + seconds
        while time.monotonic() < until:
            call_once(run)
            calls += 1
        done.put(calls)


def crowd(server: InProcess, agents: int, seconds: float) -> tuple[float, int]:
    """Calls a second, and how many agents met an error. Each is a process."""
    start, done = forking.Barrier(agents + 1), forking.SimpleQueue()
    arguments = server.url, server.token("bench"), start, done, seconds
    processes = [forking.Process(target=_work, args=arguments) for _ in range(agents)]
    for process in processes:
        process.start()
    start.wait(120)
    for process in processes:
        process.join()
    failed = sum(process.exitcode != 0 for process in processes)
    return sum(done.get() for _ in range(agents - failed)) / seconds, failed


def _wait(url: str, token: str, agents: int) -> None:
    """Each has a client, and so a connection, of its own. They sleep, so that only the server's share is measured."""

    def one() -> None:
        ledger = Ledger(url, token=token, tools=[tool(id="wait")(lambda: None)])
        asked = ledger.run(agent="waiter").execute("wait")
        while True:
            ledger._remote.store.connection.send("watch", {"approvals": [asked.invocation_id]}, answer_seconds=60)

    for _ in range(agents):
        threading.Thread(target=one, daemon=True).start()
        time.sleep(0.01)
    threading.Event().wait()


@contextmanager
def waiting(server: InProcess, agents: int) -> Iterator[None]:
    before = len(projections.approvals(server.location))
    process = forking.Process(target=_wait, args=(server.url, server.token("waiter"), agents), daemon=True)
    process.start()
    time.sleep(agents / 100)
    eventually(lambda: time.sleep(0.5) or len(projections.approvals(server.location)) == before + agents)
    yield
    process.kill()


def compare(engine: str, fresh: Fresh) -> None:
    with ExitStack() as stack:
        (policy := Path(stack.enter_context(tempfile.TemporaryDirectory()), "policy.toml")).write_text(POLICY)
        round_trips = stack.enter_context(bare())
        server = stack.enter_context(InProcess(fresh(), policy))
        run = server.ledger("bench", tools=[noop]).run(agent="bench")
        batches: dict[str, Batch] = {
            "round trip": round_trips,
            "local": stack.enter_context(contenders.ours(fresh())),
            "served": lambda calls: timed(lambda: call_once(run), calls),
        }

        def measure() -> dict[str, list[float]]:
            times: dict[str, list[float]] = {name: [] for name in batches}
            for _ in range(ROUNDS):
                for name, batch in batches.items():
                    times[name] += batch(CALLS)
            return times

        times = measure()
        trip, local, served = (statistics.median(taken) * 1e6 for taken in times.values())
        alone = len(times["local"]) / sum(times["local"])
        print(
            f"\n{engine}: a bare round trip {trip:.0f} µs, a local call {local:.0f} µs, a served call {served:.0f} µs"
        )
        print(f"a served call is a local one plus {(served - local) / trip:.1f} round trips")
        rate, failed = crowd(server, AGENTS, SECONDS)
        print(f"{AGENTS} agents: {rate:.0f} calls/s, {rate / alone:.2f}x one local caller; {failed} met an error")
        with waiting(server, WAITERS):
            _, local_now, served_now = (statistics.median(taken) * 1e6 for taken in measure().values())
        slowed = (served_now / local_now) / (served / local)
        print(
            f"while {WAITERS} wait: a served call takes {served_now:.0f} µs, {slowed:.2f}x as long against a local one"
        )


if __name__ == "__main__":
    for store in each_store():
        compare(*store)
