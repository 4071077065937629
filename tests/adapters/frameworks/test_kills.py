"""An agent is killed just after it has paid, and is started again. Its model asks anew, under a new id."""

import signal

import pytest

import projections
from ledger import Ledger, Rules
from tests.adapters.frameworks.drivers import DRIVERS, ByName
from tests.support import spawn

KEYED = {"refund": {"key": "refund:{order}"}}
ALLOW = '[[rule]]\nid = "all"\ndecision = "allow"\n'
VICTIM = """
    import json, os, sys
    from ledger import Ledger, Rules
    from tests.adapters.frameworks.drivers import DRIVERS
    framework, location, policy, bank, keyed = sys.argv[1:]
    ledger = Ledger(location, policy=Rules.load(policy), seal=False)
    def refund(order: str, amount: int) -> str:
        '''Pay money back.'''
        with open(bank, "a") as file:
            print(order, file=file)
        if order == "B":
            os.kill(os.getpid(), 9)
        return "paid"
    turns = [[(order, "refund", {"order": order, "amount": 5})] for order in "AB"]
    DRIVERS[framework](ledger, [refund], turns, tools={"refund": {"key": "refund:{order}"}} if keyed else {}).start()
"""


def payer(bank):
    def refund(order: str, amount: int) -> str:
        """Pay money back."""
        with bank.open("a") as file:
            print(order, file=file)
        return "paid"

    return refund


def turns(*orders):
    return [[(f"again-{order}", "refund", {"order": order, "amount": 5})] for order in orders]


@pytest.fixture(params=["pydantic-ai", "openai-agents", "langchain-sync"])
def after_a_kill(request, sqlite_path, tmp_path):
    def after_a_kill(policy, tools, *orders):
        bank, file = tmp_path / "bank", tmp_path / "policy.toml"
        file.write_text(policy)
        assert spawn(VICTIM, request.param, sqlite_path, file, bank, "yes" * bool(tools)).wait() == -signal.SIGKILL
        with Ledger(sqlite_path, policy=Rules.load(file)) as ledger:
            agent = DRIVERS[request.param](ledger, [payer(bank)], turns(*orders), tools=tools)
            return agent, agent.start(), bank.read_text().split()

    return after_a_kill


def test_a_declared_key_stops_a_second_payment_and_the_model_is_told_the_truth(after_a_kill):
    agent, _, paid = after_a_kill(ALLOW, KEYED, "A", "B", "C")

    assert paid == ["A", "B", "C"]
    replayed, dead, _ = agent.heard
    assert replayed == "paid"
    assert ["in_doubt" in dead, "died" in dead, "may have taken effect" in dead, "running" in dead] == [
        True,
        True,
        True,
        False,
    ]


def test_with_no_key_the_policy_can_have_a_person_asked(after_a_kill, sqlite_path):
    _, ending, paid = after_a_kill(f"ask_on_repeat = true\n{ALLOW}", {}, "B")

    (waiting,) = projections.approvals(sqlite_path)
    assert (paid, ending.saved is not None, "may already have taken effect" in waiting.message) == (
        ["A", "B"],
        True,
        True,
    )


@pytest.mark.parametrize(("approved", "paid"), [(True, ["A"]), (False, [])])
def test_a_restarted_agent_waits_for_the_request_that_it_made_before(driver, open_ledger, tmp_path, approved, paid):
    ledger, bank = open_ledger(policy=ByName(refund="ask")), tmp_path / "bank"
    bank.touch()
    driver(ledger, [payer(bank)], [[("first", "refund", {"order": "A", "amount": 5})]], tools=KEYED).start()
    agent = driver(ledger, [payer(bank)], turns("A"), tools=KEYED)
    paused = agent.start()
    assert len(projections.approvals(ledger)) == 1

    ended = agent.resume(paused.saved, approved, "lead")

    assert (ended.saved, bank.read_text().split(), projections.approvals(ledger)) == (None, paid, [])
