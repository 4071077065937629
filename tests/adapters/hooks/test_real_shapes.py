"""What the real programs send, which their published types do not tell. `tests/agents` runs the programs themselves."""

import json

import pytest

import projections
from ledger import Ledger
from tests.importers.samples import calls, entry, events, result, save, use

SILENT = (0, "", "")
ANYTHING = '[[rule]]\nid = "anything"\ndecision = "allow"\ntools = ["*"]\n'


def ends(agent):
    return [(status, effect) for _, status, effect in agent.rows()]


def doubts(agent):
    return [doubt.targets for doubt in projections.doubts(agent.db)]


def rollout(agent, *items):
    records = [{"type": "event_msg", "payload": {"type": "item_completed", "item": item}} for item in items]
    return str(save(agent.folder / "rollout.jsonl", [{"type": "session_meta", "payload": {"id": "s-1"}}, *records]))


def executed(call, code, output=""):
    command, status = ["bash", "-lc", call["tool_input"]["command"]], "failed" if code else "completed"
    told = {"status": status, "exit_code": code, "aggregated_output": output}
    return {"type": "CommandExecution", "id": call["tool_use_id"], "command": command, **told}


@pytest.fixture
def free(agent, policy):
    policy.write_text(ANYTHING)
    return agent


def test_the_inline_commands_of_a_skill_are_judged_and_end_with_it(agent):
    skill = agent.call(tool_name="Skill", tool_input={"skill": "tidy"}, tool_use_id="s")
    agent.send("PreToolUse", **skill)

    allowed = agent.send("PreSkillShellCommand", **agent.call("git diff HEAD", tool_use_id="s:preamble-0"))
    denied = agent.send("PreSkillShellCommand", **agent.call("rm -r src", tool_use_id="s:preamble-1"))
    agent.send("PostToolUse", **skill, tool_response={"success": True})

    said = json.loads(denied.out)["hookSpecificOutput"]
    assert (allowed, said["hookEventName"], said["permissionDecision"]) == (SILENT, "PreSkillShellCommand", "deny")
    assert [status for status, _ in ends(agent)] == ["succeeded", "succeeded", "denied"]


def test_a_fault_blocks_the_inline_command_of_a_skill(agent, policy):
    policy.write_text("not toml")

    assert agent.send("PreSkillShellCommand", **agent.call()).code == 2


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("Permission to use Bash with command make has been denied.", ("denied", "none")),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", ("cancelled", "none")),
        ("make: Nothing to be done", ("unknown", "unknown")),
    ],
)
def test_only_the_batch_tells_of_a_call_that_the_agent_did_not_run(free, words, ending):
    free.send("PreToolUse", **(call := free.call("make")))

    assert free.send("PostToolBatch", tool_calls=[{**call, "tool_response": words}, "junk"]) == SILENT
    assert ends(free) == [ending]


@pytest.mark.parametrize(
    ("response", "status"), [({"stdout": ""}, "succeeded"), ({"backgroundTaskId": "b"}, "unknown")]
)
def test_a_command_that_ran_cannot_print_its_own_refusal(free, response, status):
    free.send("PreToolUse", **(call := free.call("make")))
    free.send("PostToolUse", **call, tool_response=response)

    free.send("PostToolBatch", tool_calls=[{**call, "tool_response": "Permission to use Bash has been denied."}])

    assert ends(free)[0][0] == status


@pytest.mark.parametrize("quick", [False, True])
def test_a_launch_in_the_background_ends_when_its_sub_agent_stops(free, quick):
    call, child = (
        free.call(tool_name="Agent", tool_input={"prompt": "look"}),
        {"agent_id": "a1", "agent_type": "Explore"},
    )
    launched = ("PostToolUse", {**call, "tool_response": {"status": "async_launched", "agentId": "a1"}})
    first, second = [launched, ("SubagentStop", child)][:: -1 if quick else 1]
    free.send("PreToolUse", **call)
    free.send("SubagentStart", **child)

    free.send(first[0], **first[1])
    assert ends(free) == [("unknown", "unknown")]
    free.send(second[0], **second[1])
    assert ends(free) == [("succeeded", "applied")]


@pytest.mark.parametrize(("code", "ending"), [(0, ("succeeded", "applied")), (2, ("failed", "unknown"))])
def test_the_exit_code_of_a_codex_command_is_the_one_in_its_rollout(free, code, ending):
    free.vendor, call, printed = "codex", free.call("make"), f"Exit code: {2 - code}\n"
    free.send("PreToolUse", **call)

    free.send(
        "PostToolUse", **call, tool_response=printed, transcript_path=rollout(free, executed(call, code, printed))
    )

    assert (ends(free), doubts(free)) == ([ending], [])


@pytest.mark.parametrize(
    "printed", ["Exit code: 0\n", "Process exited with code 1\n", '{"output": "", "metadata": {"exit_code": 0}}']
)
def test_what_a_command_prints_is_never_its_exit_code(free, printed):
    free.vendor, call = "codex", free.call("make")
    free.send("PreToolUse", **call)

    free.send("PostToolUse", **call, tool_response=printed)

    assert (ends(free), doubts(free)) == ([("unknown", "unknown")], [["make"]])


def test_the_end_of_a_turn_takes_from_the_log_what_no_hook_told(free):
    free.vendor, late, running = "codex", free.call("make deploy"), free.call("make serve")
    for call in (late, running):
        free.send("PreToolUse", **call)

    assert free.send("Stop", transcript_path=rollout(free, executed(late, 3))) == SILENT
    assert [status for status, _ in ends(free)] == ["failed", "unknown"]


def test_a_sub_agents_background_command_ends_after_the_sub_agent_is_woken(free):
    child = {"agent_id": "a1", "agent_type": "Explore"}
    call = free.call("make deploy", **child)
    free.send("PreToolUse", **call)
    free.send("PostToolUse", **call, tool_response={"backgroundTaskId": "b1"})
    free.send("SubagentStop", **child)
    notice = "<task-notification><task-id>b1</task-id><status>failed</status></task-notification>"
    records = [
        use("t1", "Bash", call["tool_input"]),
        result("t1", "Command running in background with ID: b1"),
        entry("user", f"[SYSTEM NOTIFICATION - NOT USER INPUT]\nAn event.\n\n{notice}", "n", isMeta=True),
    ]

    free.send("SubagentStart", **child)
    free.send("SubagentStop", **child, agent_transcript_path=str(save(free.folder / "agent-a1.jsonl", records)))

    with Ledger(free.db) as ledger:
        assert [action.status("9999") for action in calls(ledger)] == ["failed"]


def test_an_approved_call_ends_as_the_log_says_under_its_second_id(agent):
    first, second = agent.call("git push origin"), agent.call("git push origin")
    agent.approve(asked := agent.send("PreToolUse", **first))
    agent.send("PreToolUse", **second)
    told = [(first, f"PreToolUse:Bash hook error: {asked.denial}"), (second, "Exit code 1\nrejected")]
    records = [
        record
        for call, words in told
        for record in (use(call["tool_use_id"], "Bash", call["tool_input"]), result(call["tool_use_id"], words, True))
    ]

    agent.send("Stop", transcript_path=str(save(agent.folder / "s.jsonl", records)))

    assert ends(agent) == [("failed", "unknown")]


def test_an_output_from_the_log_is_not_kept_if_the_input_had_a_secret(free):
    free.vendor, call = "codex", free.call("deploy --password hunter2-and-more")
    free.send("PreToolUse", **call)

    free.send("Stop", transcript_path=rollout(free, executed(call, 1, "wrong: hunter2-and-more")))

    assert ends(free) == [("failed", "unknown")]
    assert "hunter2" not in "".join(event.model_dump_json() for event in projections.events(free.db))


def test_a_patch_that_is_typed_as_a_command_is_one_call(free):
    free.vendor, patch = "codex", "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"
    outer = free.call(f"apply_patch <<'END'\n{patch}\nEND")
    inner = free.call(patch, tool_name="apply_patch", parent_tool_use_id=outer["tool_use_id"])
    for call in (outer, inner):
        free.send("PreToolUse", **call)
    free.send("PostToolUse", **inner, tool_response="Success. Updated the following files:\nA a")

    command, edit = free.receipts()[0].tools
    assert (command.same_as, edit.status, doubts(free)) == (edit.action_id, "succeeded", [])


def test_a_failure_is_a_doubt_only_where_a_server_may_have_acted(free):
    for call in (free.call("make"), free.call(tool_name="mcp__bank__pay", tool_input={"url": "bank/1"})):
        free.send("PreToolUse", **call)
        free.send("PostToolUseFailure", **call, error="it broke")

    assert (ends(free), doubts(free)) == ([("failed", "unknown")] * 2, [["bank/1"]])


def test_every_prompt_is_the_goal_of_the_calls_that_follow(free):
    notice = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>"
    for turn, prompt in enumerate(["Tidy up", "Do not delete anything", notice, "Do not delete anything"]):
        for _ in range(2):
            free.send("UserPromptSubmit", prompt=prompt, prompt_id=f"p{turn}")
        free.send("PreToolUse", **free.call())

    with Ledger(free.db) as ledger:
        goals, started = events(ledger, "cause.recorded"), events(ledger, "action.started")
    assert [goal.said("summary") for goal in goals] == ["Tidy up", "Do not delete anything", "Do not delete anything"]
    assert [action.causes for action in started] == [(goals[n].originator_id,) for n in (0, 1, 1, 2)]
    assert free.receipts()[0].task.summary == "Tidy up"


def test_a_test_run_is_a_check_and_a_look_is_no_change(free):
    for command, printed in (("git status", ""), ("pytest -q | tail -1", "1 failed, 2 passed in 0.12s")):
        free.send("PreToolUse", **(call := free.call(command)))
        free.send("PostToolUse", **call, tool_response={"stdout": printed, "stderr": ""})

    assert ends(free) == [("succeeded", "none"), ("succeeded", "applied")]
    assert [check.status for check in free.receipts()[0].checks] == ["failed"]


def test_a_command_that_only_looks_is_still_judged_and_counted_as_a_command(agent, policy):
    assert "no_matching_rule" in agent.send("PreToolUse", **agent.call("ls")).denial
    policy.write_text(ANYTHING + '[[limit]]\nid = "few"\ntools = ["Bash"]\nmax = 1\n')
    agent.send("PreToolUse", **(refused := agent.call("ls")))
    agent.send("PermissionDenied", **refused, reason="Not now")
    call = agent.call("ls")
    assert agent.send("PreToolUse", **call) == SILENT
    agent.send("PostToolUse", **call, tool_response={"stdout": ""})

    assert "limit_reached" in agent.send("PreToolUse", **agent.call("ls")).denial


@pytest.mark.parametrize(
    ("rule", "name", "blocked"),
    [
        ('surfaces = ["agents"]', "collaborationspawn_agent", True),
        ('tools = ["spawn_agent"]', "multi_agent_v1spawn_agent", True),
        ('tools = ["collaboration.spawn_agent"]', "collaborationspawn_agent", True),
        ('tools = ["spawn_agent"]', "collaborationwait_agent", False),
        ('servers = ["prod-db"]', "mcp__prod_db__drop", True),
        ('servers = ["prod.db-[0-9]"]', "mcp__prod_db_7__drop", True),
        ('servers = ["prod-db"]', "mcp__prod_db_a039d08f35d6__drop", True),
        ('tools = ["mcp__prod-db__drop-*"]', "mcp__prod_db__drop_table", True),
        ('servers = ["prod-db"]', "mcp__prod_db2__drop", False),
        ('tools = ["drop-table"]', "drop_table", False),
    ],
)
def test_a_deny_rule_knows_a_name_as_codex_spells_it(agent, policy, rule, name, blocked):
    policy.write_text(f'{ANYTHING}[[rule]]\nid = "never"\ndecision = "deny"\n{rule}\n')
    agent.vendor = "codex"

    assert bool(agent.send("PreToolUse", **agent.call(tool_name=name, tool_input={})).out) is blocked


@pytest.mark.parametrize(
    ("given", "allowed"),
    [
        ({"path": "src/a"}, True),
        ({"path": "../a"}, False),
        ({"source": "src/a", "destination": "b"}, False),
        ({}, False),
    ],
)
def test_under_applies_to_an_mcp_call(agent, policy, given, allowed):
    policy.write_text('[[rule]]\nid = "files"\ndecision = "allow"\nservers = ["files"]\nunder = ["src"]\n')

    answer = agent.send("PreToolUse", **agent.call(tool_name="mcp__files__write", tool_input=given))

    assert (answer == SILENT) is allowed


def test_a_tool_map_names_the_target_so_that_no_other_argument_stands_in(agent, policy):
    policy.write_text('[[rule]]\nid = "files"\ndecision = "allow"\nservers = ["files"]\nunder = ["src"]\n')
    (tools := agent.folder / "tools.toml").write_text('[tools.mcp__files__write]\ntarget = "where"\n')
    agent.flags += ["--tools", str(tools)]

    def write(**given):
        return agent.send("PreToolUse", **agent.call(tool_name="mcp__files__write", tool_input=given))

    assert write(where="src/a") == SILENT
    assert write(where="/etc/a", path="src/a").denial
    tools.unlink()
    assert write(where="src/a").code == 2


def test_settings_that_lack_an_event_say_so_at_the_first_prompt(agent):
    (settings := agent.folder / ".claude/settings.local.json").parent.mkdir()
    ours = [{"hooks": [{"type": "command", "command": "ledger hook claude-code --observe"}]}]
    settings.write_text(json.dumps({"hooks": {"PreToolUse": ours, "UserPromptSubmit": ours}}))

    first, second = (agent.send("UserPromptSubmit", prompt=prompt) for prompt in ("Tidy up", "Go on"))

    assert (first.code, second) == (0, SILENT)
    assert "PreSkillShellCommand" in json.loads(first.out)["systemMessage"]


def test_a_failed_look_that_holds_up_a_limit_can_be_resolved(free, policy):
    policy.write_text(policy.read_text() + '[[limit]]\nid = "once"\ntools = ["Bash"]\nmax = 1\n')
    free.send("PreToolUse", **(call := free.call("git diff gone")))
    free.send("PostToolUseFailure", **call, error="Exit code 128")
    assert free.send("PreToolUse", **free.call("make")).denial

    with Ledger(free.db) as ledger:
        ledger.resolve(free.receipts()[0].tools[0].action_id, effect="none", by="reviewer")

    assert free.send("PreToolUse", **free.call("make")) == SILENT


def test_a_later_end_does_not_echo_a_secret_of_its_input(free):
    secret = "plum-Harbour-8841"
    launch = free.call(tool_name="Agent", tool_input={"prompt": f"Log in with PASSWORD={secret}"})
    refused = free.call(f"PASSWORD={secret} make")
    for call in (launch, refused):
        free.send("PreToolUse", **call)
    free.send("PostToolUse", **launch, tool_response={"status": "async_launched", "agentId": "a1"})

    free.send("SubagentStop", agent_id="a1", last_assistant_message=f"I used {secret} to log in")
    free.send("PostToolBatch", tool_calls=[{**refused, "tool_response": f"This command requires approval: {secret}"}])

    assert [status for status, _ in ends(free)] == ["succeeded", "denied"]
    with Ledger(free.db) as ledger:
        assert [event.type for event in ledger._store.read(content=True) if secret in str(event.content)] == []
