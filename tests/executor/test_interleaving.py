"""Calls that overlap keep their own input, decision and clock."""

import asyncio
import sqlite3
import threading
import weakref
from typing import Annotated
from unittest.mock import Mock

import pytest
from pydantic import AfterValidator, BaseModel

from ledger import Decision, StoreError, tool
from ledger._domain.policy_text import policy_id
from tests.policy.files import ALLOW_ALL, load


class Payment(BaseModel):
    amount: int
    note: str = ""


class Policy:
    def __init__(self, decide):
        self.decide = decide


@pytest.mark.parametrize("note", ["", "a note " * 10_000], ids=["small", "large"])
def test_an_async_call_has_its_input_once_it_has_started(open_ledger, note):
    @tool
    def pay(payment: Payment) -> int:
        return payment.amount

    async def main():
        run, payment, calls = open_ledger(pay).run(agent="a"), Payment(amount=0, note=note), []
        for amount in range(8):
            payment.amount = amount
            calls.append(asyncio.create_task(run.aexecute("pay", {"payment": payment})))
            await asyncio.sleep(0)
        return [result.output for result in await asyncio.gather(*calls)]

    assert asyncio.run(main()) == list(range(8))


@pytest.mark.embedded("the policy is the server's")
def test_a_policy_and_a_target_stay_on_the_callers_thread_however_large_the_input(open_ledger):
    database = sqlite3.connect(":memory:")
    write = tool(id="write", target=lambda given: str(database.execute("select 1").fetchone()))(lambda text: None)
    ledger = open_ledger(write, policy=Policy(lambda request: database.execute("select 1") and Decision.allow()))

    assert asyncio.run(ledger.run(agent="a").aexecute("write", {"text": "a word " * 20_000})).ok
    database.close()


@pytest.mark.embedded("a server keeps no decision")
def test_an_interrupted_resume_leaves_no_decision_for_the_next(open_ledger):
    verdicts, ran = [Decision.deny(), Decision.allow(), Decision.ask()], []
    interrupts = [KeyboardInterrupt()]

    def interrupting(amount):
        if len(verdicts) == 1 and interrupts:
            raise interrupts.pop()
        return amount

    @tool
    def pay(amount: Annotated[int, AfterValidator(interrupting)], currency: str = "EUR") -> None:
        ran.append(amount)

    ledger = open_ledger(pay, policy=Policy(lambda request: verdicts.pop()))
    action_id = ledger.run(agent="a").execute("pay", {"amount": 1}).action_id
    ledger.approve(action_id, by="lead")
    with pytest.raises(KeyboardInterrupt):
        ledger.resume(action_id)

    assert (ledger.resume(action_id).status, ran) == ("denied", [])


def test_a_step_that_becomes_active_meanwhile_does_not_skip_the_readiness_check(open_ledger, monkeypatch):
    ran = []
    ledger = open_ledger(tool(id="pay", ready=lambda given: "never")(lambda: ran.append(1)))
    run = ledger.run(agent="a")
    step, begin = run.plan_step("pay"), ledger._gate.begin
    monkeypatch.setattr(ledger._gate, "begin", lambda command: (step.activate(), begin(command))[1])

    assert (run.execute("pay", causes=[step]).error.code, ran) == ("not_actionable", [])


@pytest.mark.embedded("a server's answers do not come together")
def test_a_tool_is_started_before_the_next_task_has_its_turn(open_ledger):
    started, seen = {number: threading.Event() for number in range(2)}, []

    def hold_the_loop(event):
        if event.type == "tool.started" and (seen.append(None) or len(seen) == 2):
            seen.append(started[0].wait(10))

    ledger = open_ledger(tool(id="work")(lambda number: started[number].set()), observers=[hold_the_loop])

    async def main():
        run = ledger.run(agent="a")
        await asyncio.gather(*(run.aexecute("work", {"number": number}) for number in started))

    asyncio.run(main())
    assert seen[-1] is True


class Closed(dict):
    def values(self):
        raise RuntimeError("closed")


@pytest.mark.parametrize("make", [lambda: Closed(a=1), lambda: [weakref.proxy(Policy(None))]], ids=["closed", "gone"])
def test_an_output_that_raises_when_looked_at_is_still_recorded(open_ledger, make):
    run = open_ledger(tool(id="get")(make)).run(agent="a")

    assert asyncio.run(run.aexecute("get")).effect == "applied"


@pytest.mark.embedded("a client tries again by itself")
def test_a_policys_text_is_recorded_even_if_the_first_try_fails(open_ledger, tmp_path, monkeypatch):
    run_id = open_ledger().run(agent="a").id
    ledger = open_ledger(tool(id="work")(lambda: None), policy=load(tmp_path, ALLOW_ALL))
    run = ledger.attach(run_id)
    with monkeypatch.context() as patch:
        patch.setattr(ledger._store, "latest", Mock(side_effect=StoreError("busy")))
        with pytest.raises(StoreError):
            run.execute("work")

    assert run.execute("work").ok
    (authorized,) = ledger._store.read(topics=["tool.authorized"])
    assert ledger._store.latest(policy_id(authorized.policy_digest))
