"""A call that a coding agent makes through the proxy has two records, and counts once."""

import json

import pytest

import projections
from ledger import Ledger, import_logs
from tests.adapters.mcp.rig import ALLOW, call
from tests.importers.samples import result, save, use
from tests.support import cli

GIVEN = {"path": "a.txt", "text": "a"}


def served(rig, meta):
    proxy = rig.start(ALLOW, *rig.unruly).ready()
    proxy.send(call(1, "write", GIVEN, _meta=meta))
    proxy.read()
    return rig.events("action.started")[-1].originator_id


def hook(rig, vendor, event, **fields):
    payload = {"hook_event_name": event, "session_id": "s", "tool_name": "mcp__notes__write", "tool_use_id": "t1"}
    cli("hook", vendor, "--observe", "--db", rig.db, input=json.dumps(payload | fields), check=True)


@pytest.mark.parametrize(("vendor", "name"), [("claude-code", "claudecode/toolUseId"), ("codex", "callId")])
def test_the_hooks_record_points_to_the_proxys(rig, vendor, name):
    hook(rig, vendor, "PreToolUse", tool_input=GIVEN)
    action_id = served(rig, {name: "t1"})

    hook(rig, vendor, "PostToolUse", tool_input=dict(reversed(GIVEN.items())), tool_response={"content": []})

    assert rig.rows("provenance", "same_as") == [("observed", action_id), ("enforced", None)]
    assert list(projections.metrics(rig.db).by_tool) == ["write"]


def test_an_id_alone_links_nothing(rig):
    served(rig, {"callId": "t1"})

    hook(rig, "codex", "PostToolUse", tool_input={"path": "b.txt"}, tool_response={"content": []})

    assert rig.rows("same_as") == [(None,), (None,)]


def test_an_imported_record_points_to_the_proxys(rig):
    action_id = served(rig, {"claudecode/toolUseId": "t1"})
    log = save(rig.folder / "s.jsonl", [use("t1", "mcp__notes__write", GIVEN), result("t1", "done")])

    with Ledger(rig.db, seal=False) as ledger:
        assert [import_logs(ledger, log).links for _ in range(2)] == [1, 0]

    assert rig.rows("provenance", "same_as") == [("enforced", None), ("imported", action_id)]
