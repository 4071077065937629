"""What settings files and stored ledgers rely on from one release to the next. Add to it, and change none of it."""

import json
import shlex
import subprocess
import sys
import sysconfig

import pytest

from ledger import Ledger
from ledger._cli.app import run
from ledger._domain.ids import derived_id

SCRIPT = shlex.quote(f"{sysconfig.get_path('scripts')}/execution-ledger")
MODULE = f"{shlex.quote(sys.executable)} -P -m ledger"
SHARED = ["PreToolUse", "PostToolUse", "UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"]
EVENTS = {
    "claude-code": [*SHARED, "PostToolUseFailure", "PermissionDenied", "StopFailure"],
    "codex": [*SHARED, "Interrupt"],
}
ADDED = {"claude-code": ["Interrupt", "PreSkillShellCommand", "PostToolBatch"], "codex": []}


@pytest.mark.parametrize("vendor", EVENTS)
def test_install_writes_these_lines(agent, policy, vendor):
    settings = agent.folder / "settings.json"
    flags = ["--db", agent.db, "--policy", str(policy), "--agent", "night shift"]
    line = f"{SCRIPT} hook {vendor} {shlex.join(flags)}"

    assert run(["hook", "install", vendor, "--settings", str(settings), *flags]) == 0

    hooks = json.loads(settings.read_text())["hooks"]
    handler = {"type": "command", "command": f"{line} || exit 2", "timeout": 60}
    handler |= {"onFailure": "block"} if vendor == "claude-code" else {}
    assert list(hooks) == EVENTS[vendor] + ADDED[vendor]
    assert hooks.pop("PreToolUse") == [{"matcher": "*", "hooks": [handler]}]
    if vendor == "claude-code":
        assert hooks.pop("PreSkillShellCommand") == [{"matcher": "*", "hooks": [handler]}]
    assert {group["hooks"][0]["command"] for (group,) in hooks.values()} == {line}


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("{script} hook claude-code --db {db} --policy {policy} || exit 2", ("claude-code", "allowed")),
        ("{module} hook codex --db {db} --policy {policy} --agent 'a b' || exit 2", ("a b", "allowed")),
        ("{script} hook codex --db {db} --observe", ("codex", None)),
        ("{module} hook claude-code --db {db} --policy {policy} --agent a --observe", ("a", None)),
    ],
    ids=range(4),
)
def test_a_line_that_was_once_installed_runs_and_can_be_uninstalled(agent, policy, line, row):
    line = line.format(script=SCRIPT, module=MODULE, db=shlex.quote(agent.db), policy=shlex.quote(str(policy)))
    settings = agent.folder / "settings.json"
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": line}]}]}}))

    given = agent.payload("PreToolUse", **agent.call())
    done = subprocess.run(line, shell=True, input=given, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert [(receipt.agent.name, receipt.tools[0].decision) for receipt in agent.receipts()] == [row]
    assert run(["hook", "uninstall", "--settings", str(settings)]) == 0
    assert json.loads(settings.read_text()) == {}


def test_a_session_is_found_under_the_same_keys_after_an_upgrade(agent):
    agent.vendor, call = "codex", agent.call(agent_id="a-1")

    agent.send("PreToolUse", **call)
    agent.send("PostToolUse", **call, tool_response="clean")

    with Ledger(agent.db, seal=False) as ledger:
        *keys, unexplained = ledger._store.read(topics=["source.claimed"])
    assert [claim.originator_id for claim in keys] == [
        "2b7d10c9-5889-87f2-8275-3edf0496bf08",
        "feb74583-1aa5-89cd-80c2-0e8ffc6881e4",
        "894b952d-e744-87e8-8276-88212db14601",
    ]
    assert unexplained.originator_id == derived_id("hook-unexplained", unexplained.subject_id)
