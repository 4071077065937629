"""A key that a tool declares, and asking a person about an unkeyed repeat."""

import threading

import pytest
from pydantic import BaseModel

import projections
from ledger import ConfigurationError, Rules, ToolContext, ToolError, tool
from tests.support import AskAlways, eventually, stored_bytes


class Customer(BaseModel):
    id: int | None = None


def test_a_declared_key_is_made_from_the_validated_input(open_ledger):
    @tool(key="refund:{order}:{customer.id}")
    def refund(order: int, customer: Customer, context: ToolContext, note: str = "") -> str:
        return context.idempotency_key

    ledger = open_ledger(refund)

    def pay(order, key=None, **more):
        return ledger.run(agent="a").execute(
            "refund", {"order": order, "customer": {"id": 7}, **more}, idempotency_key=key
        )

    assert [(result.output, result.replayed) for result in (pay(1), pay("1"), pay(2), pay(1, "again"))] == [
        *(("refund:1:7", False), ("refund:1:7", True), ("refund:2:7", False), ("again", False))
    ]
    assert pay(1, note="reworded").error.code == "idempotency_conflict"
    keyless = pay(3, customer={})
    assert (keyless.error.code, keyless.error.message.partition(":")[0]) == ("input_invalid", "customer.id")


@pytest.mark.parametrize(
    "key", ["refund", "refund:{ordr}", "refund:{order", "{order!r}", "{order:>9}", "{}", "{order}{0}", 5]
)
def test_a_key_that_cannot_work_is_refused_when_the_tool_is_declared(key):
    with pytest.raises(ConfigurationError, match="its key"):
        tool(id="refund", key=key)(lambda order: None)


def test_a_secret_in_a_declared_key_reaches_the_tool_and_not_the_record(open_ledger):
    @tool(key="revoke:{api_key}")
    def revoke(api_key: str, context: ToolContext) -> bool:
        return context.idempotency_key == "revoke:made-up-value"

    ledger, given = open_ledger(revoke, policy=AskAlways()), {"api_key": "made-up-value"}
    asked = ledger.run(agent="a").execute("revoke", given)
    ledger.approve(asked.action_id, by="lead")

    assert ledger.resume(asked.action_id, input=given).output is True
    assert b"made-up-value" not in stored_bytes(ledger)


@pytest.fixture
def wary(open_ledger, tmp_path):
    (tmp_path / "policy.toml").write_text('ask_on_repeat = true\n[[rule]]\nid = "all"\ndecision = "allow"\n')
    return lambda *tools: open_ledger(*tools, policy=Rules.load(tmp_path / "policy.toml"))


def test_an_unkeyed_repeat_of_a_write_in_doubt_asks_a_person_once(wary):
    faults = ["hung up"]

    @tool
    def pay(order: str, amount: int = 5) -> None:
        if faults:
            raise ConnectionError(faults.pop())

    ledger = wary(pay)
    doubt = ledger.run(agent="a").execute("pay", {"order": "A"})
    run = ledger.run(agent="a")

    assert run.execute("pay", {"order": "B"}).ok
    assert ledger.run(agent="other").execute("pay", {"order": "A"}).ok
    again = run.execute("pay", {"amount": "5", "order": "A"})
    assert (again.status, doubt.action_id in projections.approvals(ledger)[0].message) == ("pending", True)
    ledger.approve(again.action_id, by="lead")
    assert ledger.resume(again.action_id).ok
    assert run.execute("pay", {"order": "A"}).ok


def test_nobody_is_asked_after_a_known_effect_a_resolution_or_beside_a_running_twin(wary):
    effects, running, release = ["none", "applied", "unknown"], threading.Semaphore(0), threading.Event()

    @tool
    def pay() -> None:
        if effects:
            raise ToolError("broke", "it broke", effect=effects.pop(0))

    ledger = wary(pay, tool(id="slow")(lambda: running.release() or release.wait()))
    run = ledger.run(agent="a")
    results = [run.execute("pay") for _ in range(3)]
    assert [result.effect for result in results] == ["none", "applied", "unknown"]
    ledger.resolve(results[-1].action_id, effect="none", by="ops")
    assert run.execute("pay").ok

    twins, began = [threading.Thread(target=run.execute, args=["slow"]) for _ in range(2)], []
    for twin in twins:
        twin.start()
        began.append(running.acquire(timeout=60))
    release.set()
    for twin in twins:
        twin.join()
    assert (began, projections.approvals(ledger)) == ([True, True], [])
    eventually(lambda: len(list(projections.events(ledger, types="action.completed"))) == 3)


def test_an_approval_from_before_a_doubt_does_not_cover_the_repeat(open_ledger):
    paid = []

    @tool
    def pay() -> None:
        paid.append(1)
        raise ConnectionError("hung up")

    ledger = open_ledger(pay, policy=AskAlways(ask_on_repeat=True))
    asked = [ledger.run(agent="a").execute("pay").action_id for _ in range(2)]
    for action_id in asked:
        ledger.approve(action_id, by="lead")
    first, second = map(ledger.resume, asked)

    assert (first.effect, second.status, second.error.reason, paid) == ("unknown", "denied", "repeat_in_doubt", [1])
    told = ledger.run(agent="a").execute("pay").action_id
    ledger.approve(told, by="lead")
    ledger.resume(told)
    assert paid == [1, 1]


def test_a_key_keeps_no_secret_that_was_found_in_the_input(open_ledger):
    ledger = open_ledger(tool(id="sh", key="sh:{command}")(lambda command: None))

    assert ledger.run(agent="a").execute("sh", {"command": "cd /; mysql -u root -psunshine shop"}).ok
    assert b"sunshine" not in stored_bytes(ledger)
