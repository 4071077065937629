"""Ids and keys that the adapters derive, and what they leave in a framework's saved state, are stored format.

A release that derived them otherwise would not know the calls of an agent that was paused, and would run them again.
Never change a value here.
"""

import asyncio
import dataclasses
import json
import pickle
import re
from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from temporalio.testing import ActivityEnvironment

from ledger.adapters.langchain import LedgerMiddleware
from ledger.adapters.temporal import FINISH_RUN, activities
from tests.adapters.frameworks.drivers import ByName, OpenAIAgents, PydanticAI, calls

pytestmark = pytest.mark.embedded("behind a server, each agent derives ids from a secret of its own")

FIXED = "01a2ac16-0452-71b6-a6f7-8fa6b75153a8"
INPUT = {"order": "Å7", "amount": 1.5}
KEYS_IN_A_FIXED_TURN = (
    "b3dc9564-8f60-8e77-8990-51e399d3e9af",
    "41571550-c35b-8445-8bb4-4da0ca0d59f5",
    "3a51f142-7075-8df9-8481-4f0b5df1ef8e",
)


def refund(order: str, amount: float) -> str:
    """Refund."""
    return "refunded"


@pytest.fixture
def open_ledger(open_ledger):
    def with_a_known_secret(*tools, **options):
        ledger = open_ledger(*tools, **options)
        ledger._store._secret = bytes(32)
        return ledger

    return with_a_known_secret


def started(ledger):
    return list(ledger._store.read(topics=["action.started"], content=True))


def keys(event):
    return event.source_key, event.said("idempotency_key"), event.key_id


def test_pydantic_ai_keeps_the_run_and_the_turn_in_a_responses_metadata(open_ledger):
    ledger = open_ledger(policy=ByName(refund="ask"))
    agent = PydanticAI(ledger, [refund], [[("1", "refund", INPUT)]])
    paused = agent.start()
    history, requests = pickle.loads(paused.saved)
    stamp = json.loads(history)[1]["metadata"]["ledger"]

    agent.resume(pickle.dumps((history.replace(stamp["turn"].encode(), FIXED.encode()), requests)), True)

    assert stamp == {"run_id": paused.run_id, "turn": stamp["turn"]}
    assert requests.metadata == {
        "1": {"ledger": {"run_id": paused.run_id, "action_id": calls(ledger, paused.run_id)[0].id}}
    }
    assert keys(started(ledger)[-1]) == KEYS_IN_A_FIXED_TURN


def test_the_openai_sdk_keeps_marks_among_a_states_approvals(open_ledger):
    ledger = open_ledger(policy=ByName(refund="ask"))
    agent = OpenAIAgents(ledger, [refund], [[("1", "refund", INPUT)]])
    paused = agent.start()
    marks, (asked,) = dict(re.findall(r'"ledger (\w+) ([\w-]+)"', paused.saved.decode())), started(ledger)

    agent.resume(paused.saved.replace(marks["turn"].encode(), FIXED.encode()), True)

    assert marks == {
        "run": paused.run_id,
        "turn": marks["turn"],
        "cause": asked.causes[0],
        "asked": asked.originator_id,
    }
    assert keys(started(ledger)[-1]) == KEYS_IN_A_FIXED_TURN


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (
            {},
            {
                "run": "42a97162-6d03-84ba-81d7-6de0910e79a3",
                "goal": "60977dab-428c-8eac-8d78-8a937da30e8c",
                "reasoning": "083f3b95-e855-8de4-8d71-c389d9e61bed",
                "keys": (
                    "8d4bfa35-f822-8b17-8b4d-3190dcf024da",
                    "48d10c81-1451-888c-8ea8-af37323d4e99",
                    "89cfd125-0e7e-8c81-83a9-793fcbd291ca",
                ),
                "run after it": "f4dab1a5-6216-831b-84ec-d0b874ccb469",
            },
        ),
        (
            {"ledger_run_id": FIXED},
            {
                "run": FIXED,
                "goal": "7c0167d8-47bd-800c-876b-ae7e2925f43a",
                "reasoning": "9d86ca44-7421-8b9b-88c0-c8c9d0504911",
                "keys": (
                    "b50c2b20-fb05-8f1d-8ff5-8fabf0533e9c",
                    "ebed7b49-292c-8378-84be-36607bd6b588",
                    "012c39a4-cb41-86b7-8e16-2c87b6ca6ab8",
                ),
                "run after it": "06a055f0-1619-8d93-8f1f-3ab7bb405267",
            },
        ),
    ],
    ids=["own-graph", "create_agent"],
)
def test_langchain_derives_from_the_thread_and_the_messages_ids(open_ledger, state, expected):
    class State(MessagesState):
        ledger_run_id: str

    ledger = open_ledger()
    node = ToolNode([refund], wrap_tool_call=LedgerMiddleware(ledger, agent="clerk").wrap_tool_call)
    graph = StateGraph(State).add_node("tools", node).add_edge(START, "tools").compile()

    def present(turn):
        said = AIMessage("I will.", id=turn, tool_calls=[{"id": "1", "name": "refund", "args": INPUT}])
        graph.invoke({"messages": [HumanMessage("Refund", id="h"), said], **state}, {"configurable": {"thread_id": 7}})
        return started(ledger)[-1]

    first = present("a")
    ledger.attach(first.run_id).finish()
    reasoning = ledger._store.latest(first.causes[0])

    assert {
        "run": first.run_id,
        "goal": reasoning.causes[0],
        "reasoning": reasoning.originator_id,
        "keys": keys(first),
        "run after it": present("b").run_id,
    } == expected


def test_temporal_derives_from_the_execution_and_the_activity(open_ledger):
    ledger, environment = open_ledger(refund), ActivityEnvironment()
    environment.info = dataclasses.replace(
        environment.info,
        namespace="shop",
        workflow_id="refund-7",
        workflow_run_id=FIXED,
        activity_id="1",
        scheduled_time=datetime(2026, 1, 1, 12, tzinfo=UTC),
    )

    asyncio.run(environment.run(activities(ledger, agent="clerk")[0], INPUT))

    (event,) = started(ledger)
    assert FINISH_RUN == "ledger.finish_run"
    assert (event.run_id, event.tool_call_id, event.said("idempotency_key"), event.key_id) == (
        "f4aa9679-c96d-8247-8250-c98e94a34dad",
        "1@2026-01-01T12:00:00.000000+00:00",
        "temporal:599a61d3-e878-8b74-84e1-bf4433115f86",
        "88d4385f-f232-8476-8a36-8db261ac2248",
    )
