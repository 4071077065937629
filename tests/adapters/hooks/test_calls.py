import pytest

from ledger import Ledger
from tests.support import stored_bytes

SILENT = (0, "", "")
DONE = {"stdout": "clean", "stderr": "", "interrupted": False}
SUCCEEDED, UNKNOWN = ("allowed", "succeeded", "applied"), ("allowed", "unknown", "unknown")
FAILED, DENIED = ("allowed", "failed", "unknown"), ("denied", "denied", "none")


def test_each_payload_is_recorded_once_however_often_it_comes(agent, location):
    agent.db, allowed, denied = location, agent.call(), agent.call("git status && rm -r src")

    answers = [agent.send("PreToolUse", **call) for call in (allowed, allowed, denied, denied)]
    answers += [agent.send("PostToolUse", **allowed, tool_response=DONE, duration_ms=12) for _ in range(2)]

    assert answers[:2] == answers[4:] == [SILENT, SILENT]
    assert "no_matching_rule" in answers[2].denial and answers[2] == answers[3]
    assert agent.rows() == [SUCCEEDED, DENIED]
    row = agent.receipts()[0].tools[0]
    assert (row.target, row.provenance, row.duration_ms, row.tool_call_id) == ("git add .", "observed", 12, "t1")


def test_a_reused_id_carries_no_permission(agent):
    agent.send("PreToolUse", **agent.call(tool_use_id="0"))

    assert agent.send("PreToolUse", **agent.call("rm -r src", tool_use_id="0")).denial
    assert agent.rows() == [UNKNOWN, DENIED]


def test_a_reused_id_is_a_new_call_once_the_agent_has_run_the_first_though_it_gave_no_status(agent):
    agent.vendor, call = "codex", agent.call(tool_use_id="0")

    for response in ("clean", {"exit_code": 7}):
        assert agent.send("PreToolUse", **call) == SILENT
        assert [agent.send("PostToolUse", **call, tool_response=response) for _ in range(2)] == [SILENT] * 2

    assert agent.rows() == [UNKNOWN, FAILED]


def test_an_approval_is_spent_on_a_call_whose_end_is_unknown(agent):
    agent.vendor, call = "codex", agent.call("git push origin", tool_use_id="0")
    agent.approve(agent.send("PreToolUse", **call))
    assert agent.send("PreToolUse", **call) == SILENT
    agent.send("PostToolUse", **call, tool_response="pushed")

    assert "approval" in agent.send("PreToolUse", **call).denial


def test_a_clear_word_after_an_unclear_one_ends_the_call(agent):
    call = agent.call()
    agent.send("PreToolUse", **call)

    agent.send("PostToolUse", **call, tool_response={"backgroundTaskId": "b1"})
    agent.send("PermissionDenied", **call)
    agent.send("PostToolUseFailure", **call, error="it broke")

    assert agent.rows() == [FAILED]


@pytest.mark.parametrize(
    ("event", "added"), [("PermissionDenied", []), ("PostToolUse", [(None, "succeeded", "applied")])]
)
def test_what_is_said_of_a_blocked_call_does_not_end_an_open_one_with_its_id(agent, event, added):
    blocked = agent.call("rm -r src", tool_use_id="0")
    agent.send("PreToolUse", **agent.call(tool_use_id="0"))
    agent.send("PreToolUse", **blocked)

    assert agent.send(event, **blocked, tool_response=DONE) == SILENT
    assert agent.rows() == [UNKNOWN, DENIED, *added]


@pytest.mark.parametrize(("event", "row"), [("PostToolUse", SUCCEEDED), ("PermissionDenied", UNKNOWN)])
def test_an_id_alone_pairs_a_rewritten_input_with_its_outcome_but_never_with_a_denial(agent, event, row):
    agent.send("PreToolUse", **agent.call(tool_use_id="0"))

    agent.send(event, **agent.call("git status --short", tool_use_id="0"), tool_response=DONE)

    assert agent.rows() == [row]


@pytest.mark.parametrize(
    ("vendor", "event", "fields", "row"),
    [
        ("claude-code", "Stop", {}, UNKNOWN),
        ("claude-code", "SessionEnd", {}, UNKNOWN),
        ("claude-code", "PostToolUse", {}, UNKNOWN),
        ("claude-code", "PostToolUse", {"tool_response": {"status": "async_launched"}}, UNKNOWN),
        ("claude-code", "PostToolUse", {"tool_response": {**DONE, "backgroundTaskId": "b1"}}, UNKNOWN),
        ("claude-code", "PostToolUse", {"tool_response": {"stdout": "\ud83d", "n": 2**70}}, SUCCEEDED),
        ("claude-code", "PostToolUse", {"tool_response": {"interrupted": True}}, ("allowed", "cancelled", "unknown")),
        ("claude-code", "PostToolUseFailure", {"error": "Exit code 1\0"}, FAILED),
        ("claude-code", "PermissionDenied", {"reason": "too risky"}, DENIED),
        ("codex", "PostToolUse", {"tool_response": "clean"}, UNKNOWN),
        ("codex", "PostToolUse", {"tool_response": {"odd": 1}}, UNKNOWN),
        ("codex", "PostToolUse", {"tool_response": "a log\nExit code: 0\n"}, UNKNOWN),
        ("codex", "PostToolUse", {"tool_response": "Exit code: 0\nOutput:\nclean"}, UNKNOWN),
        ("codex", "PostToolUse", {"tool_response": {"output": "", "metadata": {"exit_code": 1}}}, FAILED),
        ("codex", "PostToolUse", {"tool_response": {"content": [], "isError": True}}, FAILED),
    ],
)
def test_the_outcome_is_only_what_a_payload_says(agent, vendor, event, fields, row):
    agent.vendor, call = vendor, agent.call()
    agent.send("PreToolUse", **call)

    assert agent.send(event, **call, **fields) == SILENT
    assert agent.rows() == [row]


def test_a_call_that_ran_unannounced_or_though_blocked_has_no_decision(agent):
    blocked = agent.call("rm -r src")
    agent.send("PreToolUse", **blocked)

    for call in (blocked, blocked, agent.call()):
        assert agent.send("PostToolUse", **call, tool_response=DONE) == SILENT

    assert agent.rows() == [DENIED, *[(None, "succeeded", "applied")] * 2]


@pytest.mark.parametrize("vendor", ["claude-code", "codex"])
def test_an_approval_is_good_once_and_only_for_its_call(agent, vendor):
    agent.vendor, push = vendor, "git push origin main"
    question = agent.send("PreToolUse", **agent.call(push))
    assert agent.send("PreToolUse", **agent.call(push)) == question
    agent.approve(question)
    agent.send("SessionEnd", reason="other")

    for other in (agent.call(f"{push} -f"), agent.call(push, cwd="/"), agent.call(push, session_id="s-2")):
        assert "approval" in agent.send("PreToolUse", **other).denial
    retry = agent.call(push)
    assert agent.send("PreToolUse", **retry) == SILENT
    assert agent.send("PreToolUse", **agent.call(push)).denial != question.denial
    agent.send("PostToolUse", **retry, tool_response={"exit_code": 0})
    assert "approval" in agent.send("PreToolUse", **retry).denial

    (row,) = (row for receipt in agent.receipts() for row in receipt.tools if row.effect != "none")
    assert (row.decision, row.status, row.approved_by) == ("escalated", "succeeded", "reviewer")


@pytest.mark.parametrize(("moved_to", "row"), [("src/c.py", UNKNOWN), ("src/../c.py", DENIED)])
def test_every_path_of_a_patch_must_be_allowed(agent, moved_to, row):
    agent.vendor = "codex"
    patch = f"*** Begin Patch\n*** Add File: src/a.py\n+a\n*** Update File: src/b.py\n*** Move to: {moved_to}\n"

    agent.send("PreToolUse", **agent.call(patch, tool_name="apply_patch"))

    assert agent.rows() == [row]
    assert agent.receipts()[0].tools[0].targets == ["src/a.py", "src/b.py", moved_to]


@pytest.mark.parametrize(
    ("tool", "given", "decision"),
    [
        ("Grep", {"pattern": "token", "path": "src"}, "allowed"),
        ("Grep", {"pattern": "src/x|token"}, "denied"),
        ("Glob", {"pattern": "src/**/*.py"}, "allowed"),
        ("Glob", {"pattern": "*.py", "path": "src"}, "allowed"),
        ("Glob", {"pattern": "../*", "path": "src"}, "denied"),
        ("Glob", {"pattern": "/srv/*", "path": "src"}, "denied"),
    ],
)
def test_a_search_is_judged_by_where_it_looks(agent, policy, tool, given, decision):
    policy.write_text('[[rule]]\nid = "source"\ndecision = "allow"\nunder = ["src"]\n')

    agent.send("PreToolUse", **agent.call(tool_name=tool, tool_input=given))

    assert [row[0] for row in agent.rows()] == [decision]


@pytest.mark.parametrize("odd", [b"\\ud83d", b"\xff", b"x" * (33 << 20)], ids=["surrogate", "bytes", "huge"])
def test_input_that_cannot_be_stored_is_blocked_but_can_be_observed(agent, odd):
    def sent():
        return agent.raw(agent.payload("PreToolUse", **agent.call("git add ODD")).encode().replace(b"ODD", odd))

    assert "input_not_serializable" in sent().denial
    agent.flags = ["--observe"]
    assert sent() == SILENT
    assert agent.rows() == [(None, "failed", "none"), (None, "unknown", "unknown")]


def test_observing_records_the_verdict_and_no_secret(agent):
    agent.flags.append("--observe")
    call = agent.call(tool_name="mcp__mail__send", tool_input={"apiKey": "made-up-value"})

    assert agent.send("PreToolUse", **call) == SILENT
    assert agent.send("PostToolUse", **call, tool_response="sent with made-up-value") == SILENT

    (row,) = agent.receipts()[0].tools
    assert (row.observe_only, row.unenforced_verdict, row.status, row.server) == (True, "deny", "succeeded", "mail")
    with Ledger(agent.db) as ledger:
        assert b"sent with" in stored_bytes(ledger) and b"made-up-value" not in stored_bytes(ledger)
