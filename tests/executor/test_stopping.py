import asyncio
import signal
import threading
from datetime import timedelta

import pytest
from freezegun import freeze_time

from ledger import Decision, ToolContext, ToolError, tool
from ledger import _clock as clock
from ledger._domain.times import moment, shifted
from tests.support import eventually, spawn, types


def execute_sync(run, *arguments, **options):
    return run.execute(*arguments, **options)


def execute_async(run, *arguments, **options):
    return asyncio.run(run.aexecute(*arguments, **options))


either_caller = pytest.mark.parametrize("execute", [execute_sync, execute_async])


@either_caller
def test_a_timeout_frees_the_caller_and_the_late_finish_is_appended(open_ledger, execute):
    release = threading.Event()

    @tool(timeout_ms=50)
    def slow(context: ToolContext):
        release.wait()
        context.state_change("paid", "order 1")
        return "done"

    ledger = open_ledger(slow, tool(id="quick")(lambda: 1))
    run = ledger.run(agent="a")

    result = execute(run, "slow")

    assert (result.status, result.effect, result.error.code) == ("timed_out", "unknown", "timed_out")
    assert execute(run, "quick").ok
    ledger.close()
    release.set()
    eventually(lambda: "tool.late_outcome" in types(ledger, result.action_id))
    call = ledger._store.action(result.action_id)
    assert (call.status(clock.now()), call.effect, call.answer.said("output")) == ("timed_out", "applied", "done")
    assert "change.recorded" in types(ledger, run.id)


def test_a_hung_tool_does_not_keep_the_interpreter_alive(location):
    program = """
        import sys, threading
        from ledger import Grants, Ledger, tool
        hang = tool(id="hang", timeout_ms=50)(lambda: threading.Event().wait())
        with Ledger(sys.argv[1], tools=[hang], policy=Grants({"a": ["hang"]})) as ledger, ledger.run(agent="a") as run:
            print(run.execute("hang").status)
    """

    assert spawn(program, location).communicate(timeout=100)[0] == "timed_out\n"


@either_caller
def test_a_timeout_cancels_an_async_tool(open_ledger, execute):
    cancelled = threading.Event()

    @tool(timeout_ms=200, action_class="read")
    async def slow():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    result = execute(open_ledger(slow).run(agent="a"), "slow")

    assert (result.status, result.effect) == ("timed_out", "none")
    assert cancelled.wait(60)


@either_caller
def test_the_cancel_signal_reaches_the_tool_which_may_say_what_it_did(open_ledger, execute):
    cancel = threading.Event()

    @tool
    def polite(context: ToolContext):
        cancel.set()
        context.cancel.wait()
        raise ToolError("stopped", "nothing was sent", effect="none")

    ledger = open_ledger(polite)

    result = execute(ledger.run(agent="a"), "polite", cancel=cancel)

    assert (result.status, result.error.code, result.error.layer) == ("cancelled", "cancelled", "cancellation")
    assert eventually(lambda: ledger._store.action(result.action_id).effect == "none")


def test_a_call_cancelled_beforehand_never_runs(open_ledger):
    cancel, ran = threading.Event(), []
    cancel.set()

    result = open_ledger(tool(id="t")(lambda: ran.append(1))).run(agent="a").execute("t", cancel=cancel)

    assert (result.status, result.effect, ran) == ("cancelled", "none", [])


def test_cancelling_a_task_at_any_moment_leaves_a_whole_record(open_ledger):
    ran = set()

    @tool
    async def work(context: ToolContext):
        ran.add(context.action_id)
        await asyncio.sleep(0.002)

    ledger = open_ledger(work)
    run = ledger.run(agent="a")

    async def main():
        for delay in range(30):
            task = asyncio.create_task(run.aexecute("work"))
            await asyncio.sleep(delay / 4000)
            while task.cancel():
                await asyncio.sleep(0)

    asyncio.run(main())

    calls = [ledger._store.action(event.originator_id) for event in ledger._store.read(topics=["action.started"])]
    assert len(calls) == 30
    assert all(call.ended for call in calls)
    assert "cancelled" in {call.status(clock.now()) for call in calls}
    assert all((call.effect != "none") == (call.id in ran) for call in calls)


def test_a_cancelled_task_still_raises(open_ledger):
    async def main():
        began = asyncio.Event()

        @tool
        async def wait():
            began.set()
            await asyncio.Event().wait()

        ledger = open_ledger(wait)
        run = ledger.run(agent="a")
        task = asyncio.create_task(run.aexecute("wait"))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return types(ledger, run.id)

    assert "tool.cancelled" in asyncio.run(main())


HANGING = """
    import signal, sys, time
    from ledger import Grants, Ledger, ToolContext, tool
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @tool
    def pay(context: ToolContext):
        print(context.action_id, flush=True)
        time.sleep(1000)

    with Ledger(sys.argv[1], tools=[pay], policy=Grants({"a": ["pay"]})) as ledger, ledger.run(agent="a") as run:
        run.execute("pay")
"""


def test_a_call_whose_process_was_killed_becomes_unknown_and_is_not_run_again(open_ledger, location):
    with spawn(HANGING, location) as process:
        action_id = process.stdout.readline().strip()
        process.kill()

    ledger = open_ledger(tool(id="pay")(lambda: pytest.fail("it ran again")))

    call = ledger._store.action(action_id)
    deadline = call.latest.started.deadline
    assert call.status(shifted(deadline, 5)) == "running"
    assert (call.status(shifted(deadline, 5.001)), call.effect) == ("unknown", "unknown")
    assert types(ledger, call.run_id)[-1] == "tool.started"


def test_ctrl_c_records_the_call_and_the_run_as_cancelled(open_ledger, location):
    with spawn(HANGING, location) as process:
        action_id = process.stdout.readline().strip()
        process.send_signal(signal.SIGINT)

    store = open_ledger()._store
    call = store.action(action_id)
    assert (call.status(clock.now()), call.effect) == ("cancelled", "unknown")
    assert store.run(call.run_id).finished.status == "cancelled"


@pytest.mark.parametrize(
    ("on_ledger", "on_tool", "override", "in_policy", "expected"),
    [
        ({}, None, None, None, 30),
        ({"timeout_ms": 40_000}, None, None, None, 40),
        ({"timeout_ms": 40_000}, 50_000, None, None, 50),
        ({"timeout_ms": 40_000}, 50_000, {"t": 60_000}, None, 60),
        ({}, 50_000, None, 20_000, 20),
        ({}, 50_000, None, 90_000, 50),
    ],
)
def test_which_timeout_holds(open_ledger, on_ledger, on_tool, override, in_policy, expected):
    class Limits:
        def decide(self, request):
            return Decision.allow(timeout_ms=in_policy)

    @tool(timeout_ms=on_tool)
    def t(context: ToolContext):
        return context.deadline

    run = open_ledger(t, tool_timeouts_ms=override, policy=Limits(), **on_ledger).run(agent="a")

    with freeze_time("2030-01-01 12:00"):
        assert run.execute("t").output == moment("2030-01-01T12:00Z") + timedelta(seconds=expected)


def test_a_timeout_fires_under_a_frozen_clock(open_ledger):
    @tool(timeout_ms=30)
    def slow(context: ToolContext):
        context.cancel.wait()

    run = open_ledger(slow).run(agent="a")

    with freeze_time("2030-01-01"):
        assert run.execute("slow").status == "timed_out"
