"""Approvals as agents use them: under a new id, with new words, in a resumed session, and many times over."""

import re

import pytest

import projections
from ledger import ConfigurationError, IllegalTransitionError, Ledger
from tests.support import cli

SILENT = (0, "", "")
PUSH = "git push origin main"


def described(agent, why, **more):
    return agent.call(tool_input={"command": PUSH, "description": why, **more})


def approve(agent, command=PUSH, session=None):
    action_id = re.search(r"ledger approve (\S+)", agent.send("PreToolUse", **agent.call(command)).denial)[1]
    with Ledger(agent.db) as ledger:
        ledger.approve(action_id, by="reviewer", session=session)
    return action_id


def runs(agent, command=PUSH, **fields):
    call = agent.call(command, **fields)
    if (answer := agent.send("PreToolUse", **call)) == SILENT:
        agent.send("PostToolUse", **call, tool_response={"stdout": ""})
    return answer == SILENT


def verified(agent):
    return projections.verify(agent.db).verdict != "broken"


def test_an_approval_survives_a_reworded_description_and_nothing_else(agent):
    agent.approve(agent.send("PreToolUse", **described(agent, "Push it")))

    assert agent.send("PreToolUse", **described(agent, "Push it", dangerouslyDisableSandbox=True)).denial
    assert agent.send("PreToolUse", **described(agent, "Push it, now approved")) == SILENT
    assert agent.send("PreToolUse", **described(agent, "Once more")).denial


def test_the_description_of_any_other_tool_is_part_of_what_was_approved(agent, policy):
    policy.write_text('[[rule]]\nid = "tickets"\ndecision = "ask"\ntools = ["mcp__tracker__*"]\n')

    def file(text):
        return agent.send("PreToolUse", **agent.call(tool_name="mcp__tracker__file", tool_input={"description": text}))

    agent.approve(file("The printer is out of paper"))

    assert file("Everyone is fired").denial
    assert file("The printer is out of paper") == SILENT


def test_a_call_that_is_made_again_after_a_resume_shows_in_the_run_that_made_it(agent, location):
    agent.db = location
    asked = approve(agent)
    agent.send("SessionEnd")

    assert (runs(agent), runs(agent)) == (True, False)

    first, second = agent.receipts()
    assert [(row.action_id, row.status, row.effect) for row in first.tools] == [(asked, "cancelled", "none")]
    assert [(row.status, row.approved_by) for row in second.tools] == [("succeeded", "reviewer"), ("pending", None)]
    assert verified(agent)


def test_of_rivals_for_an_approval_of_an_earlier_run_one_gets_it(agent):
    approve(agent)
    agent.send("SessionEnd")

    answers = agent.at_once([agent.call(PUSH) for _ in range(4)])

    assert [answer == SILENT for answer in answers].count(True) == 1
    assert {answer.code for answer in answers} == {0}


def test_a_command_can_be_approved_for_its_session(agent, location):
    agent.db = location
    approve(agent, session="command")

    assert [runs(agent) for _ in range(3)] == [True] * 3
    assert runs(agent, agent_id="a1", agent_type="Explore")
    agent.send("SessionEnd")
    assert runs(agent)
    assert not runs(agent, "git push origin other")
    assert not runs(agent, cwd="/elsewhere")
    assert not runs(agent, session_id="another")
    assert [row.approved_by for row in agent.receipts()[0].tools] == ["reviewer"] * 3
    assert verified(agent)


def test_a_rule_can_be_approved_for_its_session_but_lets_nothing_ride_along(agent):
    approve(agent, session="rule")

    assert runs(agent, "git push origin other")
    assert not runs(agent, "git push origin other && rm -r src")
    assert not runs(agent, "rm -r src")


def test_a_session_approval_serves_a_call_that_was_already_waiting(agent):
    assert not runs(agent, "git push origin other")
    approve(agent, session="rule")

    assert runs(agent, "git push origin other")


def test_an_approved_rule_is_the_rule_as_it_was(agent, policy):
    approve(agent, session="rule")
    policy.write_text(policy.read_text().replace('"git push *"', '"git *"'))

    assert not runs(agent, "git clean -fdx")


def test_a_session_approval_passes_no_limit(agent, policy):
    policy.write_text(policy.read_text() + '[[limit]]\nid = "pushes"\ntools = ["Bash"]\nmax = 2\ndecision = "ask"\n')
    approve(agent, session="command")

    assert [runs(agent) for _ in range(3)] == [True, True, False]
    with Ledger(agent.db) as ledger, pytest.raises(IllegalTransitionError, match="only once"):
        ledger.approve(projections.approvals(ledger)[0].action_id, by="reviewer", session="command")


def test_a_session_approval_lasts_no_longer_than_any_other(agent, monkeypatch):
    approve(agent, session="command")
    assert runs(agent)
    monkeypatch.setattr("ledger._clock.now", lambda: "2999-01-01T00:00:00.000000Z")

    assert not runs(agent)


@pytest.mark.parametrize("used", [True, False])
def test_rejecting_ends_a_session_approval(agent, used):
    action_id = re.search(r"ledger approve (\S+)", agent.send("PreToolUse", **agent.call(PUSH)).denial)[1]
    given = cli("approve", action_id, "--by", "reviewer", "--session", "rule", "--db", agent.db)
    assert f"ledger reject {action_id}" in given.stdout
    assert not used or runs(agent)

    ended = cli("reject", action_id, "--by", "reviewer", "--db", agent.db)

    assert "Ended the session's approval" in ended.stdout
    assert not runs(agent)
    assert verified(agent)


def test_a_session_is_approved_in_one_of_two_ways(agent):
    with pytest.raises(ConfigurationError, match="'command' or 'rule'"):
        approve(agent, session="all")

    assert agent.rows() == [("escalated", "pending", "none")]


@pytest.mark.parametrize("extent", ["command", "rule"])
def test_erasing_a_run_ends_its_session_approval_and_leaves_no_copy_of_the_reason(agent, extent):
    action_id = re.search(r"ledger approve (\S+)", agent.send("PreToolUse", **agent.call(PUSH)).denial)[1]
    with Ledger(agent.db) as ledger:
        ledger.approve(action_id, by="reviewer", reason="for the customer in ward 7", session=extent)
    agent.send("SessionEnd")
    assert runs(agent) and runs(agent)

    with Ledger(agent.db) as ledger:
        ledger.erase(run_id=agent.receipts()[0].run_id, reason="asked")
        assert [event.type for event in ledger._store.read(content=True) if "ward 7" in str(event.content)] == []

    assert projections.session_approvals(agent.db) == []
    assert not runs(agent)
    assert [row.approved_by for row in agent.receipts()[1].tools] == ["reviewer", "reviewer", None]
    assert verified(agent)
