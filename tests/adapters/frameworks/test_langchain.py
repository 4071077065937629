import asyncio
from typing import Annotated

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, field_validator

from ledger import ConfigurationError
from ledger.adapters import using
from ledger.adapters.langchain import LedgerMiddleware
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import ByName, LangChainAsync, LangChainSync, OwnGraph, OwnGraphAsync, rows

READ, PUBLISH = ("r", "read_note", {"path": "a.txt"}), ("p", "publish_note", {"path": "c.txt"})
ARCHIVE = ("a", "archive_note", {"path": "d.txt"})
agents = pytest.mark.parametrize("driver", [LangChainSync, LangChainAsync])
graphs = pytest.mark.parametrize("driver", [OwnGraph, OwnGraphAsync])


def answer(agent, paused, said):
    thread, _ = agent.load(paused.saved)
    return asyncio.run(agent.invoke(Command(resume=said), thread))


def question(paused):
    return paused.raw["__interrupt__"][0].value


@graphs
def test_a_replayed_batch_runs_its_first_body_once(driver, open_ledger):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask")), []
    agent = driver(ledger, scenario.functions(ran), [[READ, PUBLISH], [READ]])

    paused = agent.start()
    assert ran == ["read_note"]
    answer(agent, paused, True)

    assert ran == ["read_note", "publish_note", "read_note"]
    assert agent.heard == ["the text of a.txt", "published c.txt", "the text of a.txt"]
    assert [row[2] for row in rows(ledger, paused.run_id)] == ["succeeded"] * 3


@graphs
def test_a_replay_keeps_commands_artifacts_and_failures(driver, open_ledger):
    ran = []

    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, dict]:
        """Draw."""
        ran.append("chart")
        return "drawn", {"points": [1, 2]}

    def note(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Note."""
        ran.append("note")
        return Command(update={"messages": [ToolMessage("noted", tool_call_id=call_id)]})

    batch = [("1", "chart", {}), ("2", "note", {}), ("3", "archive_note", {"path": "d"}), PUBLISH]
    agent = driver(open_ledger(policy=ByName(publish_note="ask")), [chart, note, *scenario.functions(ran)], [batch])

    answer(agent, agent.start(), True)

    replies = {message.tool_call_id: message for message in agent.parts}
    assert sorted(ran) == ["archive_note", "chart", "note", "publish_note"]
    assert (replies["1"].artifact, replies["2"].text, replies["3"].status) == ({"points": [1, 2]}, "noted", "error")


@graphs
def test_where_two_calls_share_a_node_an_answer_must_name_its_call(driver, open_ledger):
    ledger, ran = open_ledger(policy=ByName(publish_note="ask", delete_note="ask")), []
    agent = driver(ledger, scenario.functions(ran), [[PUBLISH, ("d", "delete_note", {"path": "b"})]])

    paused = answer(agent, agent.start(), True)
    assert ran == []
    for _ in range(2):
        kind = "approve" if question(paused)["name"] == "publish_note" else "reject"
        paused = answer(agent, paused, {"type": kind, "action_id": question(paused)["action_id"]})

    assert (paused.saved, ran) == (None, ["publish_note"])


def test_a_graph_of_ones_own_gives_the_reference_receipt_in_a_lent_run(open_ledger, tmp_path):
    import projections
    from ledger import Rules

    ledger = open_ledger(policy=Rules.load(scenario.policy_file(tmp_path)))
    script = [[("0", name, given)] for name, given in scenario.CALLS]
    agent = OwnGraph(ledger, scenario.functions([]), script, tools=scenario.DECLARED)

    with ledger.run(agent=scenario.AGENT) as run, using(run):
        agent.resume(agent.start().saved, True, scenario.APPROVER)

    assert scenario.essence(projections.receipt(ledger, run.id)) == scenario.reference(tmp_path)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        (True, "succeeded"),
        ("approve", "succeeded"),
        ({"decisions": [{"type": "approve"}], "by": "reviewer"}, "succeeded"),
        ({"decisions": [{"type": "reject", "message": "no"}]}, "denied"),
        ("no", "pending"),
        (1, "pending"),
        ({"type": "edit"}, "pending"),
        ({"type": "approve", "by": 7}, "pending"),
        ({"type": "approve", "action_id": "another"}, "pending"),
    ],
)
@pytest.mark.embedded("a server takes no answer from an agent")
def test_only_a_clear_answer_counts(open_ledger, said, status):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = LangChainSync(ledger, scenario.functions([]), [[PUBLISH]])

    after = answer(agent, agent.start(), said)

    assert rows(ledger, after.run_id)[0][2] == status
    if status == "pending":
        assert question(after)["problem"]
        assert answer(agent, after, True).saved is None


@agents
@pytest.mark.parametrize("verdict", ["allow", "ask"])
def test_a_tools_own_interrupt_gets_its_own_answer(driver, open_ledger, verdict):
    def pick() -> str:
        """Ask the user."""
        return interrupt("Which colour?")

    ledger = open_ledger(policy=ByName(pick=verdict))
    agent = driver(ledger, [pick], [[("1", "pick", {})]])
    paused = agent.start() if verdict == "allow" else answer(agent, agent.start(), True)
    assert question(paused) == "Which colour?"

    ended = answer(agent, paused, "green")

    assert agent.heard == ["green"]
    assert [row[2:] for row in rows(ledger, ended.run_id)] == [("failed", "paused"), ("succeeded", None)]


def test_injected_arguments_stay_out_of_the_input_and_validators_apply(open_ledger):
    class Arguments(BaseModel):
        path: str
        state: Annotated[dict, InjectedState]

        @field_validator("path")
        @classmethod
        def rooted(cls, path):
            return f"/srv/{path}"

    @tool(args_schema=Arguments)
    def stat(path: str, state: dict) -> str:
        """Stat."""
        return f"{path} {len(state['messages'])}"

    def who(runtime: ToolRuntime, loud: bool = False) -> str:
        """Who."""
        return runtime.tool_call_id

    policy = ByName()
    turns = [[("1", "stat", {"path": "a", "state": "forged"})], [("2", "who", {})]]
    agent = LangChainSync(open_ledger(policy=policy), [stat, who], turns)

    agent.start()

    assert [request.input for request in policy.seen] == [{"path": "/srv/a"}, {"loud": False}]
    assert agent.heard == ["/srv/a 2", "2"]


@agents
def test_a_tool_that_the_agent_lacks_is_an_error_message_and_a_row(driver, open_ledger):
    read, _, publish, _ = scenario.functions([])
    ledger = open_ledger(publish)
    agent = driver(ledger, [read], [[PUBLISH]])

    assert rows(ledger, agent.start().run_id) == [("publish_note", None, "failed", "tool_not_registered")]
    assert agent.parts[0].status == "error"


@agents
def test_raise_errors_lets_a_tools_exception_out(driver, open_ledger):
    agent = driver(open_ledger(), scenario.functions([]), [[("1", "archive_note", {"path": "d"})]], raise_errors=True)

    with pytest.raises(OSError, match="the archive is full"):
        agent.start()


@pytest.mark.embedded("the run is another agent's")
def test_each_prompt_of_a_thread_is_a_run_under_the_agents_own_name(open_ledger):
    from langchain.agents import create_agent

    class Named(LangChainSync):
        def graph(self, model, functions):
            return create_agent(model, functions, middleware=[self.middleware], checkpointer=self.saver, name="own")

    ledger = open_ledger()
    agent = Named(ledger, scenario.functions([]), [[READ], [], [READ]], agent=None)

    runs = [asyncio.run(agent.invoke({"messages": [("user", text)]}, "t")).run_id for text in ("one", "two")]

    started = [ledger._store.run(run).started for run in runs]
    assert [(event.agent, event.said("task")) for event in started] == [("own", "one"), ("own", "two")]
    assert [len(rows(ledger, run)) for run in runs] == [1, 1]


def test_going_on_from_an_old_checkpoint_repeats_no_call_and_takes_new_ones(open_ledger):
    ledger, ran = open_ledger(), []
    agent = LangChainSync(ledger, scenario.functions(ran), [[READ], [PUBLISH]])
    thread = {"configurable": {"thread_id": "t"}}
    first = agent.agent.invoke({"messages": [("user", "Go")]}, thread)["ledger_run_id"]
    *_, before_reading = (state for state in agent.agent.get_state_history(thread) if state.next == ("tools",))

    second = agent.agent.invoke(None, before_reading.config)["ledger_run_id"]

    assert ran == ["read_note", "publish_note", "publish_note"]
    assert ([row[0] for row in rows(ledger, first)], rows(ledger, second)[0][2]) == (ran[:2], "succeeded")


@agents
def test_retry_middleware_before_ours_cannot_repeat_a_write(driver, open_ledger):
    ran, retry = [], ToolRetryMiddleware(initial_delay=0, jitter=False)
    agent = driver(open_ledger(), scenario.functions(ran), [[ARCHIVE]], raise_errors=True, before=[retry])

    agent.start()

    assert ran == ["archive_note"]


@agents
def test_middleware_between_ours_and_the_tool_is_refused(driver, open_ledger):
    ran, retry = [], ToolRetryMiddleware(initial_delay=0, jitter=False)
    agent = driver(open_ledger(), scenario.functions(ran), [[ARCHIVE]], after=[retry])

    with pytest.raises(ConfigurationError, match="list LedgerMiddleware last"):
        agent.start()

    assert ran == []


@pytest.mark.parametrize("thread", [{}, {"thread_id": "t"}])
def test_a_nodes_retry_policy_cannot_repeat_a_write(open_ledger, thread):
    ran = []
    middleware = LedgerMiddleware(open_ledger(), agent="clerk", raise_errors=True)
    node = ToolNode(scenario.functions(ran), wrap_tool_call=middleware.wrap_tool_call)
    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)
    graph = StateGraph(MessagesState).add_node("tools", node, retry_policy=retry).add_edge(START, "tools")
    asked = AIMessage("", tool_calls=[{"id": id, "name": name, "args": args} for id, name, args in (PUBLISH, ARCHIVE)])

    state = graph.compile(checkpointer=InMemorySaver() if thread else None).invoke(
        {"messages": [asked]}, {"configurable": thread}
    )

    assert sorted(ran) == ["archive_note", "publish_note"]
    assert [message.status for message in state["messages"][1:]] == ["success", "error"]


class OwnSaver(InMemorySaver):
    """Stands for one that outlives the process."""


@pytest.mark.parametrize(
    ("saver", "durability", "warnings"), [(OwnSaver, None, 1), (OwnSaver, "sync", 0), (InMemorySaver, None, 0)]
)
def test_a_turn_that_a_crash_could_lose_is_warned_of_once(open_ledger, caplog, saver, durability, warnings):
    agent = LangChainSync(open_ledger(), scenario.functions([]), [[READ], [PUBLISH]]).agent
    agent.checkpointer = saver()

    agent.invoke({"messages": [("user", "Go")]}, {"configurable": {"thread_id": "1"}}, durability=durability)

    assert caplog.text.count('durability="sync"') == warnings
