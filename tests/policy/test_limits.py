"""Limits over history, through a real ledger on each store."""

import json
import random
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from freezegun import freeze_time

import projections
from ledger import ConfigurationError, Retry, Rules, ToolContext, ToolError, tool
from tests.policy.files import load
from tests.support import cli, eventually, spawn, stored_bytes

ALLOW = '[[rule]]\nid = "all"\ndecision = "allow"\n'
DAILY = {"id": "daily", "tools": ["refund"], "sum": "input.amount", "per": "input.customer", "max": 250, "window": "1d"}


def text_of(*limits, rules=ALLOW):
    tables = (
        "[[limit]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in one.items() if v is not None) for one in limits
    )
    return rules + "".join(tables)


@tool
def refund(amount, customer="ann", effect=None):
    if effect:
        raise ToolError("broke", "it broke", effect=effect)


@pytest.fixture
def limited(open_ledger, tmp_path):
    def limited(*tools, rules=ALLOW, limits=(DAILY,), **changes):
        (tmp_path / "policy.toml").write_text(text_of(*({**one, **changes} for one in limits), rules=rules))
        ledger = open_ledger(*(tools or [refund]), policy=Rules.load(tmp_path / "policy.toml"))
        return ledger, lambda amount, key=None, **more: ledger.run(agent="a").execute(
            "refund", {"amount": amount, **more}, idempotency_key=key
        )

    return limited


def test_a_budget_is_shared_by_runs_and_kept_for_each_customer(limited):
    ledger, pay = limited()

    results = [pay(100), pay(100), pay(100), pay(100, customer="bo"), pay(50), pay(0.01)]

    assert [result.ok for result in results] == [True, True, False, True, True, False]
    error = results[2].error
    assert (results[2].status, error.reason, error.rule) == ("denied", "limit_reached", "daily")
    assert error.message == "limit 'daily' is reached: 200 is used and this call adds 100; the most is 250 in 1d"
    ledger.seal()
    assert projections.verify(ledger).verdict == "intact"


def test_without_a_sum_calls_are_counted_and_sums_are_exact(limited):
    _, pay = limited(limits=[{"id": "calls", "max": 3}, {"id": "sum", "sum": "input.amount", "max": 0.3}])

    assert pay(0.4).error.rule == "sum"
    assert [result.ok or result.error.rule for result in map(pay, (0.1, 0.2, 0, 0))] == [True, True, True, "calls"]


@pytest.mark.parametrize(("effect", "counts"), [("unknown", True), ("applied", True), ("none", False)])
def test_only_an_effect_that_is_known_to_be_none_is_free(limited, effect, counts):
    _, pay = limited()
    pay(200, effect=effect)

    assert pay(200).ok is not counts


def test_a_resolution_frees_a_budget_and_a_late_effect_takes_it_back(limited):
    release = threading.Event()
    slow = tool(id="refund", timeout_ms=20)(lambda amount, customer="ann", wait=False: wait and release.wait())
    ledger, pay = limited(slow, decision="ask")
    late = pay(200, wait=True)
    assert pay(200).status == "pending"

    ledger.resolve(late.action_id, effect="none", by="ops")
    assert pay(60).status != "pending"
    release.set()
    eventually(lambda: list(projections.events(ledger, types="tool.late_outcome")))

    assert pay(1).status == "pending"


def test_replays_refusals_and_retries_of_one_call_add_nothing(limited):
    @tool(id="refund", idempotent=True, retry=Retry(attempts=4, backoff_ms=1))
    def flaky(amount: int, context: ToolContext, customer: str = "ann"):
        if context.attempt < 4:
            raise ToolError("busy", "later", effect="none" if context.attempt == 1 else "unknown")

    _, pay = limited(flaky)

    assert [pay(200, "k").ok, pay(200, "k").replayed, pay(200).ok, pay("x").ok, pay(50).ok, pay(1).ok] == [
        *(True, True, False, False, True, False)
    ]


@pytest.mark.parametrize(
    "given", [{"amount": -100}, {"amount": "100"}, {"amount": None}, {"amount": True}, {"amount": 1, "customer": None}]
)
@pytest.mark.parametrize(("decision", "status"), [("deny", "denied"), ("ask", "pending")])
def test_what_cannot_be_computed_fails_closed_and_frees_nothing(limited, given, decision, status):
    _, pay = limited(decision=decision)
    pay(250)

    assert (pay(**given).status, pay(1).status) == (status, status)


def test_another_spelling_of_an_id_is_the_same_customer_and_is_not_stored(limited):
    ledger, pay = limited()

    assert [pay(200, customer=customer).ok for customer in (4711, 4711.0, "4711")] == [True, False, False]
    for run in projections.runs(ledger):
        ledger.erase(run_id=run.run_id, reason="asked")
    assert b":4711" not in stored_bytes(ledger)
    assert not pay(200, customer=4711).ok


def test_an_approval_passes_the_limit_that_asked_and_still_counts(limited):
    ledger, pay = limited(decision="ask")
    pay(200)
    asked = pay(100)
    (waiting,) = projections.approvals(ledger)

    ledger.approve(asked.action_id, by="lead")

    assert (waiting.rule, ledger.resume(asked.action_id).ok, pay(1).status) == ("daily", True, "pending")


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_an_approval_does_not_pass_a_limit_that_filled_up_since(limited, decision):
    ledger, pay = limited(rules=ALLOW.replace("allow", "ask"), decision=decision)
    asked = [pay(200), pay(200)]
    for one in asked:
        ledger.approve(one.action_id, by="lead")

    assert [ledger.resume(one.action_id).status for one in asked] == ["succeeded", "denied"]


def test_a_read_counts_only_under_a_limit_that_names_it(limited):
    look = tool(id="refund", action_class="read")(lambda amount: None)

    for tools, outcomes in ((None, [True, True]), (["refund"], [True, False])):
        _, pay = limited(look, limits=[{"id": "once", "tools": tools, "max": 1}])
        assert [pay(1).ok, pay(1).ok] == outcomes


def test_a_confined_child_spends_its_parents_budget(limited):
    ledger, pay = limited(rules=f"confine_children = true\n{ALLOW}", agents=["a"])
    ledger.run(agent="helper", parent=ledger.run(agent="a")).execute("refund", {"amount": 200})

    assert not pay(100).ok


@pytest.mark.parametrize("seed", range(2))
def test_a_sliding_window_agrees_with_a_plain_sum(limited, seed):
    chance, now, counted = random.Random(seed), datetime(2030, 1, 1, tzinfo=UTC), {}
    ledger, doubts = limited()[0], []
    windows = {hours: limited(window=f"{hours}h")[1] for hours in (1, 6)}

    with freeze_time(now, ignore=["_pytest"]) as clock:
        for _ in range(90):
            clock.move_to(now := now + timedelta(minutes=chance.choice([0, 1, 5, 10, 30, 30, 60, 200])))
            hours, amount = chance.choice(list(windows)), chance.randrange(1, 12000) / 100
            effect = chance.choice([None, None, "unknown", "none"])
            used = sum(size for at, size in counted.values() if at > now - timedelta(hours=hours))
            fits = used + Decimal(str(amount)) <= 250

            result = windows[hours](amount, effect=effect)
            assert (result.status != "denied") == fits
            if fits and effect != "none":
                counted[result.action_id] = (now, Decimal(str(amount)))
                doubts += [result.action_id] * (effect == "unknown")
            if doubts and chance.random() < 0.15:
                ledger.resolve(freed := doubts.pop(chance.randrange(len(doubts))), effect="none", by="bank")
                del counted[freed]


def test_calls_that_had_no_effect_are_not_read_again_and_again(limited, monkeypatch):
    ledger, pay = limited()
    filed, read = ledger._store.filed, []
    monkeypatch.setattr(ledger._store, "filed", lambda *a, **k: read.append(found := list(filed(*a, **k))) or found)

    assert {pay(100, effect="none").status for _ in range(20)} == {"failed"}
    assert [pay(100).status for _ in range(4)] == ["succeeded", "succeeded", "denied", "denied"]
    assert sum(map(len, read)) == 20


def test_a_retry_under_no_limit_does_not_free_the_first_charge_twice(limited, open_ledger, tmp_path):
    _, pay = limited()
    policies = [Rules.load(tmp_path / "policy.toml"), load(tmp_path, ALLOW)]

    class Reloaded:
        def decide(self, request):
            return policies.pop(0).decide(request)

    run = open_ledger(refund, policy=Reloaded()).run(agent="a")
    run.execute("refund", {"amount": 200, "effect": "none"}, retry=Retry(attempts=2, backoff_ms=1))

    assert policies == []
    assert [pay(200).status for _ in range(2)] == ["succeeded", "denied"]


def test_sixteen_processes_never_exceed_one_budget(limited, location, tmp_path):
    limited()
    program = """
        import sys
        from ledger import Ledger, Rules, tool
        def refund(amount: int, customer: str):
            with open(sys.argv[3], "a") as bank:
                print(amount, file=bank)
        ledger = Ledger(sys.argv[1], tools=[refund], policy=Rules.load(sys.argv[2]), seal=False)
        run = ledger.run(agent="a")
        print(flush=True)
        sys.stdin.read()
        for _ in range(5):
            assert run.execute("refund", {"amount": 7, "customer": "ann"}).status in ("succeeded", "denied")
    """
    racers = [spawn(program, location, tmp_path / "policy.toml", tmp_path / "bank", stdin=-1) for _ in range(16)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()

    assert [racer.wait() for racer in racers] == [0] * 16
    assert sum(map(int, (tmp_path / "bank").read_text().split())) == 245


def test_a_hook_keeps_a_limit_and_honours_its_approval(tmp_path, sqlite_path):
    (tmp_path / "policy.toml").write_text(text_of({"id": "once", "tools": ["Bash"], "max": 1, "decision": "ask"}))

    def push(number):
        call = {"tool_name": "Bash", "tool_input": {"command": "git push"}, "tool_use_id": number}
        payload = json.dumps({"session_id": "s", "hook_event_name": "PreToolUse", **call})
        answer = cli(
            "hook", "codex", "--db", sqlite_path, "--policy", tmp_path / "policy.toml", input=payload, check=True
        )
        return "approval" in answer.stdout

    assert (push("1"), push("2")) == (False, True)
    cli("approve", projections.approvals(sqlite_path)[0].action_id, "--by", "lead", "--db", sqlite_path, check=True)
    assert (push("3"), push("4")) == (False, True)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"max": None}, r":4: limit 'daily': it has no max"),
        ({"max": "250"}, r":9: limit 'daily': max must be a number"),
        ({"max": -1}, "not negative"),
        ({"window": "1 day"}, "window must be a whole number"),
        ({"window": "0d"}, "window must be"),
        ({"decision": "allow"}, "allow"),
        ({"sum": "amount"}, "`sum` uses the unknown name 'amount'.*input.amount"),
        ({"per": "input."}, "`per`"),
        ({"windows": "1d"}, "window"),
        ({"id": "all"}, "duplicate id"),
        ({"sum": "input.amout"}, "`sum`.*amout"),
    ],
)
@pytest.mark.embedded("a server does not know the tools")
def test_a_limit_that_is_not_understood_is_refused_with_its_place(limited, change, problem):
    with pytest.raises(ConfigurationError, match=problem):
        limited(**change)


@pytest.mark.parametrize("agents", [None, ["a"]])
def test_a_budget_for_each_agent_is_not_renewed_by_starting_a_confined_child(limited, agents):
    ledger, pay = limited(rules=f"confine_children = true\n{ALLOW}", per="agent", agents=agents)
    pay(200)

    assert not ledger.run(agent="helper", parent=ledger.run(agent="a")).execute("refund", {"amount": 200}).ok


@pytest.mark.parametrize(
    ("action_class", "when"), [("read", None), ("write", "has(input.amount)"), ("write", "tool == 'refund'")]
)
def test_a_tool_that_a_limit_leaves_out_need_not_have_its_fields(limited, action_class, when):
    other = tool(id="other", action_class=action_class)(lambda: None)

    ledger, pay = limited(refund, other, tools=None, per=None, when=when)

    assert (ledger.run(agent="a").execute("other", {}).ok, pay(251).ok) == (True, False)


def test_a_second_policy_with_the_same_limit_cannot_lower_a_charge(open_ledger, tmp_path):
    policies = [load(tmp_path, text_of({**DAILY, "sum": amount})) for amount in ("input.amount", "1")]
    run = open_ledger(refund, policy=policies).run(agent="a")

    assert [run.execute("refund", {"amount": 200}).ok for _ in range(2)] == [True, False]
