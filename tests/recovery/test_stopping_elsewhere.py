import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from ledger import ToolContext, ToolError, tool
from tests.support import cli, eventually, spawn, types


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


def test_an_isolated_tool_returns_raises_and_reports_like_any_other(open_ledger):
    @tool(isolation="process")
    async def work(how: str, context: ToolContext):
        context.state_change("touched", how)
        if how == "raise":
            raise ToolError("declined", "no", effect="none")
        if how == "die":
            os._exit(7)
        return threading.Lock() if how == "odd" else os.getpid()

    ledger = open_ledger(work)
    run = ledger.run(agent="a")

    fine = asyncio.run(run.aexecute("work", {"how": "return"}))
    raised, odd = run.execute("work", {"how": "raise"}), run.execute("work", {"how": "odd"})
    assert types(ledger, run.id).count("change.recorded") == 3
    died = run.execute("work", {"how": "die"})

    assert fine.ok and fine.output != os.getpid()
    assert (raised.error.code, raised.effect) == ("declined", "none")
    assert (odd.error.code, odd.effect) == ("output_not_serializable", "applied")
    assert (died.error.message, died.effect) == ("the tool's process died with status 7", "unknown")


@pytest.mark.parametrize("how", ["timed_out", "cancelled"])
def test_isolation_kills_a_hung_tool_and_its_children(open_ledger, tmp_path, how):
    @tool(isolation="process", timeout_ms=3000 if how == "timed_out" else 100_000)
    def hang():
        children = [subprocess.Popen(["sleep", "200"], start_new_session=detached) for detached in (False, True)]
        (tmp_path / "pids").write_text(" ".join(map(str, [os.getpid(), *(child.pid for child in children)])))
        while True:
            children[0].wait()

    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(open_ledger(hang).run(agent="a").execute, "hang", cancel=cancel)
        pids = eventually(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text().split())
        if how == "cancelled":
            cancel.set()

    assert (call.result().status, call.result().effect) == (how, "unknown")
    assert eventually(lambda: all(map(gone, pids)))


def test_an_isolated_tool_dies_with_its_caller(sqlite_path):
    program = """
        import os, re, sys
        from ledger import Grants, Ledger, tool

        @tool(isolation="process")
        def hang():
            print(os.getpid(), flush=True)
            re.match("(a+)+$", "a" * 36 + "b")  # It holds the GIL throughout.

        Ledger(sys.argv[1], tools=[hang], policy=Grants({"a": ["hang"]})).run(agent="a").execute("hang")
    """
    with spawn(program, sqlite_path) as caller:
        pid = caller.stdout.readline()
        caller.kill()

    assert eventually(lambda: gone(pid))


def test_cancelling_a_run_from_another_process_stops_it_and_its_children(open_ledger, location):
    @tool(timeout_ms=150_000)
    def work(context: ToolContext):
        assert cli("cancel", parent.id, "--db", location).returncode == 0
        context.cancel.wait()

    ledger = open_ledger(work)
    with ledger.run(agent="parent") as parent:
        running = ledger.run(agent="child", parent=parent).execute("work")
        later = parent.execute("work")

    assert (running.status, running.effect) == ("cancelled", "unknown")
    assert (later.status, later.effect, later.invocation_id) == ("cancelled", "none", None)
    assert ledger._store.run(parent.id).finished.status == "cancelled"
