"""The same agent in each framework: its real loop and offline model, following a script of turns.

A turn is a list of (call id, tool name, arguments). What a pause saves is bytes, as for another process.
"""

import asyncio
import os
import pickle
from typing import Any, NamedTuple

from ledger import Decision
from tests.adapters.scenario import AGENT, TASK

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1")


class Ending(NamedTuple):
    run_id: str
    saved: bytes | None
    """None unless the agent paused."""
    raw: Any


class ByName:
    """Allows all but the tools named."""

    def __init__(self, **verdicts):
        self.verdicts, self.seen = verdicts, []

    def decide(self, request):
        self.seen.append(request)
        return getattr(Decision, self.verdicts.get(request.tool_id, "allow"))(rule="by-name")


class Driver:
    def __init__(self, ledger, functions, turns, name=AGENT, **options):
        self.turns = turns
        self.heard = []
        """The tools' replies, as the model last saw them."""
        self.build(ledger, functions, name, options)

    def turn(self, number):
        return (f"Step {number + 1}.", self.turns[number]) if number < len(self.turns) else ("Done.", [])

    def start(self, prompt=TASK):
        return asyncio.run(self.astart(prompt))

    def resume(self, saved, approved=None, by=None):
        """With no answer, the ledger's stands."""
        return asyncio.run(self.aresume(saved, approved, by))


class PydanticAI(Driver):
    def build(self, ledger, functions, name, options):
        from pydantic_ai import Agent, DeferredToolRequests
        from pydantic_ai.models.function import FunctionModel

        from ledger.adapters.pydantic_ai import LedgerCapability

        self.capability = LedgerCapability(ledger, **options)
        self.agent = Agent(
            FunctionModel(self.respond),
            name=name,
            tools=functions,
            output_type=[str, DeferredToolRequests],
            capabilities=[self.capability],
        )

    def respond(self, messages, info):
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart

        self.parts = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        self.heard = [str(part.content) for part in self.parts]
        text, calls = self.turn(sum(message.kind == "response" for message in messages))
        return ModelResponse([TextPart(text), *(ToolCallPart(name, given, id) for id, name, given in calls)])

    def ending(self, result):
        from ledger.adapters.pydantic_ai import run_id

        saved = None if result.output == "Done." else pickle.dumps((result.all_messages_json(), result.output))
        return Ending(run_id(result), saved, result)

    async def astart(self, prompt):
        return self.ending(await self.agent.run(prompt))

    async def aresume(self, saved, approved, by):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        history, requests = pickle.loads(saved)
        ids = [part.tool_call_id for part in requests.approvals]
        if approved is not None:
            answered_by = dict.fromkeys(ids, by) if by else None
            results = requests.build_results(approvals=dict.fromkeys(ids, approved), answered_by=answered_by)
        elif (results := self.capability.answers(requests)) is None:
            return Ending(requests.metadata[ids[0]]["ledger"]["run_id"], saved, None)
        history = ModelMessagesTypeAdapter.validate_json(history)
        return self.ending(await self.agent.run(message_history=history, deferred_tool_results=results))


class OpenAIAgents(Driver):
    def build(self, ledger, functions, name, options):
        from agents import Agent, FunctionTool, function_tool, set_tracing_disabled
        from agents.testing import ModelStep, ScriptedModel

        from ledger.adapters.openai_agents import govern

        set_tracing_disabled(True)
        tools = [each if isinstance(each, FunctionTool) else function_tool(each) for each in functions]
        model = ScriptedModel([ModelStep.respond(self.respond) for _ in range(40)])
        self.agent = Agent(name=name, tools=tools, model=model)
        if ledger:
            govern(self.agent, ledger, **options)

    def respond(self, request):
        from agents.testing import assistant_message, function_call

        self.heard = [item["output"] for item in request.input if item.get("type") == "function_call_output"]
        number = sum(item.get("role") == "assistant" for item in request.input)
        text, calls = self.turn(number)
        said = assistant_message(text, item_id=f"message-{number}")
        return [said, *(function_call(name, given, call_id=id) for id, name, given in calls)]

    def ending(self, result):
        from ledger.adapters.openai_agents import run_id

        return Ending(run_id(result), result.to_state().to_string().encode() if result.interruptions else None, result)

    async def astart(self, prompt):
        from agents import Runner

        return self.ending(await Runner.run(self.agent, prompt))

    async def aresume(self, saved, approved, by):
        from agents import Runner, RunState

        from ledger.adapters.openai_agents import apply_answers, approve, reject

        state = await RunState.from_string(self.agent, saved.decode())
        if approved is None:
            apply_answers(state)
        for item in state.get_interruptions() if approved is not None else ():
            if by:
                (approve if approved else reject)(state, item, by=by)
            else:
                (state.approve if approved else state.reject)(item)
        return self.ending(await Runner.run(self.agent, state))


class LangChainAsync(Driver):
    def build(self, ledger, functions, name, options):
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langgraph.checkpoint.memory import InMemorySaver

        from ledger.adapters.langchain import LedgerMiddleware

        class Model(GenericFakeChatModel):
            def bind_tools(model, tools, **_):
                return model

            def _generate(model, messages, *_, **__):
                self.parts = [message for message in messages if message.type == "tool"]
                self.heard = [message.text for message in self.parts]
                text, calls = self.turn(sum(message.type == "ai" for message in messages))
                calls = [{"id": id, "name": name, "args": given} for id, name, given in calls]
                return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

        self.before, self.after = options.pop("before", ()), options.pop("after", ())
        self.saver, self.middleware = InMemorySaver(), LedgerMiddleware(ledger, **{"agent": name, **options})
        self.agent = self.graph(Model(messages=iter(())), functions)

    def graph(self, model, functions):
        from langchain.agents import create_agent

        middleware = [*self.before, self.middleware, *self.after]
        return create_agent(model, functions, middleware=middleware, checkpointer=self.saver)

    async def invoke(self, given, thread):
        return self.ending(await self.agent.ainvoke(given, {"configurable": {"thread_id": thread}}), thread)

    def ending(self, state, thread):
        from ledger.adapters.langchain import run_id

        if questions := state.get("__interrupt__"):
            kept = {space: dict(found) for space, found in self.saver.storage[thread].items()}
            tables = (self.saver.writes.copy(), self.saver.blobs.copy())
            own = [{key: value for key, value in table.items() if key[0] == thread} for table in tables]
            saved = (thread, [each.id for each in questions], kept, *own)
            asked = questions[0].value
            return Ending(state.get("ledger_run_id") or asked["run_id"], pickle.dumps(saved), state)
        return Ending(run_id(state) if "ledger_run_id" in state else None, None, state)

    async def astart(self, prompt):
        return await self.invoke({"messages": [("user", prompt)]}, os.urandom(8).hex())

    def load(self, saved):
        thread, ids, kept, writes, blobs = pickle.loads(saved)
        self.saver.delete_thread(thread)
        self.saver.storage[thread].update(kept)
        self.saver.writes.update(writes)
        self.saver.blobs.update(blobs)
        return thread, ids

    async def aresume(self, saved, approved, by):
        from langgraph.types import Command

        thread, ids = self.load(saved)
        answer = {"type": "approve" if approved else "reject", "by": by}
        return await self.invoke(None if approved is None else Command(resume=dict.fromkeys(ids, answer)), thread)


class LangChainSync(LangChainAsync):
    async def invoke(self, given, thread):
        state = await asyncio.to_thread(self.agent.invoke, given, {"configurable": {"thread_id": thread}})
        return self.ending(state, thread)


class OwnGraph(LangChainSync):
    """A graph with one `ToolNode`, which runs a whole batch again when it is resumed."""

    def graph(self, model, functions):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        wrap = {"wrap_tool_call": self.middleware.wrap_tool_call, "awrap_tool_call": self.middleware.awrap_tool_call}
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", ToolNode(functions, **wrap))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(checkpointer=self.saver)


class OwnGraphAsync(OwnGraph):
    invoke = LangChainAsync.invoke


DRIVERS = {
    "pydantic-ai": PydanticAI,
    "openai-agents": OpenAIAgents,
    "langchain-sync": LangChainSync,
    "langchain-async": LangChainAsync,
}


def calls(ledger, run_id):
    from ledger._domain.action import fold_actions

    return list(fold_actions(ledger._store.run_events(run_id)).values())


def rows(ledger, run_id):
    """(name, decision, status, error code) of each row of the receipt."""
    import projections

    return [(row.name, row.decision, row.status, row.error_code) for row in projections.receipt(ledger, run_id).tools]


def events(ledger, run_id, kind):
    return [event for event in ledger._store.run_events(run_id) if event.type == kind]
