"""`policy check`, `explain` and `replay` on limits. The gate of a real ledger says what is right."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from ledger import Ledger, Retry, ToolContext, ToolError, tool
from ledger._cli.app import run as main
from projections._policy.explanation import explain_recorded
from projections._policy.replay import replay
from tests.policy.files import ALLOW_ALL, load, rule
from tests.policy.test_history import counts
from tests.policy.test_limits import DAILY, refund, text_of
from tests.support import AllowAll, cli

START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def policy(tmp_path):
    return lambda *limits, rules=ALLOW_ALL, **changes: load(
        tmp_path, text_of(*({**one, **changes} for one in limits or [DAILY]), rules=rules)
    )


@pytest.fixture
def command(capsys, tmp_path):
    def command(verb, *arguments):
        assert main(["policy", verb, str(tmp_path / "policy.toml"), *map(str, arguments)]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return command


def pay(ledger, amount, key=None, **more):
    return ledger.run(agent="a").execute("refund", {"amount": amount, **more}, idempotency_key=key)


def rows(listed, results):
    places = {result.action_id: place for place, result in reversed(list(enumerate(results)))}
    return [(places[row.action_id], row.would) for row in listed]


@pytest.mark.parametrize("seed", range(3))
def test_the_policy_that_decided_replays_and_explains_each_call_as_the_gate_did(policy, sqlite_path, seed):
    @tool(id="refund", retry=Retry(attempts=2, backoff_ms=1))
    def flaky(amount: float, customer: str, effect: str | None, context: ToolContext):
        if effect and (effect != "once" or context.attempt == 1):
            raise ToolError("broke", "it broke", effect="none" if effect == "once" else effect)

    hourly = {"id": "hourly", "max": 3, "window": "1h", "decision": "ask"}
    head = "ask_on_repeat = true\n" + ALLOW_ALL + rule("ask", 'when = "input.amount > 100"')
    rules, chance, now = policy({**DAILY, "window": "4h"}, hourly, rules=head), random.Random(seed), START
    firsts, waiting, doubts = {}, [], []
    with freeze_time(now, ignore=["_pytest"]) as clock, Ledger(sqlite_path, tools=[flaky], policy=rules) as ledger:
        for _ in range(90):
            clock.move_to(now := now + timedelta(minutes=chance.choice([0, 0, 5, 10, 15, 60])))
            if doubts and chance.random() < 0.2:
                ledger.resolve(doubts.pop(0), effect=chance.choice(["none", "none", "applied"]), by="ops")
            if waiting and chance.random() < 0.3:
                ledger.approve(waiting[-1], by="lead")
                result = ledger.resume(waiting.pop())
                firsts[result.action_id] = "deny" if result.status == "denied" else "ask"
            else:
                amount, effect = chance.choice([-1, 0.1, 50, 50, 120]), chance.choice([None, "unknown", "none", "once"])
                result = pay(ledger, amount, customer=chance.choice("ab"), effect=effect)
                firsts[result.action_id] = {"denied": "deny", "pending": "ask"}.get(result.status, "allow")
            waiting += [result.action_id] * (result.status == "pending")
            doubts += [result.action_id] * (result.effect == "unknown")

        report = replay(ledger, rules)

        assert set(firsts.values()) == {"allow", "ask", "deny"}
        assert counts(report) == (len(firsts), 0, 0)
        assert {one: explain_recorded(ledger, one).policies[0].verdict for one in firsts} == firsts


def test_a_new_limit_is_spent_only_by_what_it_would_let_run_and_had_an_effect(policy, open_ledger):
    ledger = open_ledger(refund)
    results = [pay(ledger, 100, "k"), pay(ledger, 100, "k"), pay(ledger, 100, effect="none"), pay(ledger, 200)]
    results += [pay(ledger, 100, effect="unknown"), pay(ledger, 200, customer="bo"), pay(ledger, 50), pay(ledger, 1)]

    report = replay(ledger, policy(DAILY, {"id": "idle", "tools": ["other"], "max": 1}))

    assert (rows(report.changes, results), report.unused_limits) == ([(3, "deny"), (7, "deny")], ["idle"])
    assert report.changes[0].why.startswith("limit 'daily' is reached: 100 is used and this call adds 200")


def test_a_call_that_would_now_run_spends_and_so_do_calls_that_are_not_shown(policy, sqlite_path):
    with freeze_time(START) as clock, Ledger(sqlite_path, tools=[refund], policy=policy(max=100)) as ledger:
        results = [pay(ledger, 200)]
        clock.tick(3600)
        results.append(pay(ledger, 100))

    assert rows(replay(sqlite_path, policy()).changes, results) == [(0, "allow"), (1, "deny")]
    assert rows(replay(sqlite_path, policy(), since="2030-01-01T00:30").changes, results) == [(1, "deny")]


@pytest.mark.parametrize(
    ("changes", "undecidable", "denied"),
    [
        ({}, [0, 1], [2]),
        ({"per": None}, [0, 1], [2]),
        ({"sum": None, "max": 1}, [1, 2], []),
        ({"sum": None, "per": None, "max": 1}, [], [1, 2]),
        ({"sum": None, "max": 3}, [], []),
        ({"sum": None, "per": None, "max": 1, "when": "input.amount > 0"}, [1, 2], []),
    ],
)
def test_an_erased_call_makes_undecidable_only_what_depends_on_it(policy, sqlite_path, changes, undecidable, denied):
    with freeze_time(START) as clock, Ledger(sqlite_path, tools=[refund], policy=AllowAll()) as ledger:
        with ledger.run(agent="a") as run:
            results = [run.execute("refund", {"amount": 5})]
        results += [pay(ledger, 5), pay(ledger, 300)]
        clock.tick(86400)
        results.append(pay(ledger, 5))
        ledger.erase(run_id=run.id, reason="asked")

    report = replay(sqlite_path, policy(**changes))

    assert rows(report.undecidable_calls, results) == [(place, None) for place in undecidable]
    assert rows(report.changes, results) == [(place, "deny") for place in denied]


def test_imports_are_replayed_in_the_order_of_their_own_times(policy, tmp_path, sqlite_path):
    for name, time in (("late", "02T10:30"), ("early", "01T10:00"), ("middle", "02T10:00")):
        use = {"type": "tool_use", "id": name, "name": "Bash", "input": {"command": name}}
        answer = {"type": "tool_result", "tool_use_id": name, "content": "ok"}
        common = {"sessionId": name, "timestamp": f"2020-01-{time}:00Z"}
        lines = [
            {"type": role, "uuid": name + role, "message": {"role": role, "content": [part]}, **common}
            for role, part in (("assistant", use), ("user", answer))
        ]
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    cli("import", *sorted(tmp_path.glob("*.jsonl"), reverse=True), "--db", sqlite_path, check=True)

    report = replay(sqlite_path, policy({"id": "hourly", "max": 1, "window": "1h"}))

    assert (counts(report), report.changes[0].targets) == ((2, 1, 0), ["late"])


def test_an_import_without_times_is_undecidable_only_under_a_window_that_it_could_fill(policy, tmp_path, sqlite_path):
    calls = [{"id": id, "type": "function", "function": {"name": "pay", "arguments": "{}"}} for id in "12"]
    answers = [{"role": "tool", "tool_call_id": id, "content": "ok"} for id in "12"]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "assistant", "tool_calls": calls}, *answers]))
    cli("import", tmp_path / "chat.json", "--db", sqlite_path, check=True)
    limits = {"max": 1, "window": "1h"}, {"max": 2, "window": "1h"}, {"max": 1}

    found = [counts(replay(sqlite_path, policy({"id": "few", **limit}))) for limit in limits]

    assert found == [(0, 0, 2), (2, 0, 0), (1, 1, 0)]


def test_a_repeat_in_doubt_is_a_change_only_for_a_file_that_would_not_ask(tmp_path, sqlite_path):
    asking = "ask_on_repeat = true\n" + ALLOW_ALL
    rules = load(tmp_path, asking, rule("ask", 'agents = ["a"]\nwhen = "input.amount > 100"'))
    with Ledger(sqlite_path, tools=[refund], policy=rules) as ledger:
        assert [pay(ledger, 5, effect="unknown").status for _ in "12"] == ["failed", "pending"]
        ledger.approve(large := pay(ledger, 500, effect="unknown").action_id, by="lead")
        ledger.resume(large)
        pay(ledger, 500, effect="unknown")

    assert [counts(replay(sqlite_path, load(tmp_path, text))) for text in (asking, ALLOW_ALL)] == [(2, 1, 1), (1, 3, 0)]


def test_explain_shows_a_budget_as_it_stands_and_as_it_stood(policy, open_ledger, location, command):
    ledger = open_ledger(refund, policy=policy(DAILY, {"id": "idle", "tools": ["other"], "max": 1}))
    doubt, _, second = pay(ledger, 100, effect="unknown"), pay(ledger, 30, effect="none"), pay(ledger, 60.5)
    ledger.resolve(doubt.action_id, effect="none", by="ops")
    flags = "--db", location, "--agent", "a", "--tool", "refund", "--input"

    now = command("explain", *flags, '{"amount": 10, "customer": "ann"}', "--json")
    (then,) = command("explain", "--db", location, "--action", second.action_id, "--json")["policies"]
    text = command("explain", *flags, '{"amount": 200, "customer": "ann"}')

    shown = [[row[key] for key in ("applies", "amount", "used", "max")] for row in now["limits"] + then["limits"][:1]]
    assert shown == [[True, "10", "60.5", "250"], [False, None, None, "1"], [True, "60.5", "100", "250"]]
    assert text.startswith("deny by limit 'daily': ")
    assert "daily  amount 200, used 60.5, most 250 in 1d: the call does not fit" in text


def test_explain_says_when_there_is_no_ledger_and_makes_none(policy, tmp_path, command):
    policy(per=None)
    line = "explain", "--db", tmp_path / "none.db", "--agent", "a", "--tool", "refund", "--input", '{"amount": 251}'

    assert "there is no ledger" in command(*line)
    assert [command(*line, "--json")[key] for key in ("verdict", "budgets_at")] == ["deny", None]
    assert not (tmp_path / "none.db").exists()


def test_check_and_replay_print_limits(policy, sqlite_path, command):
    with Ledger(sqlite_path, tools=[refund], policy=AllowAll()) as ledger:
        assert all(pay(ledger, amount).ok for amount in (200, 60, 70))
    policy(DAILY, {"id": "idle", "tools": ["other"], "max": 1})

    text = command("replay", "--db", sqlite_path)

    assert text.count("allow -> deny  a  refund  (limit 'daily')") == 1
    assert text.endswith("Limits that applied to no call: idle.\n")
    assert "Limits: 2." in command("check")
    assert command("check", "--json")["limits"][0] == {"id": "daily", "decision": "deny", "max": "250", "window": "1d"}
