import json

import pytest

from ledger import Ledger
from ledger._gate.gate import Gate
from tests.adapters.store_faults import drop_the_last_event
from tests.support import cli


def test_a_session_is_one_run_until_it_ends_with_its_subagents_as_children(agent):
    child = {"agent_id": "a-1", "agent_type": "Explore"}
    agent.send("UserPromptSubmit", prompt="Check the tree")
    agent.send("SubagentStart", **child)
    agent.send("PreToolUse", **agent.call(), **child)
    agent.send("PostToolUse", **agent.call(tool_use_id="t1"), **child, tool_response={"stdout": ""})
    agent.send("SubagentStop", **child)
    agent.send("Stop")
    agent.send("SubagentStart", agent_id="a-2", agent_type="Plan")
    agent.send("SessionEnd", reason="other")
    agent.send("UserPromptSubmit", prompt="Go on")

    first, resumed = agent.receipts()

    assert (first.agent.name, first.task.summary, first.tools) == ("claude-code", "Check the tree", [])
    children = [(run.agent.name, len(run.tools), run.outcome.status) for run in first.children]
    assert children == [("Explore", 1, "completed"), ("Plan", 0, "unknown")]
    assert first.finished_at and (resumed.task.summary, resumed.outcome.status) == ("Go on", "running")


def test_it_seals_when_the_agent_stops_and_not_before(agent, ledger_home):
    agent.send("PreToolUse", **agent.call())
    assert list(ledger_home.iterdir()) == []

    assert agent.send("Stop") == (0, "", "")

    assert cli("verify", "--db", agent.db).returncode == 0


def test_a_sealed_session_rebuilds_alike_and_a_cut_in_it_is_shown_at_the_next_stop(agent):
    def receipt():
        return json.loads(cli("receipt", "last", "--json", "--db", agent.db).stdout)

    agent.vendor = "codex"
    for command, response in (("git status", "clean"), ("git diff x", {"exit_code": 0}), ("rm x", None)):
        agent.send("PreToolUse", **(call := agent.call(command)))
        agent.send("PostToolUse", **call, tool_response=response)
    agent.send("SessionEnd")
    live = receipt()

    assert cli("rebuild", "--db", agent.db).returncode == 0
    assert receipt() == live and len(live["tools"]) == 4
    drop_the_last_event(agent.db)
    stopped = agent.send("Stop")
    assert stopped.code == 1 and "refusing to seal" in stopped.err
    assert cli("verify", "--db", agent.db).returncode == 1


def test_a_cancelled_session_takes_no_more_calls(agent):
    agent.send("UserPromptSubmit", prompt="Work")
    with Ledger(agent.db) as ledger:
        ledger.cancel(agent.receipts()[0].run_id)

    assert "cancelled" in agent.send("PreToolUse", **agent.call()).denial
    assert "cancelled" in agent.send("PreToolUse", **agent.call(agent_id="a-1")).denial


def test_parallel_hooks_on_a_new_store_agree_on_runs_and_calls(agent, location):
    agent.db = location
    calls = [agent.call(), agent.call(agent_id="a-1"), agent.call(agent_id="a-1")] * 2

    assert agent.at_once(calls) == [(0, "", "")] * 6

    (receipt,) = agent.receipts()
    assert [len(run.tools) for run in (receipt, *receipt.children)] == [1, 2]


def test_of_hooks_that_race_for_one_approval_one_wins(agent, location):
    agent.db = location
    agent.approve(agent.send("PreToolUse", **agent.call("git push origin")))

    answers = agent.at_once([agent.call("git push origin") for _ in range(3)])

    assert answers.count((0, "", "")) == 1
    assert all("approval" in answer.denial for answer in answers if answer != (0, "", ""))
    assert [status for _, status, _ in agent.rows() if status != "pending"] == ["unknown"]


@pytest.mark.parametrize("step", ["review", "begin"])
def test_a_hook_whose_approval_is_used_under_it_asks_again(agent, monkeypatch, step):
    agent.approve(agent.send("PreToolUse", **agent.call("git push origin")))
    real, rivals = getattr(Gate, step), []

    def overtaken(*arguments, **options):
        if not rivals:
            rivals.extend(agent.at_once([agent.call("git push origin")]))
        return real(*arguments, **options)

    monkeypatch.setattr(Gate, step, overtaken)

    assert "approval" in agent.send("PreToolUse", **agent.call("git push origin")).denial
    assert rivals == [(0, "", "")]
    assert [status for _, status, _ in agent.rows()] == ["unknown", "pending"]


@pytest.mark.parametrize(("confined", "decision"), [("true", "denied"), ("false", "allowed")])
def test_a_subagent_is_held_to_its_parents_rules_if_children_are_confined(agent, policy, confined, decision):
    denial = '[[rule]]\nid = "no"\ndecision = "deny"\nagents = ["claude-code"]\ntools = ["Bash"]\n'
    policy.write_text(f"confine_children = {confined}\n{policy.read_text()}{denial}")

    agent.send("PreToolUse", **agent.call(), agent_id="a-1", agent_type="Explore")

    assert [row.decision for row in agent.receipts()[0].children[0].tools] == [decision]
