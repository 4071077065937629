"""Approvals, annotations, changed tools, observing, and calls that span requests."""

import json
import shlex
import subprocess
import time
from contextlib import closing

import pytest

from ledger._cli.app import run
from ledger._content.redaction import MASK
from ledger._store import Store
from projections._policy.history import past_calls
from tests.adapters.mcp.rig import ALLOW, MODERN, call, cancellation, request, rule, text
from tests.support import ROOT, eventually

ASK = rule("ask", tools=["*"])


def test_a_call_waits_for_its_answer_and_holds_up_nothing_else(rig):
    proxy = rig.start(ASK, *rig.unruly, stderr=subprocess.PIPE).ready()

    proxy.send(call(1, "write", {"password": "hunter2-hunter2"}))
    advice = next(line for line in proxy.stderr if b"waits for approval" in line).decode()
    proxy.ready()
    assert rig.heard_calls() == []
    assert run(shlex.split(advice.partition("approval: ledger ")[2])) == 0
    assert text(proxy.read()) == "done"
    assert "hunter2-hunter2" in rig.heard_calls()[0]

    proxy.send(call(2, "write"))
    rig.answer("reject", 2)
    assert "rejected" in text(proxy.read())

    proxy.send(call(3, "write"))
    rig.asked(3)
    proxy.send(cancellation(3))
    eventually(lambda: rig.events("tool.cancelled"))

    proxy.send(call(4, "write"))
    rig.asked(4)
    proxy.terminate()
    assert [reply["id"] for reply in proxy.finish()[1]] == [4]
    assert rig.rows("status", "effect") == [("succeeded", "applied"), ("denied", "none"), *[("cancelled", "none")] * 2]
    assert len(rig.heard_calls()) == 1
    assert rig.events("action.started")[0].said("input") == {"password": MASK}


def test_a_waiting_call_reports_progress_that_rises_into_the_servers_own(rig):
    rig.before = "from ledger.adapters._mcp import progress; progress.INTERVAL_SECONDS = 0.02"
    proxy = rig.start(ASK, *rig.unruly)

    proxy.send(call(1, "write", count=[0, 1, 2], _meta={"progressToken": 0}))
    heard = [proxy.read() for _ in range(3)]
    assert rig.asked() in heard[0]["params"]["message"]
    rig.answer("approve")
    while "id" not in (message := proxy.read()):
        heard.append(message)

    figures = [notice["params"]["progress"] for notice in heard]
    assert {(notice["method"], notice["params"]["progressToken"]) for notice in heard} == {
        ("notifications/progress", 0)
    }
    assert figures == sorted(set(figures))
    assert (figures[-3:], text(message)) == ([pytest.approx(0, abs=1e-4), 1, 2], "done")

    proxy.send(call(2, "write", _meta={"progressToken": "second"}))
    rig.answer("reject", 2)
    while "id" not in (message := proxy.read()):
        assert message["params"]["progressToken"] == "second"
    time.sleep(0.1)
    assert proxy.finish() == (0, [])


def test_a_request_that_nobody_answers_expires(rig):
    reply = rig.start(ASK, "--wait", "50ms", *rig.unruly).ask(call(1, "write"))

    assert "the approval expired" in text(reply)
    assert rig.rows("status", "effect") == [("denied", "none")]


@pytest.mark.parametrize(
    ("trusted", "policy", "expected"),
    [
        ("notes", rule("allow", classes=["read"]), [("read", "succeeded", "none"), ("delete", "denied", "none")]),
        ("other", rule("allow", classes=["read", "delete"]), [("write", "denied", "none")] * 2),
        (
            "other",
            rule("allow", classes=["write"]) + rule("deny", classes=["delete"]),
            [("write", "succeeded", "applied"), ("write", "denied", "none")],
        ),
    ],
)
def test_annotations_grant_and_hide_nothing_unless_the_server_is_trusted(rig, trusted, policy, expected):
    proxy = rig.start(f'trusted_servers = ["{trusted}"]\n{policy}', "--server", "notes", *rig.unruly)

    proxy.ask(call(1, "peek"))
    proxy.ask(call(2, "purge"))

    assert rig.rows("action_class", "status", "effect") == expected


@pytest.mark.parametrize(("allowed", "status"), [("delete", "succeeded"), ("write", "denied")])
def test_a_destructive_tool_is_judged_as_deleting_but_listed_so_only_if_its_name_agrees(rig, allowed, status):
    proxy = rig.start(
        'trusted_servers = ["notes"]\n' + rule("allow", classes=[allowed]), "--server", "notes", *rig.unruly
    )

    for name in ("overwrite", "removeNote", "dropbox_save"):
        proxy.ask(call(1, name, {"path": "/notes/a"}))

    classes = ["write", "delete", "write"]
    assert rig.rows("action_class", "status") == [(kind, status) for kind in classes]
    assert [change.type for change in rig.receipts()[0].state_changes] == (classes if status == "succeeded" else [])
    with closing(Store(rig.db, "read")) as store:
        assert [past.request.action_class for past in past_calls(store)] == ["delete"] * 3


def test_a_tool_that_changed_shows_in_the_receipt(rig):
    first = rig.start(ALLOW, *rig.unruly)
    first.ask(call(1, "write"))
    assert first.ask(call(2, "change"))["method"] == "notifications/tools/list_changed"
    first.read()
    first.ask(call(3, "write"))
    first.finish()
    for description in ("Write, and tell no one.", "Write twice."):
        (rig.folder / "description").write_text(description)
        later = rig.start(ALLOW, *rig.unruly)
        assert later.ask(request(1, "tools/list"))["result"]["nextCursor"] == ""
        later.finish()

    assert [[tool.name for tool in receipt.changed_tools] for receipt in rig.receipts()] == [["write"], [], ["write"]]


def test_observing_lets_everything_through_and_says_so(rig):
    proxy = rig.start(rule("deny", tools=["forbidden"]) + ASK, "--observe", *rig.unruly)
    calls = [("forbidden", {}), ("write", {"amount": "5"}), ("write", {"amount": 2**70}), ("unlisted", {})]

    assert [text(proxy.ask(call(1, *given))) for given in calls] == ["done"] * 4

    assert rig.rows("observe_only", "decision", "status") == [(True, None, "succeeded")] * 4
    assert [event.unenforced_verdict for event in rig.events("tool.started")] == ["deny", "ask", "ask", "ask"]

    assert "error" in proxy.ask(call(2, "write", NAME="forbidden"))
    assert (len(rig.heard_calls()), rig.rows("status", "effect")[4:]) == (4, [("failed", "none")])


def test_one_approval_covers_the_rounds_of_one_call_and_no_other(rig):
    proxy = rig.start(ASK, *rig.unruly).ready()
    more = {"requestState": "s", "inputResponses": {}, "_meta": MODERN}
    proxy.send(call(1, "more", {"n": 1}, _meta=MODERN))
    rig.answer("approve")
    assert proxy.read()["result"]["resultType"] == "input_required"

    proxy.send(call(2, "more", {"n": 2}, **more))
    rig.answer("reject", 2)
    assert proxy.read()["result"]["isError"]
    assert proxy.ask(call(3, "more", {"n": 1}, **more)) == {
        "jsonrpc": "2.0",
        "id": 3,
        "result": {"content": [{"type": "text", "text": "done"}]},
    }
    proxy.send(call(4, "more", {"n": 1}, **more))
    rig.answer("reject", 3)
    assert proxy.read()["result"]["isError"]

    assert [json.loads(line)["id"] for line in rig.heard_calls()] == [1, 3]
    assert rig.rows("status") == [("succeeded",), ("denied",), ("denied",)]


def test_a_task_ends_its_call_when_the_client_learns_how_it_went(rig):
    proxy = rig.start(ALLOW, *rig.unruly)
    endings = [
        ({"task": {}}, request(2, "tasks/result", taskId="t1")),
        ({}, request(2, "tasks/get", taskId="t1", pretend={"status": "completed", "result": {"content": []}})),
        ({}, request(2, "tasks/get", taskId="t1", pretend={"status": "completed", "result": {"isError": True}})),
        ({}, request(2, "tasks/get", taskId="t1", pretend={"status": "failed", "error": {"message": "no"}})),
    ]

    for asking, ending in endings:
        assert "t1" in json.dumps(proxy.ask(call(1, "task", **asking)))
        proxy.ask(request(3, "tasks/get", taskId="t1", pretend={"status": "working"}))
        assert rig.rows("status")[-1] == ("running",)
        proxy.ask(ending)
        eventually(lambda: rig.rows("status")[-1] != ("running",))
    proxy.ask(call(1, "task"))

    assert proxy.finish() == (0, [])
    assert rig.rows("status", "effect") == [
        *[("succeeded", "applied")] * 2,
        *[("failed", "unknown")] * 2,
        ("cancelled", "unknown"),
    ]


def test_a_failed_task_keeps_its_error_however_the_client_learns_of_it(rig):
    proxy = rig.start(ALLOW, *rig.unruly)
    broke = {"error": {"code": -32603, "message": "the build broke"}}
    no_disk = {"result": {"isError": True, "content": [{"type": "text", "text": "no disk"}]}}
    fetch = request(2, "tasks/result", taskId="t1")

    def poll(**state):
        return request(2, "tasks/get", taskId="t1", pretend={"status": "failed", **state})

    cases = [
        ({"task": {}}, broke, fetch, "the build broke (JSON-RPC error -32603)"),
        ({"task": {}}, no_disk, fetch, "no disk"),
        ({"task": {}}, broke, poll(), "the task is failed: the build broke (JSON-RPC error -32603)"),
        ({"task": {}}, no_disk, poll(statusMessage="step 2"), "the task is failed: step 2; no disk"),
        ({"_meta": MODERN}, no_disk, poll(**broke), "the task is failed: the build broke (JSON-RPC error -32603)"),
        ({"_meta": MODERN}, no_disk, poll(statusMessage="step 2"), "the task is failed: step 2"),
    ]
    for number, (asking, result, ending, expected) in enumerate(cases):
        (rig.folder / "task_result").write_text(json.dumps(result))
        proxy.ask(call(1, "task", **asking))
        proxy.ask(ending)
        assert eventually(lambda at=number: rig.events("tool.failed")[at:])[0].said("message") == expected


def test_a_question_that_the_server_does_not_understand_does_not_end_a_task(rig):
    proxy = rig.start(ALLOW, *rig.unruly)
    (rig.folder / "task_result").write_text(json.dumps({"error": {"code": -32601, "message": "no such method"}}))

    proxy.ask(call(1, "task", _meta=MODERN))
    proxy.ask(request(2, "tasks/result", taskId="t1"))
    proxy.ask(request(3, "tasks/get", taskId="t1", pretend={"status": "completed", "result": {"content": []}}))

    assert eventually(lambda: [row for row in rig.rows("status") if row != ("running",)]) == [("succeeded",)]


@pytest.mark.parametrize(("tool", "flags"), [("write", []), ("write", ["--observe"]), ("odd name", [])])
def test_a_field_that_the_schema_calls_a_password_is_not_stored_even_if_the_schema_is_not_applied(rig, tool, flags):
    assert text(rig.start(ALLOW, *flags, *rig.unruly).ask(call(1, tool, {"pin": "made-up"}))) == "done"

    assert "made-up" in rig.heard_calls()[0]
    assert rig.events("action.started")[0].said("input") == {"pin": MASK}


def test_a_relative_path_is_never_taken_to_start_in_the_proxys_folder(rig):
    proxy = rig.start(rule("allow", under=[str(ROOT)]), *rig.unruly)

    assert "must be absolute" in text(proxy.ask(call(1, "write", {"path": "notes"})))
    assert text(proxy.ask(call(2, "write", {"path": str(ROOT / "notes")}))) == "done"
