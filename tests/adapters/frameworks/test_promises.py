"""The six promises under faults, through each framework's real agent loop."""

import asyncio
import itertools

import pytest

import projections
from ledger import ConfigurationError, Ledger, OutcomeNotRecorded, Retry, StoreError, ToolError
from ledger.adapters import using
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import ByName, LangChainAsync, OpenAIAgents, PydanticAI, calls, events, rows
from tests.support import connect, spawn

READ, PUBLISH = ("r", "read_note", {"path": "a.txt"}), ("p", "publish_note", {"path": "c.txt"})


def origin(raised):
    """The OpenAI SDK wraps what a tool raises."""
    return raised.value.__cause__ if type(raised.value).__name__ == "UserError" else raised.value


def test_a_start_that_cannot_be_stored_ends_the_agent_and_runs_nothing(driver, open_ledger, location):
    ran = []
    agent = driver(open_ledger(), scenario.functions(ran), [[PUBLISH]])

    with scenario.failing(location, "tool.started"), pytest.raises(Exception) as raised:
        agent.start()

    assert isinstance(origin(raised), StoreError)
    assert (ran, agent.heard) == ([], [])


@pytest.mark.embedded("a client keeps what the server cannot take")
def test_an_outcome_that_cannot_be_stored_ends_the_agent_and_is_not_repeated(driver, open_ledger, location):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask")), []
    agent = driver(ledger, scenario.functions(ran), [[PUBLISH]])
    paused = agent.start()

    with scenario.failing(location, "tool.succeeded"), pytest.raises(Exception) as raised:
        agent.resume(paused.saved, True)
    agent.resume(paused.saved, True)

    assert isinstance(origin(raised), OutcomeNotRecorded)
    assert ran == ["publish_note"]
    assert "It may have taken effect" in agent.heard[0]


@pytest.mark.embedded("a client keeps what the server cannot take")
def test_a_sub_agents_store_failure_is_not_handed_to_the_model(driver, open_ledger, location):
    ledger, ran = open_ledger(), []
    helper = OpenAIAgents(ledger, scenario.functions(ran), [[PUBLISH]], name="helper")

    def delegate() -> str:
        """Ask the helper."""
        with scenario.failing(location, "tool.succeeded"):
            return helper.start().run_id

    agent = driver(ledger, [delegate], [[("1", "delegate", {})]])

    with pytest.raises(Exception) as raised:
        agent.start()

    assert isinstance(origin(raised), OutcomeNotRecorded)
    assert (ran, agent.heard) == (["publish_note"], [])


def test_a_policy_that_fails_denies(driver, open_ledger):
    class Broken:
        def decide(self, request):
            raise RuntimeError("the policy service is down")

    ledger, ran = open_ledger(policy=Broken()), []

    ended = driver(ledger, scenario.functions(ran), [[PUBLISH]]).start()

    assert (ran, rows(ledger, ended.run_id)) == ([], [("publish_note", "denied", "denied", "authorization_denied")])


def test_a_lent_run_does_not_bring_its_own_ledgers_policy(driver, open_ledger):
    ran = []
    agent = driver(open_ledger(policy=None), scenario.functions(ran), [[PUBLISH]])

    with open_ledger().run(agent=scenario.AGENT) as run, using(run):
        agent.start()

    assert (ran, agent.heard[0][:28]) == ([], "Error (authorization_denied)")


def test_a_run_of_another_ledger_cannot_be_lent(driver, open_ledger, tmp_path):
    agent = driver(open_ledger(), scenario.functions([]), [[PUBLISH]])

    with Ledger(tmp_path / "other.db") as other:
        run = other.run(agent=scenario.AGENT)

        with using(run), pytest.raises(ConfigurationError, match="belongs to another ledger"):
            agent.start()


def test_a_call_that_a_cancelled_run_ended_is_not_revived_by_resuming_again(driver, open_ledger):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask")), []
    agent = driver(ledger, scenario.functions(ran), [[PUBLISH]])
    paused = agent.start()
    ledger.cancel(paused.run_id, by="on-call")

    for _ in range(2):
        agent.resume(paused.saved, True, "reviewer")

    assert ran == []
    assert agent.heard == ["Error (cancelled): the run was cancelled."]


@pytest.mark.embedded("the other process opens the store")
def test_a_process_killed_in_a_write_leaves_it_unknown_and_a_resume_does_not_repeat_it(driver, open_ledger, tmp_path):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask")), []
    agent = driver(ledger, scenario.functions(ran), [[PUBLISH]])
    paused = agent.start()
    (tmp_path / "saved").write_bytes(paused.saved)
    source = """
        import os, pathlib, sys, ledger
        from tests.adapters.frameworks import drivers
        def publish_note(path: str) -> str:
            "Publish a note."
            os.kill(os.getpid(), 9)
        folder = pathlib.Path(sys.argv[1])
        opened = ledger.Ledger(folder / "ledger.db", policy=drivers.ByName(publish_note="ask"))
        getattr(drivers, sys.argv[2])(opened, [publish_note], []).resume((folder / "saved").read_bytes(), True)
    """
    with spawn(source, tmp_path, driver.__name__) as killed:
        assert killed.wait() == -9

    agent.resume(paused.saved, True)

    assert (ran, [call.effect for call in calls(ledger, paused.run_id)]) == ([], ["unknown"])
    assert "It may have taken effect" in agent.heard[0]


@pytest.mark.parametrize("driver", [PydanticAI, OpenAIAgents, LangChainAsync])
@pytest.mark.parametrize("ending", ["timed_out", "cancelled"])
def test_a_write_that_was_broken_off_is_unknown_and_a_resume_does_not_repeat_it(driver, open_ledger, ending):
    ran = []

    async def hang() -> str:
        """Hang."""
        ran.append("hang")
        await asyncio.Event().wait()

    ledger = open_ledger(policy=ByName(hang="ask"), timeout_ms=300 if ending == "timed_out" else 60_000)
    agent = driver(ledger, [hang], [[("1", "hang", {})]])
    paused = agent.start()

    async def break_off():
        task = asyncio.create_task(agent.aresume(paused.saved, True, None))
        while ending == "cancelled" and not task.done():
            await asyncio.sleep(0.01)
            if ran:
                task.cancel()
        await asyncio.wait([task])

    asyncio.run(break_off())
    agent.resume(paused.saved, True)

    (call,) = calls(ledger, paused.run_id)
    assert (ran, call.ended.status, call.effect) == (["hang"], ending, "unknown")
    assert agent.heard[0].startswith(f"Error ({ending})")
    assert "It may have taken effect" in agent.heard[0]


@pytest.mark.parametrize(("idempotent", "attempts"), [(False, 2), (True, 3)])
def test_a_declared_retry_repeats_only_what_is_safe(driver, open_ledger, idempotent, attempts):
    errors, ran = iter([ToolError("busy", "try later", effect="none"), OSError("reset"), OSError("reset")]), []

    def send() -> str:
        """Send."""
        ran.append("send")
        raise next(errors)

    ledger, declared = open_ledger(), {"send": {"retry": Retry(backoff_ms=1), "idempotent": idempotent}}

    (call,) = calls(ledger, driver(ledger, [send], [[("1", "send", {})]], tools=declared).start().run_id)

    assert (len(ran), len(call.attempts), call.effect) == (attempts, attempts, "unknown")


def test_a_wide_batch_runs_each_call_once_and_can_be_sealed_rebuilt_and_erased(driver, open_ledger, location):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask", delete_note="deny")), []
    batch = [
        (f"{name}-{n}", name, {"path": f"{n}.txt"}) for n, (name, _) in itertools.product(range(4), scenario.CALLS)
    ]
    agent = driver(ledger, scenario.functions(ran), [batch], tools=scenario.DECLARED)

    run_id = agent.resume(agent.start().saved, True, scenario.APPROVER).run_id
    ledger.seal()
    receipt = projections.receipt(ledger, run_id)
    projections.rebuild(ledger)

    assert (sorted(ran), len(receipt.tools)) == (sorted(scenario.RAN * 4), 16)
    assert len(events(ledger, run_id, "cause.recorded")) == 2
    assert projections.receipt(ledger, run_id) == receipt
    ledger.erase(run_id=run_id, reason="asked")
    assert projections.verify(ledger).verdict == "intact"
    with connect(location) as raw:
        for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            raw.execute(f"DROP TRIGGER {name}")
        raw.execute("DELETE FROM stored_events WHERE topic = 'tool.approved'")
    assert projections.verify(ledger).verdict == "broken"
