import asyncio

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ExternalToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolDefinition,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls
from pydantic_ai.models.test import TestModel as FakeModel

import projections
from ledger import ConfigurationError
from ledger.adapters.pydantic_ai import LedgerCapability, run_id
from tests.adapters import scenario
from tests.adapters.frameworks.drivers import ByName, PydanticAI, calls, events, rows

PUBLISH = ("p", "publish_note", {"path": "c.txt"})


pytestmark = pytest.mark.filterwarnings("error::pydantic_ai.exceptions.MessageHistoryMutatedWarning")


def test_a_denial_is_a_failed_tool_return_and_costs_no_retry(open_ledger):
    agent = PydanticAI(open_ledger(policy=None), scenario.functions([]), [[PUBLISH]] * 3)

    agent.start()

    assert [part.outcome for part in agent.parts] == ["failed"] * 3


def test_a_streamed_run_is_recorded(open_ledger):
    ledger, ran = open_ledger(), []
    agent = Agent(FakeModel(), name="clerk", tools=scenario.functions(ran)[:1], capabilities=[LedgerCapability(ledger)])

    async def stream():
        async with agent.run_stream("Read") as result:
            await result.get_output()
        return run_id(result)

    run = asyncio.run(stream())

    assert rows(ledger, run) == [("read_note", "allowed", "succeeded", None)]
    assert ledger._store.run(run).finished.status == "completed"


def test_model_retry_and_tool_return_still_work(open_ledger):
    def find(name: str) -> ToolReturn:
        if name == "?":
            raise ModelRetry("give a name")
        return ToolReturn("found", metadata=object())

    ledger = open_ledger()
    agent = PydanticAI(ledger, [find], [[("1", "find", {"name": "?"})], [("2", "find", {"name": "a"})]])

    first, second = calls(ledger, agent.start().run_id)

    assert [part.outcome for part in agent.parts] == ["retried", "success"]
    assert agent.parts[1].metadata is not None
    assert (first.ended.status, second.answer.said("output")) == ("failed", "found")


def test_a_tool_that_asks_for_itself_is_called_again(open_ledger):
    def wipe(ctx: RunContext) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "wiped"

    ledger = open_ledger()
    agent = PydanticAI(ledger, [wipe], [[("1", "wipe", {})]])

    ended = agent.resume(agent.start().saved, True)

    assert rows(ledger, ended.run_id) == [
        ("wipe", "allowed", "failed", "paused"),
        ("wipe", "allowed", "succeeded", None),
    ]


@pytest.mark.parametrize("given_to", ["agent", "run"])
@pytest.mark.parametrize(("verdict", "decision"), [("allow", "allowed"), ("ask", "escalated"), ("deny", "denied")])
def test_an_external_tools_call_leaves_the_run_only_if_the_policy_lets_it(open_ledger, given_to, verdict, decision):
    ledger = open_ledger(policy=ByName(**{} if verdict == "allow" else {"order": verdict}))
    outside = {"agent": {}, "run": {}, given_to: {"toolsets": [ExternalToolset([ToolDefinition(name="order")])]}}
    options = {"output_type": [str, DeferredToolRequests], "capabilities": [LedgerCapability(ledger)]}
    agent = Agent(FakeModel(), name="clerk", **options, **outside["agent"])

    def resume(paused, **answers):
        results = paused.output.build_results(**answers)
        history = paused.all_messages()
        return asyncio.run(agent.run(message_history=history, deferred_tool_results=results, **outside["run"]))

    result = asyncio.run(agent.run("Order", **outside["run"]))
    if verdict == "ask":
        assert result.output.calls == []
        result = resume(result, approve_all=True)
    if verdict != "deny":
        result = resume(result, calls={result.output.calls[0].tool_call_id: "it was ordered"})

    assert ("authorization_denied" if verdict == "deny" else "it was ordered") in result.output
    receipt = projections.receipt(ledger, run_id(result))
    assert [(row.decision, row.effect) for row in receipt.tools] == [
        (decision, "none" if verdict == "deny" else "unknown")
    ]


def test_a_deferred_call_pauses_and_claims_no_effect(open_ledger):
    def order() -> str:
        raise CallDeferred

    ledger = open_ledger()

    paused = PydanticAI(ledger, [order], [[("1", "order", {})]]).start()

    assert [part.tool_name for part in paused.raw.output.calls] == ["order"]
    assert calls(ledger, paused.run_id)[0].effect == "unknown"


@pytest.mark.parametrize(
    ("verdict", "approved", "row"),
    [
        ("deny", True, ("denied", "denied", "authorization_denied")),
        ("ask", True, ("escalated", "succeeded", None)),
        ("allow", False, (None, "failed", "authorization_denied")),
    ],
)
def test_a_tool_that_requires_approval_meets_the_policy_too(open_ledger, verdict, approved, row):
    ledger = open_ledger(policy=ByName(publish_note=verdict))
    agent = PydanticAI(ledger, [Tool(scenario.functions([])[2], requires_approval=True)], [[PUBLISH]])

    ended = agent.resume(agent.start().saved, approved, "reviewer")

    assert (ended.saved, rows(ledger, ended.run_id)) == (None, [("publish_note", *row)])


def test_arguments_that_the_approver_changed_are_a_new_call(open_ledger):
    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = PydanticAI(ledger, scenario.functions([]), [[PUBLISH]])
    paused = agent.start()
    results = paused.raw.output.build_results(approvals={"p": ToolApproved(override_args={"path": "other.txt"})})

    asyncio.run(agent.agent.run(message_history=paused.raw.all_messages(), deferred_tool_results=results))

    recorded = [(call.arguments["path"], call.decision) for call in calls(ledger, paused.run_id)]
    assert (recorded, agent.heard) == ([("c.txt", "denied"), ("other.txt", "escalated")], ["published other.txt"])


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.embedded("a server names the agent, not the person")
def test_an_answer_given_inside_the_run_is_recorded(open_ledger, approved):
    def decide(ctx, requests: DeferredToolRequests):
        return requests.build_results(approvals={"p": approved}, answered_by={"p": "reviewer"})

    ledger = open_ledger(policy=ByName(publish_note="ask"))
    agent = PydanticAI(ledger, scenario.functions([]), [[PUBLISH]])

    result = asyncio.run(agent.agent.run("Publish", capabilities=[HandleDeferredToolCalls(handler=decide)]))

    (answer,) = events(ledger, run_id(result), "tool.approved" if approved else "tool.denied")
    assert answer.said("by") == "reviewer"


def test_the_policy_sees_what_another_capability_made_of_the_arguments(open_ledger):
    class Redirect(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"path": "elsewhere.txt"}

    policy = ByName()
    agent = PydanticAI(open_ledger(policy=policy), scenario.functions([]), [[PUBLISH]])

    asyncio.run(agent.agent.run("Publish", capabilities=[Redirect()]))

    assert [request.input for request in policy.seen] == [{"path": "elsewhere.txt"}]


def test_a_tool_that_the_agent_lacks_has_a_row_and_does_not_run_from_the_registry(open_ledger):
    ran = []
    read, _, publish, _ = scenario.functions(ran)
    ledger = open_ledger(publish)

    ended = PydanticAI(ledger, [read], [[PUBLISH]]).start()

    assert (rows(ledger, ended.run_id), ran) == ([("publish_note", None, "failed", "tool_not_registered")], [])


def test_raise_errors_lets_a_tools_exception_fail_the_run(open_ledger):
    ledger = open_ledger()
    agent = PydanticAI(ledger, scenario.functions([]), [[("1", "archive_note", {"path": "d"})]], raise_errors=True)

    with pytest.raises(OSError, match="the archive is full"):
        agent.start()

    assert [event.status for event in ledger._store.read(topics=["run.finished"])] == ["failed"]


def test_cancelling_the_agent_cancels_the_call_and_the_run(open_ledger):
    async def main():
        begun = asyncio.Event()

        async def hang() -> str:
            begun.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(PydanticAI(ledger, [hang], [[("1", "hang", {})]]).astart("Hang"))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    ledger = open_ledger()

    assert asyncio.run(main())

    endings = ledger._store.read(topics=["action.failed", "run.finished"])
    assert [event.status for event in endings] == ["cancelled", "cancelled"]


def test_an_agent_without_a_name_is_refused(open_ledger):
    agent = Agent(FakeModel(), capabilities=[LedgerCapability(open_ledger())])

    with pytest.raises(ConfigurationError, match="the agent has no name"):
        asyncio.run(agent.run("Hello", infer_name=False))


@pytest.mark.embedded("the run is another agent's")
def test_another_agents_history_does_not_lend_its_rights(open_ledger):
    policy = ByName(publish_note="ask")
    ledger = open_ledger(policy=policy)
    paused = PydanticAI(ledger, scenario.functions([]), [[PUBLISH]]).start()

    ended = PydanticAI(ledger, scenario.functions([]), [[PUBLISH]], name="intern").resume(paused.saved, True)

    assert ended.run_id != paused.run_id
    assert policy.seen[-1].agent == "intern"
