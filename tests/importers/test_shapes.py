"""The wrappers, items and spans of other harnesses and SDKs."""

import pytest

import projections
from ledger import import_logs
from tests.importers import samples
from tests.importers.samples import calls, events, save, span, statuses

STORY = samples.chat()
ASKED, CALL = STORY[:1], STORY[2]
SCORED = {"task_id": "t", "reward": 1}


def outline(ledger):
    return [(episode.task_key, episode.score, len(episode.steps)) for episode in projections.episodes(ledger)]


@pytest.mark.parametrize(
    ("records", "runs"),
    [
        ([{**SCORED, "transcript": STORY}], [("t", 1, 3)]),
        ([{**SCORED, "result": {"messages": STORY}}], [("t", 1, 3)]),
        ([{**SCORED, "trajectory": samples.atif()[0]}], [("t", 1, 3)]),
        ([{**SCORED, "prompt": ASKED, "completion": STORY[1:]}], [("t", 1, 3)]),
        ([{**SCORED, "runs": [{"messages": STORY, "score": 0}, STORY]}], [("t", 0, 3), ("t", None, 3)]),
        ([{"first": STORY, "second": STORY[:4]}], [(None, None, 3), (None, None, 1)]),
        ([STORY, STORY[:4]], [(None, None, 3), (None, None, 1)]),
        ([{"request": {"messages": ASKED}, "response": {"choices": [{"message": CALL}]}}], [(None, None, 1)]),
        ([{"task_id": "t", "reward": 0, "traj": []}, {**SCORED, "traj": STORY}], [("t", 0, 0), ("t", 1, 3)]),
        ([{**samples.atif()[0], "schema_version": "1.4"}], [(None, None, 3)]),
    ],
)
def test_a_wrapper_gives_its_runs_with_their_task_and_score(ledger, log, records, runs):
    assert import_logs(ledger, save(log, records)).remarks == []

    assert outline(ledger) == runs
    assert import_logs(ledger, log).events == 0


def test_what_a_simulated_user_did_is_not_the_agents(ledger, log):
    messages = [
        {"role": "user", "content": None, "tool_calls": [{"id": "u", "name": "reboot", "requestor": "user"}]},
        {"role": "tool", "id": "u", "content": "ok", "requestor": "user"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "name": "refund", "arguments": {}}]},
        {"role": "tool", "tool_messages": [{"role": "tool", "id": "a", "content": "No funds", "error": True}]},
    ]
    results = {"tasks": [], "simulations": [{"task_id": "t", "reward_info": {"reward": 0.0}, "messages": messages}]}

    report = import_logs(ledger, save(log, [results]))

    assert (outline(ledger), statuses(ledger), report.notes, report.problems) == ([("t", 0, 1)], ["failed"], 1, 0)


def test_a_legacy_function_call_gets_its_result_and_a_view_is_a_read(ledger, log):
    messages = []
    for command in ("view", "create"):
        call = {"name": "str_replace_editor", "arguments": {"command": command, "path": "a.py"}}
        messages += [{"role": "assistant", "function_call": call}, {"role": "function", "name": "x", "content": "ok"}]

    import_logs(ledger, save(log, messages))

    assert [(call.effect, call.started.said("targets")) for call in calls(ledger)] == [
        ("none", ["a.py"]),
        ("applied", ["a.py"]),
    ]


def test_each_kind_of_response_item_that_acts_is_a_call(ledger, log):
    output = [
        {"type": "local_shell_call", "call_id": "1", "action": {"command": ["bash", "-lc", "ls"]}},
        {"type": "local_shell_call_output", "id": "1", "output": "a.py"},
        {"type": "shell_call", "call_id": "2", "action": {"commands": ["cd x", "make"]}},
        {"type": "shell_call_output", "call_id": "2", "output": [{"outcome": {"type": "exit", "exit_code": 2}}]},
        {"type": "apply_patch_call", "call_id": "3", "operation": {"type": "update_file", "path": "a.py"}},
        {"type": "apply_patch_call_output", "call_id": "3", "status": "failed"},
        {"type": "mcp_call", "id": "4", "server_label": "shop", "name": "pay", "arguments": "{}", "output": "paid"},
        {"type": "mcp_call", "id": "5", "server_label": "shop", "name": "pay", "arguments": "{}", "error": "down"},
    ]

    assert import_logs(ledger, save(log, [{"input": ASKED, "output": output}])).remarks == []

    assert [(c.started.tool_id, c.started.said("targets"), c.status("9999")) for c in calls(ledger)] == [
        ("local_shell", ["ls"], "succeeded"),
        ("shell", ["cd x\nmake"], "failed"),
        ("apply_patch", ["a.py"], "failed"),
        ("mcp__shop__pay", None, "succeeded"),
        ("mcp__shop__pay", None, "failed"),
    ]


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"content": [{"type": "tool-call", "toolName": "pay"}]}, True),
        ({"content": [{"toolUse": {"name": "pay"}}]}, True),
        ({"content": "Let me look", "action": "ls"}, False),
    ],
)
def test_a_call_in_another_shape_is_not_dropped_silently(ledger, log, message, problem):
    report = import_logs(ledger, save(log, [*ASKED, {"role": "assistant", **message}]))

    assert [(remark.line, remark.problem) for remark in report.remarks] == [(2, problem)]


@pytest.mark.parametrize(
    ("words", "status"), [("Exit code 1", "failed"), ("The user doesn't want to proceed with this", "denied")]
)
def test_a_trajectory_keeps_the_error_flag_of_the_log_that_it_was_made_from(ledger, log, words, status):
    results = [{"content": words, "extra": {"tool_result_is_error": True}}]
    step = {"source": "agent", "tool_calls": [{"function_name": "Bash"}], "observation": {"results": results}}

    import_logs(ledger, save(log, samples.atif(step)))

    assert statuses(ledger)[-1] == status


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.tool.name": "pay", "tool_arguments": '{"sum": 1}', "tool_response": "paid"},
        {"ai.toolCall.name": "pay", "ai.toolCall.args": '{"sum": 1}', "ai.toolCall.result": "paid"},
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.name": "pay",
            "traceloop.entity.input": '{"sum": 1}',
            "traceloop.entity.output": "paid",
        },
    ],
)
def test_a_tool_span_without_an_operation_name_is_a_call(ledger, log, attributes):
    transport = span(2, 1, {"mcp.method.name": "tools/call", "gen_ai.tool.name": "pay"})

    import_logs(ledger, save(log, [transport, span(1, 0, attributes)]))

    (call,) = calls(ledger)
    assert (call.started.tool_id, call.arguments, call.answer.said("output")) == ("pay", {"sum": 1}, "paid")


def test_equal_trials_in_two_files_count_once_and_say_so_unless_they_are_numbered(ledger, tmp_path):
    def imported(file, **more):
        report = import_logs(ledger, save(tmp_path / file, [{**SCORED, "messages": STORY, **more}]))
        return report.runs, ["counts once" in remark.cause for remark in report.remarks]

    assert [imported("a"), imported("a"), imported("b"), imported("b", trial=2)] == [
        (1, []),
        (0, []),
        (0, [True]),
        (1, []),
    ]
    assert len(events(ledger, "run.started")) == 2
