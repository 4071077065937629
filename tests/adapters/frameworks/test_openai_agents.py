import asyncio
import sys
import textwrap

import pytest
from agents import AgentHooks, FunctionTool, Runner, UserError, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio

from ledger import Grants
from ledger.adapters.openai_agents import govern, run_id
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import ByName, OpenAIAgents, calls, events, rows
from tests.support import ROOT

READ, PUBLISH = ("r", "read_note", {"path": "a.txt"}), ("p", "publish_note", {"path": "c.txt"})


def test_a_streamed_run_is_recorded(open_ledger):
    ledger = open_ledger(policy=ByName(publish_note="deny"))
    agent = OpenAIAgents(ledger, scenario.functions([]), [[READ], [PUBLISH]]).agent

    async def stream():
        result = Runner.run_streamed(agent, "Go")
        async for _ in result.stream_events():
            pass
        return run_id(result)

    run = asyncio.run(stream())

    assert [row[2] for row in rows(ledger, run)] == ["succeeded", "denied"]
    assert ledger._store.run(run).finished.status == "completed"


@pytest.mark.embedded("the run is another agent's")
def test_a_clone_stays_governed_and_its_own_hooks_are_called(open_ledger):
    class Hooks(AgentHooks):
        async def on_end(self, context, agent, output):
            seen.append(output)

    ledger, seen = open_ledger(policy=Grants({"twin": ["read_note"]})), []
    driver = OpenAIAgents(ledger, [], [[READ], [PUBLISH]])
    tools = [function_tool(function) for function in scenario.functions([])]
    driver.agent = driver.agent.clone(name="twin", tools=tools, hooks=Hooks())

    assert [row[2] for row in rows(ledger, driver.start().run_id)] == ["succeeded", "denied"]
    assert seen == ["Done."]


def test_governing_twice_records_once_and_leaves_a_shared_tool_alone(open_ledger):
    ledger, shared = open_ledger(), function_tool(scenario.functions([])[0])
    driver = OpenAIAgents(ledger, [shared], [[READ]])
    govern(driver.agent, ledger)

    assert len(rows(ledger, driver.start().run_id)) == 1
    assert shared.needs_approval is False


@pytest.mark.parametrize("wrap", [handoff, lambda agent: agent])
@pytest.mark.embedded("a token stands for one agent")
def test_after_a_handoff_the_policy_sees_the_new_agent(open_ledger, wrap):
    policy, ran = ByName(publish_note="ask"), []
    ledger = open_ledger(policy=policy)
    editor = OpenAIAgents(None, scenario.functions(ran), [[], [PUBLISH]], name="editor")
    triage = OpenAIAgents(None, [], [[("h", "transfer_to_editor", {})]], name="triage")
    triage.agent.handoffs = [wrap(editor.agent)]
    govern(triage.agent, ledger)

    ended = triage.resume(triage.start().saved, True, "reviewer")

    assert (ran, {request.agent for request in policy.seen}) == (["publish_note"], {"editor"})
    assert rows(ledger, ended.run_id) == [("publish_note", "escalated", "succeeded", None)]
    finished = [event.said("message") for event in ledger._store.read(topics=["run.finished"], content=True)]
    assert finished == ["handed off to editor", None]


def test_an_agent_used_as_a_tool_is_a_child_that_can_pause(open_ledger):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask")), []
    editor = OpenAIAgents(None, scenario.functions(ran), [[PUBLISH]], name="editor")
    lead = OpenAIAgents(ledger, [editor.agent.as_tool("edit", "Edit.")], [[("e", "edit", {"input": "Publish"})]])

    ended = lead.resume(lead.start().saved, True, "reviewer")

    (child,) = ledger._store.children(ended.run_id)
    assert (ran, lead.heard) == (["publish_note"], ["Done."])
    assert events(ledger, child, "tool.approved")[0].said("by") == "reviewer"
    assert [row[2:] for row in rows(ledger, ended.run_id)] == [("failed", "paused"), ("succeeded", None)]


@pytest.mark.parametrize(("verdict", "status"), [("allow", "succeeded"), ("ask", "succeeded"), ("deny", "denied")])
def test_a_tool_that_needs_approval_meets_the_policy_too(open_ledger, verdict, status):
    ledger, ran = open_ledger(policy=ByName(publish_note=verdict)), []
    driver = OpenAIAgents(ledger, [function_tool(scenario.functions(ran)[2], needs_approval=True)], [[PUBLISH]])

    paused = driver.start()
    assert ran == []
    driver.resume(paused.saved, True)

    assert [row[2] for row in rows(ledger, paused.run_id)] == [status]


def test_always_approve_is_recorded_for_each_call(open_ledger):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    driver = OpenAIAgents(ledger, scenario.functions([]), [[PUBLISH], [("q", *PUBLISH[1:])]])
    state = driver.start().raw.to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)

    result = asyncio.run(Runner.run(driver.agent, state))

    assert len(events(ledger, run_id(result), "tool.approved")) == 2


@pytest.mark.parametrize("arguments", ["{not json", "null", "[1]", ""])
def test_arguments_that_are_no_object_are_refused_without_a_pause(open_ledger, arguments):
    ledger = open_ledger(policy=ByName(read_note="ask"))

    ended = OpenAIAgents(ledger, scenario.functions([]), [[("1", "read_note", arguments)]]).start()

    assert (ended.saved, rows(ledger, ended.run_id)) == (None, [("read_note", None, "failed", "input_invalid")])


@pytest.mark.parametrize("verdict", ["allow", "ask"])
def test_blank_arguments_pause_only_if_the_policy_asks(open_ledger, verdict):
    def ping() -> str:
        return "pong"

    driver = OpenAIAgents(open_ledger(policy=ByName(ping=verdict)), [ping], [[("1", "ping", "")]])

    ended = driver.start()

    assert bool(ended.saved) == (verdict == "ask")
    if ended.saved:
        driver.resume(ended.saved, True, "reviewer")
    assert driver.heard == ["pong"]


@pytest.mark.parametrize("formatter", [lambda context, error: "sorry", None])
def test_the_tools_own_error_function_decides_what_follows_a_failure(open_ledger, formatter):
    ledger = open_ledger()
    archive = function_tool(scenario.functions([])[3], failure_error_function=formatter)
    driver = OpenAIAgents(ledger, [archive], [[("1", "archive_note", {"path": "d"})]])

    if formatter:
        driver.start()
        assert driver.heard == ["sorry"]
    else:
        with pytest.raises(UserError, match="the archive is full"):
            driver.start()

    (failed,) = ledger._store.read(topics=["tool.failed"], content=True)
    assert (failed.effect, failed.said("message")) == ("unknown", "OSError: the archive is full")


def test_a_tool_built_by_hand_gets_the_models_text(open_ledger):
    async def echo(context, arguments):
        return arguments

    ledger, schema = open_ledger(), {"type": "object", "properties": {"n": {"type": "integer"}}}
    driver = OpenAIAgents(ledger, [FunctionTool("echo", "Echo.", schema, echo)], [[("1", "echo", {"n": 1})]])

    assert calls(ledger, driver.start().run_id)[0].arguments == {"n": 1}
    assert driver.heard == ['{"n":1}']


def test_the_tools_of_an_mcp_server_are_governed(open_ledger):
    server = """
        from mcp.server.mcpserver import MCPServer
        from tests.adapters import scenario
        server = MCPServer("notes")
        for function in scenario.functions([]):
            server.tool()(function)
        server.run()
    """
    ledger = open_ledger(policy=ByName(delete_note="deny", publish_note="ask"))
    driver = OpenAIAgents(ledger, [], [[(name, name, given)] for name, given in scenario.CALLS])

    async def main():
        command = {"command": sys.executable, "args": ["-c", textwrap.dedent(server)], "cwd": str(ROOT)}
        async with MCPServerStdio(command, client_session_timeout_seconds=120) as notes:
            driver.agent.mcp_servers = [notes]
            return await driver.aresume((await driver.astart("Go")).saved, True, "reviewer")

    statuses = [row[2] for row in rows(ledger, asyncio.run(main()).run_id)]

    assert statuses == ["succeeded", "denied", "succeeded", "failed"]


def test_a_tool_that_cannot_be_governed_is_named(open_ledger):
    agent = OpenAIAgents(None, [], []).agent
    agent.tools = [WebSearchTool()]

    with pytest.warns(UserWarning, match="neither governs nor records WebSearchTool"):
        govern(agent, open_ledger())
