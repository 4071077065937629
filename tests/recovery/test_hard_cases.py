"""Ways in which a call could run twice, unapproved, or on the wrong input."""

import asyncio
import math
import threading
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
from freezegun import freeze_time
from pydantic import AfterValidator, BaseModel, Field

from ledger import Compensation, ToolError, tool
from tests.support import AskAlways, eventually, types

ORDER = {"order": "o1", "amount": 50}


def test_what_an_async_tool_leaves_behind_does_not_wake_in_a_later_call(open_ledger):
    paid = []

    async def pay():
        await asyncio.sleep(0.01)
        paid.append(1)

    @tool
    async def hasty():
        hasty.task = asyncio.create_task(pay())

    @tool
    async def later():
        await asyncio.sleep(0.05)

    run = open_ledger(hasty, later).run(agent="a")

    assert run.execute("hasty").ok and run.execute("later").ok
    assert hasty.task.cancelled() and not paid


def test_an_attempt_is_alive_until_the_thread_that_it_awaited_ends(open_ledger):
    began, release, cancel = [], threading.Event(), threading.Event()

    @tool(idempotent=True)
    async def pay():
        await asyncio.to_thread(lambda: (began.append(1), cancel.set(), release.wait()))

    ledger = open_ledger(pay)
    run = ledger.run(agent="a")
    first = run.execute("pay", idempotency_key="k", cancel=cancel)

    second = run.execute("pay", idempotency_key="k")
    release.set()

    assert (second.error.code, began) == ("in_doubt", [1])
    assert eventually(lambda: "tool.late_outcome" in types(ledger, first.action_id))


@pytest.mark.embedded("the server would share this process's memory")
def test_a_slow_start_is_not_taken_for_dead_and_does_not_run_past_its_deadline(open_ledger, refund, paid):
    twins = []

    def dawdle(event):
        if event.type == "tool.started" and not twins:
            time.tick(timedelta(seconds=40))
            twins.append(run.execute("refund", ORDER, idempotency_key="k"))

    run = open_ledger(tool(reconcile=lambda doubt: "none")(refund.function), observers=[dawdle]).run(agent="a")
    with freeze_time(datetime.now(UTC)) as time:
        result = run.execute("refund", ORDER, idempotency_key="k")

    assert (twins[0].error.code, result.status, result.effect, paid) == ("in_doubt", "timed_out", "none", [])


def test_a_cancelled_run_cannot_run_an_approved_twin_and_an_open_one_has_a_row(open_ledger, refund, paid):
    ledger = open_ledger(refund, policy=AskAlways())
    ledger.approve(ledger.run(agent="a").execute("refund", ORDER, idempotency_key="k").action_id, by="reviewer")
    stopped, going = ledger.run(agent="a"), ledger.run(agent="a")
    ledger.cancel(stopped.id)

    assert (stopped.execute("refund", ORDER, idempotency_key="k").status, paid) == ("cancelled", [])
    assert going.execute("refund", ORDER, idempotency_key="k").ok
    assert "action.started" in types(ledger, going.id)


class Hidden(BaseModel):
    iban: str = Field(exclude=True)


class Account:
    def __init__(self, iban):
        self.iban = iban


@pytest.mark.parametrize(
    ("hint", "one", "other"),
    [(Hidden, {"iban": "A"}, {"iban": "B"}), (Annotated[str, AfterValidator(Account)], "A", "B")],
)
def test_approvals_and_keys_are_bound_to_what_serializing_would_hide(open_ledger, hint, one, other):
    @tool
    def pay(to: hint):
        return to.iban

    ledger = open_ledger(pay, policy=AskAlways())
    run = ledger.run(agent="a")
    action_id = run.execute("pay", {"to": one}, idempotency_key="k").action_id
    ledger.approve(action_id, by="reviewer")

    assert ledger.resume(action_id, input={"to": other}).error.code == "input_invalid"
    assert ledger.resume(action_id).output == "A"
    assert run.execute("pay", {"to": other}, idempotency_key="k").error.code == "idempotency_conflict"


def test_a_default_that_is_fresh_each_time_blocks_neither_resume_nor_replay(open_ledger):
    @tool
    def pay(reference: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]): ...

    ledger = open_ledger(pay, policy=AskAlways())
    run = ledger.run(agent="a")
    action_id = run.execute("pay", idempotency_key="k").action_id
    ledger.approve(action_id, by="reviewer")

    assert ledger.resume(action_id).ok
    assert run.execute("pay", idempotency_key="k").replayed


def test_a_default_that_changed_since_the_approval_is_not_approved(open_ledger):
    asking = open_ledger(tool(id="pay")(lambda amount=5: amount), policy=AskAlways())
    action_id = asking.run(agent="a").execute("pay").action_id
    asking.approve(action_id, by="reviewer")

    result = open_ledger(tool(id="pay")(lambda amount=500: amount), policy=AskAlways()).resume(action_id)

    assert result.error.code == "input_invalid"


def test_showing_the_input_to_the_policy_does_not_spoil_it(open_ledger):
    @tool
    def total(items: Iterable[int], limit: float = math.inf):
        return min(sum(items), limit)

    run = open_ledger(total).run(agent="a")

    assert [run.execute("total", {"items": [1, 2], **more}).output for more in ({}, {"limit": 9})] == [3, 3]


def test_readiness_does_not_hide_a_recorded_result_and_still_stops_a_rerun(open_ledger):
    tries = []

    @tool(ready=lambda given: "already tried" if given["fail"] in tries else None)
    def pay(fail: bool):
        tries.append(fail)
        if fail:
            raise ToolError("busy", "later", effect="none")

    run = open_ledger(pay).run(agent="a")

    results = [run.execute("pay", {"fail": fail}, idempotency_key=str(fail)) for fail in (False, False, True, True)]

    assert (results[1].replayed, results[3].error.code, tries) == (True, "not_actionable", [False, True])


def test_a_call_that_was_resolved_as_applied_can_be_depended_on(open_ledger, refund):
    ledger = open_ledger(tool(id="fail")(lambda: 1 / 0), refund)
    run = ledger.run(agent="a")
    failed = run.execute("fail")

    ledger.resolve(failed.action_id, effect="applied", by="reviewer")

    assert run.execute("refund", ORDER, depends_on=[failed]).ok


def test_a_resume_needs_its_plan_step_and_its_folder(open_ledger, tmp_path, monkeypatch):
    ledger = open_ledger(tool(id="rm", surface="files", target="path")(lambda path: None), policy=AskAlways())
    run = ledger.run(agent="a")
    step = run.plan_step("Tidy", active=True)
    action_id = run.execute("rm", {"path": "data"}, causes=[step]).action_id
    ledger.approve(action_id, by="reviewer")

    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        assert "resume it from there" in ledger.resume(action_id).error.message
    step.skip()
    assert "is skipped" in ledger.resume(action_id).error.message
    step.activate()
    assert ledger.resume(action_id).ok


def test_nothing_is_undone_with_input_that_was_made_from_a_secret(open_ledger):
    @tool(compensation=Compensation("revoke", lambda given, output: {"ref": output["token"].lower()[:4]}))
    def mint():
        return {"token": "FAKE-TOKEN"}

    ledger = open_ledger(mint, tool(id="revoke")(lambda ref: pytest.fail("it ran")))
    run = ledger.run(agent="a")
    run.execute("mint")

    assert [(result.error.code, result.effect) for result in ledger.compensate(run.id)] == [
        ("input_unavailable", "none")
    ]


def test_an_undoing_that_took_effect_counts_even_if_its_output_was_bad(open_ledger):
    ledger = open_ledger(
        tool(id="book", compensation=Compensation("release", lambda *_: {}))(lambda: None),
        tool(id="release")(lambda: {"not json"}),
    )
    run = ledger.run(agent="a")
    run.execute("book"), run.execute("book")

    assert [result.effect for result in ledger.compensate(run.id)] == ["applied", "applied"]
    assert ledger.compensate(run.id) == []


def test_an_observer_cannot_fail_a_call_by_raising_a_cancellation(open_ledger, refund):
    def cancels(event):
        raise asyncio.CancelledError

    assert open_ledger(refund, observers=[cancels]).run(agent="a").execute("refund", ORDER).ok
