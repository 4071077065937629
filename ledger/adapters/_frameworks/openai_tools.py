"""An OpenAI Agents function tool, with the pipeline in front of it."""

import asyncio
import json
from copy import copy
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, ToolApprovalItem
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool_context import ToolContext

from ledger._api.run import Run
from ledger._domain.text import describe
from ledger._errors import ToolError
from ledger.adapters._frameworks import openai_internals as internals
from ledger.adapters._frameworks import openai_marks as marks
from ledger.adapters._frameworks.bodies import Body, is_the_ledgers, paused, told
from ledger.adapters._frameworks.calls import Answer, Governor, ModelCall, unanswered
from ledger.adapters._frameworks.tools import Coerce

_CAUGHT, _FRONT = "_ledger_caught", "_ledger_front"


def current_run(governor: Governor, context: RunContextWrapper[Any], agent: Agent[Any]) -> Run:
    """A state that was saved before the agent was governed, or whose run has finished, goes on in a new run."""
    runs = governor.runs
    known = next(iter(marks.read(context, "run")), None)
    run = runs.lent() or runs.find(known, agent.name, unfinished=True)
    if run is None:
        offered = (getattr(tool, _FRONT).tool for tool in agent.tools if hasattr(tool, _FRONT))
        run = runs.start(agent.name, prompt_of(context), offered)
    if run.id != known:
        marks.put(context, "run", run.id)
    return run


def prompt_of(context: RunContextWrapper[Any]) -> str:
    items: list[Any] = context.turn_input
    said = next((item.get("content") for item in reversed(items) if item.get("role") == "user"), None) or ""
    return said if isinstance(said, str) else _text(said)


def given(arguments: str) -> Any:
    """The object that the text holds, or else the text, which the pipeline refuses."""
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
    return parsed if isinstance(parsed, dict) else arguments


def governed(governor: Governor, agent: Agent[Any], tool: FunctionTool) -> FunctionTool:
    """A copy, since other agents may share the tool."""
    if front := getattr(tool, _FRONT, None):
        if front.governor is governor and front.agent is agent:
            return tool
        tool = front.inner
    front, twin = _Front(governor, agent, tool), copy(tool)
    twin.on_invoke_tool, twin.needs_approval = front.invoke, front.needs_approval
    setattr(twin, _FRONT, front)
    return twin


class _Front:
    def __init__(self, governor: Governor, agent: Agent[Any], tool: FunctionTool) -> None:
        self.governor, self.agent, self.inner = governor, agent, tool
        self.tool = governor.catalogue.tool(
            tool.qualified_name, tool.description, tool.params_json_schema, _coerce(tool)
        )
        self._watched = _watched(tool)

    def call(self, context: RunContextWrapper[Any], call_id: str, arguments: Any) -> ModelCall:
        run = current_run(self.governor, context, self.agent)
        turn, causes = next(iter(marks.read(context, "turn")), run.id), tuple(marks.read(context, "cause"))
        return ModelCall(
            run=run, turn=turn, id=call_id, name=self.tool.id, input=arguments, tool=self.tool, causes=causes
        )

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        waiting = await asyncio.to_thread(self._escalate, context, call_id, arguments)
        own = await internals.own_approval(self.inner, context, json.dumps(arguments), call_id)
        return waiting or own.outcome != "invoke"

    def _escalate(self, context: RunContextWrapper[Any], call_id: str, arguments: dict[str, Any]) -> bool:
        call = self.call(context, call_id, arguments)
        known = self.governor.earlier(call)
        if known is None and self.governor.would_ask(call):
            # If the policy changes its mind just now, nothing runs here, and `invoke` presents the call again.
            result = self.governor.execute(call, Body(_not_yet, lambda value: value, lambda _: None))
            known = self.governor.store.action(result.action_id)
        if known and known.waiting:
            marks.add(context, "asked", known.id)
        return known is not None and unanswered(known)

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        governor, call_id = self.governor, context.tool_call_id
        call = await asyncio.to_thread(self.call, context, call_id, given(arguments))
        inner: Any = internals.invoke_context(self._watched, context)
        body = Body(
            lambda: self._watched.on_invoke_tool(inner, arguments),
            lambda value: _recorded(context, value),
            lambda _: None,
        )
        result = await governor.aexecute(call, body)
        if result.status == "pending":
            marks.add(context, "asked", result.action_id)
            if _approved(context, self.agent) and call_id not in marks.read(context, "waved"):
                await asyncio.to_thread(governor.answer, result.action_id, Answer(True))
                result = await governor.aexecute(call, body)
        if body.spoke(result):
            if body.error:
                raise body.error
            return body.returned[0]
        if result.ok:
            return result.output
        # So that the text is not held to the tool's output schema.
        setattr(context, internals.FAILURE_HANDLED, True)
        return told(result)


def _approved(context: ToolContext[Any], agent: Agent[Any]) -> bool:
    if context.tool_call is None:
        return False
    item = ToolApprovalItem(
        agent, context.tool_call, tool_name=context.tool_name, tool_namespace=context.tool_namespace
    )
    status = context.get_approval_status(
        context.tool_name, context.tool_call_id, tool_namespace=context.tool_namespace, current_invocation=item
    )
    return status is True


def _not_yet() -> None:
    raise paused()


def _recorded(context: ToolContext[Any], value: Any) -> Any:
    if error := getattr(context, _CAUGHT, None):
        delattr(context, _CAUGHT)
        raise error if isinstance(error, ToolError) else ToolError("execution_failed", describe(error))
    if getattr(context, internals.FAILURE_HANDLED, False):
        raise ToolError("execution_failed", str(value))
    if context.tool_call:
        nested = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
        if getattr(nested, "interruptions", None):
            raise paused()
    return value


class _ErrorFlag:
    """The one place where the SDK shows an MCP result's `isError`."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __call__(self, result: Any) -> Any:
        if result.is_error:
            parts = result.tool_output if isinstance(result.tool_output, list) else [result.tool_output]
            setattr(result.run_context, _CAUGHT, ToolError("execution_failed", _text(parts)))
        return self._own(result) if self._own else None


def _text(parts: list[Any]) -> str:
    return "\n".join(part["text"] for part in parts if "text" in part)


def _watched(tool: FunctionTool) -> FunctionTool:
    """The SDK turns a tool's exception into text, which must not pass for a success."""
    twin, server = copy(tool), internals.mcp_server(tool)
    if server is not None and not isinstance(server.custom_data_extractor, _ErrorFlag):
        server.custom_data_extractor = _ErrorFlag(server.custom_data_extractor)
    internals.hear_errors(twin, tool, _notice)
    return twin


def _notice(error: Exception, context: ToolContext[Any]) -> None:
    if is_the_ledgers(error):
        raise error
    setattr(context, _CAUGHT, error)


def _coerce(tool: FunctionTool) -> Coerce:
    """`function_tool` keeps its model to itself. Other tools get the model's JSON as it is."""
    if not hasattr(tool, "__wrapped__"):
        return dict
    model = internals.input_model(tool)
    return lambda arguments: dict(vars(model(**arguments)))
