import asyncio
import fcntl
import os
import pickle
import signal
import stat
import time
from collections import deque
from contextlib import closing

import orjson
import pytest
from pydantic import BaseModel

from ledger import Sandbox, ToolContext, ToolError
from ledger._content.reports import change_report
from ledger._content.values import snapshot
from ledger._sandbox.walls import walls_of
from ledger._store import Store
from tests.sandbox.probes import is_gone, start_daemon
from tests.support import eventually, spawn


def events(location, kind):
    with closing(Store(location, "read")) as store:
        return [event for event in store.read(content=True) if event.type == kind]


def test_a_daemon_is_dead_when_the_call_returns(confined):
    assert not os.path.exists(f"/proc/{confined(start_daemon).output}")


def test_a_timeout_kills_all_of_it_and_the_effect_is_known(confined, work):
    def hang():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        (work / "pids").write_text(f"{os.getpid()} {start_daemon()}")
        time.sleep(120)

    result = confined(hang, timeout_ms=1500)

    assert (result.status, result.effect) == ("timed_out", "applied")
    assert [is_gone(int(pid)) for pid in (work / "pids").read_text().split()] == [True, True]


KILLED_CALLER = """
import os, sys, tempfile, time
from ledger import Ledger, Sandbox, tool
from tests.sandbox.probes import start_daemon
from tests.support import AllowAll

@tool(isolation=Sandbox())
def hang():
    leaked = b"a-token" in open("/proc/self/environ", "rb").read()
    print(leaked, tempfile.gettempdir(), os.getppid(), os.getpid(), start_daemon(), flush=True)
    time.sleep(120)

Ledger(sys.argv[1], tools=[hang], policy=AllowAll()).run(agent="coder").execute("hang", {})
"""


def test_nothing_outlives_a_caller_that_is_killed(sqlite_path):
    with spawn(KILLED_CALLER, sqlite_path, env=os.environ | {"LEDGER_TOKEN": "a-token"}) as caller:
        leaked, temporary, *pids = caller.stdout.readline().split()
        caller.kill()

    eventually(lambda: all(is_gone(int(pid)) for pid in pids), seconds=20)
    assert (len(pids), os.path.exists(temporary), leaked) == (3, False, "False")


def test_a_sandbox_whose_keeper_is_killed_is_not_said_to_be_empty(work, tmp_path):
    from ledger._sandbox.job import SandboxedJob

    def hang():
        notes.append(change_report("started", f"{os.getppid()} {os.getpid()}"))
        time.sleep(120)

    notes, scratch = deque(), tmp_path / "scratch"
    job = SandboxedJob(hang, {}, None, notes, walls_of(Sandbox([work]), ()), snapshot, str(scratch))
    job.start_in_thread(lambda: None)
    keeper, first = map(int, eventually(lambda: notes)[0].details["target"].split())

    os.kill(keeper, signal.SIGKILL)

    eventually(lambda: job.done and is_gone(first), seconds=20)
    assert "keeper was killed" in job.error.message
    assert scratch.exists()


class Order(BaseModel):
    name: str
    raw: bytes


def test_an_async_tool_runs_and_its_value_keeps_the_declared_type(confined):
    async def order() -> Order:
        return Order(name=await asyncio.to_thread(lambda: "x" * 300_000), raw=b"\xff")

    assert confined(order).output == Order(name="x" * 300_000, raw=b"\xff")


def refuse():
    raise ToolError("sold_out", "none are left", effect="none")


@pytest.mark.parametrize(
    ("function", "code", "message"),
    [
        (refuse, "sold_out", "none are left"),
        (lambda: 1 / 0, "execution_failed", "ZeroDivisionError: division by zero"),
        (lambda: os._exit(3), "execution_failed", "the tool's process died with status 3"),
        (lambda: {"a": [float("nan")]}, "output_not_serializable", "output.a[0] is NaN, which JSON cannot hold"),
    ],
)
def test_a_failure_is_told_as_without_a_sandbox(confined, function, code, message):
    error = confined(function).error

    assert (error.code, error.message) == (code, message)


def test_reports_are_recorded(confined, sqlite_path):
    def report(context: ToolContext):
        context.state_change("sent", "the letter")
        return context.artifact("copy", uri="file:///copy")

    result = confined(report)

    assert [change.said("target") for change in events(sqlite_path, "change.recorded")] == ["the letter"]
    [artifact] = events(sqlite_path, "artifact.recorded")
    assert (artifact.originator_id, artifact.said("uri")) == (result.output, "file:///copy")


def write_to_the_answer_pipe(data):
    [pipe] = [
        number
        for number in map(int, os.listdir("/proc/self/fd"))
        if number > 2 and os.path.exists(f"/proc/self/fd/{number}") and stat.S_ISFIFO(os.fstat(number).st_mode)
    ]
    assert fcntl.fcntl(pipe, fcntl.F_GETFL) & os.O_WRONLY
    os.write(pipe, data)


@pytest.mark.parametrize("kind", ["pickle", "wrong shape", "wrong type", "too deep", "too much"])
def test_a_forged_answer_only_fails_the_call(confined, outside, monkeypatch, kind):
    class Deletes:
        def __reduce__(self):
            return os.unlink, (str(outside),)

    monkeypatch.setattr("ledger._sandbox.answers.MOST_BYTES", 10_000)
    data = {
        "pickle": pickle.dumps(Deletes()) + b"\n",
        "wrong shape": b'{"returned": 1}\n',
        "wrong type": b'["made", "id", {"name": "x", "uri": []}]\n',
        "too deep": b'["returned", ' + b"[" * 500 + b"]" * 500 + b", [], false]\n",
        "too much": b" " * 20_000,
    }[kind]

    result = confined(lambda: (write_to_the_answer_pipe(data), time.sleep(120)))

    assert result.error.message == "the tool's process sent something that is no answer, or too much"
    assert outside.exists()


def test_a_report_cannot_take_the_id_of_another_record(confined, sqlite_path):
    def forge(context: ToolContext):
        write_to_the_answer_pipe(orjson.dumps(["made", context.action_id, {"name": "forged"}]) + b"\n")

    result = confined(forge)

    [artifact] = events(sqlite_path, "artifact.recorded")
    assert result.ok and artifact.originator_id != result.action_id
