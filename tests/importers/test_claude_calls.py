"""How Claude Code's calls ended, and where the user's words stand in its logs."""

import pytest

from ledger import import_logs
from ledger._importers.facts import Asked, Launched, LoggedRun
from ledger._importers.formats.anthropic import refusal
from ledger._importers.formats.claude_prompts import is_notification
from tests.importers.reading import told, turned_out
from tests.importers.samples import NOON, calls, entry, events, result, save, statuses, use
from tests.importers.test_coding_agents import family, streamed

MAKE = use("1", "Bash", {"command": "make"})
LAUNCHED = result("1", "Command running in background with ID: b1.", toolUseResult={"backgroundTaskId": "b1"})
REJECTED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def notification(status, task="b1"):
    return f"<task-notification>\n<task-id>{task}</task-id>\n<status>{status}</status>\n</task-notification>"


def queue(operation, **more):
    return {"type": "queue-operation", "operation": operation, "sessionId": "s", "timestamp": NOON, **more}


def attached(prompt, **more):
    attachment = {"type": "queued_command", "prompt": prompt, **more}
    return {"type": "attachment", "sessionId": "s", "uuid": "attached", "attachment": attachment}


def beside(record, words):
    content = [*record["message"]["content"], {"type": "text", "text": words}]
    return {**record, "message": {"role": "user", "content": content}}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("<tool_use_error>File has not been read yet.</tool_use_error>", ("failed", "none")),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", ("cancelled", "none")),
        ("PreToolUse:Bash hook error: [guard.sh]: no", ("denied", "none")),
        ("Hook PreToolUse:Bash denied this tool", ("denied", "none")),
        ("Permission to use Bash with command rm x has been denied.", ("denied", "none")),
        ("[Request interrupted by user for tool use]", ("cancelled", "unknown")),
        ("<tool_use_error>Error calling tool (Write): disk full</tool_use_error>", None),
        ("Exit code 1\nPreToolUse:Bash hook error: no", None),
    ],
)
def test_the_words_of_an_error_tell_whether_the_tool_ran(words, expected):
    assert refusal(words) == expected


def test_a_tool_that_was_let_run_cannot_claim_a_refusal(log):
    failed = result("1", "Hook PreToolUse:Bash denied this tool", True, permissionDecision={"decision": "accept"})

    assert turned_out(save(log, [MAKE, failed])) == [("make", "failed")]


@pytest.mark.parametrize(
    ("words", "marks"),
    [
        (" Correction to the text above: this call was stopped while running, not refused before it ran.", {}),
        ("", {"toolCallEnded": "stopped_during_run"}),
        ("", {"tool_result_meta": [{"id": "1", "call_ended": "stopped_during_run"}]}),
    ],
)
def test_a_command_that_was_interrupted_as_it_ran_was_not_refused(log, words, marks):
    stopped = result("1", f"The user doesn't want to proceed.{words}", True, toolDenialKind="user-rejected", **marks)

    assert turned_out(save(log, [MAKE, stopped])) == [("make", "cancelled")]


def poll(tool, output, **more):
    return [use("2", tool, {"task_id": "b1"}), result("2", output, **more)]


ENDS = {
    "none": ([LAUNCHED], None),
    "a message": ([LAUNCHED, entry("user", notification("failed"), "n")], "failed"),
    "told twice": (
        [LAUNCHED, queue("enqueue", content=notification("killed")), attached(notification("killed"))],
        "cancelled",
    ),
    "before the launch": ([queue("enqueue", content=notification("completed")), LAUNCHED], "succeeded"),
    "of another task": ([LAUNCHED, attached(notification("failed", "b2"))], None),
    "a poll": ([LAUNCHED, *poll("TaskOutput", "", toolUseResult={"task": {"status": "failed"}})], "failed"),
    "a poll in words": ([LAUNCHED, *poll("TaskOutput", "<status>completed</status>")], "succeeded"),
    "printed by the task": ([LAUNCHED, *poll("TaskOutput", "<output><status>failed</status></output>")], None),
    "printed by another": ([LAUNCHED, *poll("Bash", notification("completed"))], None),
    "a stop": ([LAUNCHED, *poll("TaskStop", "Stopped")], "cancelled"),
    "after some output": ([result("1", "a\nCommand did not complete within its 1s timeout (ID: b1).")], None),
    "in a sub-agent's words": ([result("1", "Command running in background with ID: b1.")], None),
}


@pytest.mark.parametrize(("records", "expected"), ENDS.values(), ids=ENDS)
def test_a_launch_is_no_outcome_and_the_later_end_is(log, records, expected):
    save(log, [MAKE, *records])

    assert (turned_out(log)[0], [fact.ref for fact in told(log, Launched)]) == (("make", expected), ["1"])


def test_a_command_that_prints_the_words_of_a_launch_has_ended(log):
    printed = result("1", "Command running in background with ID: b1.", toolUseResult={"stdout": "…"})

    assert turned_out(save(log, [MAKE, printed])) == [("make", "succeeded")]


def test_a_result_may_stand_before_its_call_and_one_with_no_call_is_noted(ledger, log):
    report = import_logs(ledger, save(log, [result("0", "lost"), result("1", "Exit code 2", True), MAKE]))

    assert (statuses(ledger), [remark.line for remark in report.remarks]) == (["failed"], [1])


def test_a_streams_background_agent_is_one_child_and_ends_with_its_notification(ledger, log):
    launch = {"status": "async_launched", "agentId": "a", "prompt": "Count"}
    records = [streamed(use("1", "Agent")), streamed(result("1", "Launched"), tool_use_result=launch)]
    records += [streamed(use("2"), "1"), streamed(result("2", "ok"), "1")]
    records += [
        {"type": "system", "subtype": "task_notification", "session_id": "s", "task_id": "a", "status": "failed"}
    ]

    import_logs(ledger, save(log, records))

    assert [(run[0], run[2], run[3]) for run in family(ledger)] == [(None, None, "1"), ("Count", "1", "2")]
    assert statuses(ledger) == ["failed", "succeeded"]
    assert {run.hooked_as for run in told(log, LoggedRun)} == {("s", None), ("s", "a")}


def test_a_stream_that_failed_before_any_message_is_a_failed_run(ledger, log):
    start = {"type": "system", "subtype": "init", "session_id": "s"}

    import_logs(ledger, save(log, [start, {"type": "result", "subtype": "error_during_execution", "session_id": "s"}]))

    assert family(ledger) == [(None, None, None, "", "failed")]


DONE, KEEP = result("1", "ok"), "Keep a < b"
WORDS = {
    "beside a result": ([beside(DONE, KEEP)], [KEEP]),
    "only in the queue": ([queue("enqueue", content=KEEP), DONE, queue("remove")], [KEEP]),
    "queued and beside": ([queue("enqueue", content=KEEP), queue("remove"), beside(DONE, KEEP)], [KEEP]),
    "queued and attached": (
        [queue("enqueue", content=KEEP), DONE, queue("remove", content=KEEP), attached(KEEP)],
        [KEEP],
    ),
    "queued for the next turn": ([queue("enqueue", content=KEEP), queue("dequeue"), entry("user", KEEP, "k")], [KEEP]),
    "taken back": ([queue("enqueue", content=KEEP), queue("popAll"), queue("remove")], []),
    "with a rejection": ([result("1", REJECTED + KEEP, True)], [KEEP]),
    "before a hint": ([result("1", f"{REJECTED}{KEEP}\n\nNote: The user's next message may help.", True)], [KEEP]),
    "printed by a tool": ([result("1", REJECTED + KEEP)], []),
    "after an interrupt": ([beside(entry("user", [{"text": "[Request interrupted by user]"}], "i"), KEEP)], [KEEP]),
    "after a reminder": ([entry("user", f"<system-reminder>x</system-reminder>\n{KEEP}", "k")], [KEEP]),
    "in a command": (
        [entry("user", f"<command-name>/do</command-name><command-args>{KEEP}</command-args>", "k")],
        ["/do Keep a", f"/do {KEEP}"],
    ),
    "a plan": (
        [use("p", "ExitPlanMode", {"plan": KEEP}), result("p", "User has approved your plan.")],
        [f"Approved the plan:\n{KEEP}"],
    ),
    "an answer": (
        [use("q", "AskUserQuestion"), result("q", "Answered", toolUseResult={"answers": {"Push?": "No"}})],
        ["Push? No"],
    ),
    "the program's": (
        [beside(DONE, "Tool loaded."), attached(notification("failed"), commandMode="task-notification")],
        [],
    ),
}


@pytest.mark.parametrize(("records", "expected"), WORDS.values(), ids=WORDS)
def test_what_the_user_said_is_told_once(log, records, expected):
    save(log, [entry("user", "Tidy", "u"), MAKE, *records, use("2")])

    assert [asked.text for asked in told(log, Asked)] == ["Tidy", *expected]


def test_words_in_mid_turn_are_the_goal_of_the_next_call(ledger, log):
    import_logs(ledger, save(log, [entry("user", "Tidy", "u"), MAKE, beside(DONE, KEEP), use("2")]))

    assert len({call.started.causes for call in calls(ledger)}) == 2
    assert import_logs(ledger, log).events == 0


def test_a_plan_that_was_accepted_in_the_session_before_is_this_ones_task(ledger, log):
    import_logs(ledger, save(log, [entry("user", "Rename x", "u", sessionId="before"), use("1", parentUuid="u")]))

    assert [run.said("task") for run in events(ledger, "run.started")] == ["Rename x"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (notification("failed"), True),
        ("Explain <task-notification>", False),
        ("<ide_selection>a</ide_selection> Fix", False),
    ],
)
def test_a_notification_is_told_from_a_prompt(prompt, expected):
    assert is_notification(prompt) is expected
