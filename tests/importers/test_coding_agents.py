"""Forks, sub-agents and endings, in the forms that Claude Code and Codex have written over time."""

import json

import pytest

import projections
from ledger import import_logs
from tests.importers.samples import NOON, calls, entry, events, result, save, statuses, use


def family(ledger):
    """Each run's task, its parent's task, the id of the call that launched it, its own calls' ids, and its status."""
    runs, made = {run.run_id: run for run in events(ledger, "run.started")}, {c.id: c.started for c in calls(ledger)}
    return [
        (
            run.said("task"),
            run.parent_run_id and runs[run.parent_run_id].said("task"),
            run.parent_action_id and made[run.parent_action_id].tool_call_id,
            "".join(call.tool_call_id for call in made.values() if call.run_id == run.run_id),
            projections.receipt(ledger, run.run_id).outcome.status,
        )
        for run in runs.values()
    ]


def streamed(record, inside=None, **more):
    return {
        "type": record["type"],
        "message": record["message"],
        "session_id": "s",
        "parent_tool_use_id": inside,
        **more,
    }


@pytest.mark.parametrize(("subtype", "status"), [("success", "completed"), ("error_max_turns", "failed")])
def test_a_stream_has_its_set_up_its_sub_agent_and_its_end(ledger, log, subtype, status):
    stream = [
        {"type": "system", "subtype": "init", "session_id": "s", "cwd": "/app", "claude_code_version": "2.1.0"},
        streamed(use("1", "Agent", {"prompt": "Count"})),
        streamed(entry("user", "Count", "u"), "1"),
        streamed(use("2"), "1"),
        streamed(result("2", "no", True), "1", tool_result_meta=[{"id": "2", "non_execution_kind": "permission-rule"}]),
        streamed(result("1", "Three"), tool_use_result={"status": "completed", "agentId": "a", "prompt": "Count"}),
        {"type": "result", "subtype": subtype, "is_error": False, "session_id": "s"},
    ]

    assert import_logs(ledger, save(log, stream)).remarks == []

    assert family(ledger) == [(None, None, None, "1", status), ("Count", None, "1", "2", "completed")]
    assert statuses(ledger) == ["succeeded", "denied"]
    assert (events(ledger, "run.started")[0].agent_version, calls(ledger)[0].started.said("cwd")) == ("2.1.0", "/app")
    assert import_logs(ledger, log).events == 0


def test_side_chains_in_the_parents_file_are_told_apart_by_their_links(ledger, log):
    def side(record, after):
        return {**record, "isSidechain": True, "parentUuid": after}

    records = [entry("user", "Go", "u"), use("1", "Task", {"prompt": "A"}), use("2", "Task", {"prompt": "B"})]
    records += [side(entry("user", "A", "a"), None), side(entry("user", "B", "b"), None)]
    records += [side(use("3"), "b"), side(use("4"), "a"), side(result("3", "ok"), "use-3")]
    records += [side(entry("assistant", "Done", "z"), "result-3"), result("2", "Done")]

    import_logs(ledger, save(log, records))

    assert family(ledger) == [
        ("Go", None, None, "12", "unknown"),
        ("A", "Go", "1", "4", "unknown"),
        ("B", "Go", "2", "3", "completed"),
    ]


@pytest.mark.parametrize(
    ("kind", "words", "status"),
    [
        ("automode-blocked", "Blocked by a classifier", "denied"),
        ("cancelled", "The user doesn't want to take this action right now.", "cancelled"),
        ("user-rejected", "[Request interrupted by user for tool use]", "cancelled"),
    ],
)
def test_a_stated_reason_tells_why_a_tool_did_not_run(ledger, log, kind, words, status):
    import_logs(ledger, save(log, [use("1"), result("1", words, True, toolDenialKind=kind)]))

    assert statuses(ledger) == [status]


def test_a_forked_transcript_does_not_repeat_the_calls_that_it_copied(ledger, tmp_path):
    shared = [entry("user", "Go", "u"), use("1"), result("1", "ok")]
    copied = [{**record, "sessionId": "f", "forkedFrom": {"sessionId": "s"}} for record in shared]
    save(tmp_path / "in/f.jsonl", [{"type": "custom-title", "sessionId": "f"}, *copied, use("2", sessionId="f")])
    save(tmp_path / "in/s.jsonl", shared)

    assert import_logs(ledger, tmp_path / "in").remarks == []

    assert [run[3] for run in family(ledger)] == ["1", "2"]


def test_a_sub_agent_that_came_before_its_parent_is_named_both_times(ledger, tmp_path):
    child = save(tmp_path / "child.jsonl", [use("2", isSidechain=True, agentId="a")])
    parent = save(tmp_path / "s.jsonl", [use("1", "Agent"), result("1", "ok", toolUseResult={"agentId": "a"})])

    (early,), (late,) = import_logs(ledger, child).remarks, import_logs(ledger, parent).remarks

    assert "parent is not in the ledger" in early.cause and "before its parent" in late.cause
    assert len(calls(ledger)) == 2


def test_a_transcript_with_no_message_says_so(ledger, log):
    (remark,) = import_logs(ledger, save(log, [{"type": "result", "session_id": "s", "result": "Hi"}])).remarks

    assert "no messages" in remark.cause


def record(kind, /, time=NOON, **payload):
    return {"timestamp": time, "type": kind, "payload": payload}


def ask(text):
    return record("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])


def exchange(call_id, tool, arguments, output, *between, **more):
    call = record(
        "response_item", type="function_call", call_id=call_id, name=tool, arguments=json.dumps(arguments), **more
    )
    return [call, *between, record("response_item", type="function_call_output", call_id=call_id, output=output)]


def test_a_fork_of_a_fork_repeats_no_call_in_whichever_order_they_are_named(ledger, tmp_path):
    history, files = [], []
    for number, (own, origin) in enumerate([("a", None), ("b", "a"), ("c", "b")]):
        header = record("session_meta", f"2026-01-0{number + 1}T00:00:00Z", id=own, forked_from_id=origin)
        history = [header, *history, ask(own), *exchange(own, "shell", {}, "ok")]
        files.append(save(tmp_path / f"{own}.jsonl", history))

    assert import_logs(ledger, files[::-1]).remarks == []

    assert [run[3] for run in family(ledger)] == ["a", "b", "c"]
    assert import_logs(ledger, files).events == 0


@pytest.mark.parametrize("told_by", ["output", "event"])
def test_a_spawned_agent_is_a_child_of_its_call_and_leaves_the_copied_history_to_its_parent(ledger, tmp_path, told_by):
    started = record("event_msg", type="sub_agent_activity", kind="started", event_id="2", agent_thread_id="c")
    told = ['{"agent_id": "c"}'] if told_by == "output" else ['{"task_name": "/root/c"}', started]
    history = [record("session_meta", id="p"), ask("Go"), *exchange("1", "shell", {}, "ok")]
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}
    child = [record("session_meta", id="c", forked_from_id="p", source=source), *history, ask("Count")]
    child += [*exchange("3", "shell", {}, "ok"), record("event_msg", type="task_complete")]
    save(tmp_path / "in/a.jsonl", child)
    save(tmp_path / "in/b.jsonl", [*history, *exchange("2", "spawn_agent", {"message": "Count"}, *told)])

    assert import_logs(ledger, tmp_path / "in").remarks == []

    assert family(ledger) == [("Go", None, None, "12", "unknown"), ("Count", "Go", "2", "3", "completed")]
    assert events(ledger, "run.started")[1].source_time


@pytest.mark.parametrize(
    ("reply", "output", "status"),
    [
        ({"Ok": {"isError": False}}, "[]", "succeeded"),
        ({"Ok": {"isError": True}}, "No such issue", "failed"),
        ({"Err": "connection closed"}, "connection closed", "failed"),
        ({"Err": "user rejected MCP tool call"}, "user rejected MCP tool call", "denied"),
        (
            {"Err": "x"},
            'Wall time: 0.1 seconds\nOutput:\n[{"type":"text","text":"user rejected MCP tool call"}]',
            "denied",
        ),
    ],
)
def test_an_mcp_call_ends_as_its_event_says(ledger, log, reply, output, status):
    ended = record("event_msg", type="mcp_tool_call_end", call_id="1", result=reply)

    import_logs(ledger, save(log, exchange("1", "close", {}, output, ended, namespace="mcp__tracker__")))

    assert (statuses(ledger), calls(ledger)[0].started.server) == ([status], "tracker")


def test_a_turn_that_ended_in_an_error_is_not_completed(ledger, log):
    import_logs(ledger, save(log, [ask("Go"), record("event_msg", type="task_complete", error={"message": "quota"})]))

    assert family(ledger) == [("Go", None, None, "", "unknown")]
