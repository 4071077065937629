import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from ledger import ToolError, tool
from ledger._cli.app import run as main
from projections._oversight import approvals, doubts
from tests.policy.files import load, rule
from tests.support import AskAlways, cli, spawn


@tool(target="order")
def refund(order: str, amount: int, currency: str = "EUR", password: str = ""):
    if amount < 0:
        raise ToolError("provider_down", "no answer", effect="unknown" if amount == -1 else "none")
    return "paid"


@pytest.fixture
def ledger_command(capsys):
    def call(*arguments):
        code = main(list(map(str, arguments)))
        return (code, *capsys.readouterr())

    return call


@pytest.fixture
def command(ledger_command, location):
    return lambda *arguments: ledger_command(*arguments, "--db", location)


def test_a_call_is_shown_as_it_would_run_and_approved_from_another_process(open_ledger, location, command):
    ledger = open_ledger(refund, policy=AskAlways())
    asked = ledger.run(agent="support").execute("refund", {"order": "A1", "amount": "500"}).action_id

    (shown,) = json.loads(command("approvals", "--json")[1])
    own = command("approve", asked, "--by", "support")
    approved = cli("approve", asked[-8:], "--by", "ops", "--db", location)

    assert (shown["action_id"], shown["state"], shown["rule"]) == (asked, "waiting", "ask-always")
    assert shown["input"] == {"order": "A1", "amount": 500, "currency": "EUR", "password": ""}
    assert (own[0], approved.returncode, command("approve", asked, "--by", "ops")[0]) == (1, 0, 1)
    assert "approved by ops" in command("approvals")[1]
    assert ledger.resume(asked).output == "paid"
    assert json.loads(command("approvals", "--json")[1]) == []


def test_rejected_cancelled_and_expired_calls_leave_the_list(open_ledger, command):
    ledger = open_ledger(refund, policy=AskAlways())
    runs = [ledger.run(agent=name) for name in "abc"]
    ids = [run.execute("refund", {"order": "A1", "amount": 5}).action_id for run in runs]

    assert command("reject", ids[0], "--by", "ops", "--reason", "too much")[0] == 0
    assert command("cancel", runs[1].id, "--by", "ops")[0] == 0

    assert ledger.resume(ids[0]).error.message == "too much"
    assert runs[1].execute("refund", {"order": "A1", "amount": 5}).status == "cancelled"
    assert [item.action_id for item in approvals(ledger)] == ids[2:]
    assert approvals(ledger, agent="a") == []
    with freeze_time(datetime.now(UTC) + timedelta(days=2)):
        assert approvals(ledger) == []


def test_an_approver_sees_all_of_the_input_as_text_and_no_secret(open_ledger, command):
    order = "\x1b[2J\u202e\n  amount   1" + "x" * 5000 + "END"
    ledger = open_ledger(refund, policy=AskAlways())
    ledger.run(agent="a").execute("refund", {"order": order, "amount": 5, "password": "fake-password"})

    _, output, _ = command("approvals")

    assert output.replace("\n", "").isprintable()
    assert output.count("xEND") == 2
    assert "\n  amount" not in output
    assert "fake-password" not in output
    assert "secrets were removed" in output


def test_only_unknown_effects_are_doubts_until_they_are_resolved(open_ledger, command):
    ledger = open_ledger(refund)
    with ledger.run(agent="support") as run:
        ids = [run.execute("refund", {"order": "A1", "amount": amount}).action_id for amount in (5, -1, -2)]

    (shown,) = json.loads(command("doubts", "--json")[1])
    ledger.erase(run_id=run.id, reason="asked")

    assert (shown["action_id"], shown["error_code"], shown["targets"]) == (ids[1], "provider_down", ["A1"])
    assert "[erased]" in command("doubts")[1]
    assert command("resolve", ids[0], "--effect", "none", "--by", "ops")[0] == 1
    assert command("resolve", ids[1], "--effect", "maybe", "--by", "ops")[0] == 2
    assert command("resolve", ids[1], "--effect", "applied", "--by", "ops", "--evidence", "statement 7")[0] == 0
    assert (ledger._store.action(ids[1]).effect, command("doubts")[1]) == ("applied", "No effect is in doubt.\n")


def test_a_killed_write_becomes_a_doubt_after_its_deadline(location):
    program = """
        import os, sys
        from ledger import Grants, Ledger, tool
        die = tool(id="die", timeout_ms=3_600_000)(lambda: os.kill(os.getpid(), 9))
        Ledger(sys.argv[1], tools=[die], policy=Grants({"a": ["die"]})).run(agent="a").execute("die", {})
    """
    with spawn(program, location) as process:
        assert process.wait() == -signal.SIGKILL

    assert doubts(location) == []
    with freeze_time(datetime.now(UTC) + timedelta(hours=2)):
        assert [(item.tool, item.status) for item in doubts(location)] == [("die", "unknown")]


@pytest.mark.parametrize(
    "line",
    [
        *("approvals", "doubts", "approve last --by x", "reject last --by x", "cancel last", "policy suggest"),
        *("resolve last --effect none --by x", "policy explain --action last"),
    ],
)
def test_no_command_creates_a_store(tmp_path, ledger_command, line):
    code, output, errors = ledger_command(*line.split(), "--db", tmp_path / "none.db")

    assert (code, output, list(tmp_path.iterdir())) == (1, "", [])
    assert "none.db" in errors


def test_check_reports_a_refusal_as_a_finding(tmp_path, ledger_command):
    (tmp_path / "bad.toml").write_text(rule("allow", "tols = []"))

    code, output, errors = ledger_command("policy", "check", tmp_path / "bad.toml", "--json")

    assert (code, json.loads(output)["ok"]) == (1, False)
    assert "bad.toml:4: rule 'allow': unknown key 'tols'; did you mean 'tools'?" in errors


@pytest.mark.parametrize("call", ['duration("1d")', 'timestamp("2026-03-02")', 'getHours("Europe/Parris")'])
def test_check_warns_of_what_will_fail_closed_and_still_accepts_the_file(tmp_path, ledger_command, call):
    source = f"timestamp(input.t).{call} > 1" if call.startswith("get") else f"{call} > input.t"
    load(tmp_path, rule("allow", """when = 'duration("1h") > duration("1s")'"""), rule("deny", f"when = '{source}'"))

    code, output, errors = ledger_command("policy", "check", tmp_path / "policy.toml", "--json")

    [warning] = json.loads(output)["warnings"]
    assert (code, json.loads(output)["ok"]) == (0, True)
    assert f"policy.toml:5: rule 'deny': `when` fails closed at {call}" in warning
    assert warning in errors


def test_explain_shows_every_rule(tmp_path, ledger_command):
    load(tmp_path, rule("allow", 'tools = ["x"]'), rule("ask", 'when = "input.n > 1"'))
    line = "policy", "explain", tmp_path / "policy.toml", "--agent", "a", "--tool", "t"

    shown = json.loads(ledger_command(*line, "--input", '{"n": 2}', "--json")[1])

    assert (shown["verdict"], [row["applies"] for row in shown["rules"]]) == ("ask", [False, True])
    assert ledger_command(*line)[1].startswith("ask by rule 'ask': `when` cannot be judged: the input has no field 'n'")
    assert [ledger_command(*line, "--input", text)[0] for text in ("[]", "{", '{"n": NaN}')] == [2, 2, 2]
    assert ledger_command(*line[:3])[0] == 2


def test_replay_can_fail_a_build(tmp_path, open_ledger, command):
    open_ledger(refund).run(agent="a").execute("refund", {"order": "A1", "amount": 5})
    codes = []
    for policy in (rule("allow"), rule("ask"), rule("allow", 'under = ["/"]')):
        load(tmp_path, policy)
        codes.append(
            [command("policy", "replay", tmp_path / "policy.toml", *flag)[0] for flag in ([], ["--exit-code"])]
        )

    assert codes == [[0, 0], [0, 1], [0, 3]]
