"""All that the adapter uses of the OpenAI Agents SDK's private names."""

import inspect
from collections.abc import Callable
from typing import Any

import agents.tool
import agents.util
from agents import FunctionTool, Handoff, RunContextWrapper, RunState, ToolApprovalItem, function_tool
from agents.tool_context import ToolContext

from ledger._errors import ConfigurationError
from ledger.adapters._frameworks.fence import require

_SDK = "openai-agents"
require(_SDK, agents.tool, "_DEFAULT_FAILURE_HANDLED_ATTR", "_get_function_tool_invoke_context")
require(_SDK, agents.util, "_approvals")
require(_SDK, agents.util._approvals, "evaluate_function_tool_approval")
require(_SDK, RunContextWrapper(None), "_approvals", "_get_or_create_approval_entry")
require(_SDK, RunState, "_context", "_find_nested_approval_state")
require(_SDK, Handoff, "_agent_ref")
require(_SDK, FunctionTool, "_agent_instance", "_mcp_server_ref")


def _invoker(tool: FunctionTool) -> Any:
    return getattr(tool.on_invoke_tool, "_invoke", tool.on_invoke_tool)


require(_SDK, _invoker(function_tool(lambda: None, name_override="probe")), "_on_handled_error")

FAILURE_HANDLED = agents.tool._DEFAULT_FAILURE_HANDLED_ATTR
"""The attribute of a call's context that says that its output is the text of an error."""
invoke_context = agents.tool._get_function_tool_invoke_context
own_approval = agents.util._approvals.evaluate_function_tool_approval


def approval_table(context: RunContextWrapper[Any]) -> dict[Any, Any]:
    return context._approvals


def add_approval_entry(context: RunContextWrapper[Any], key: str) -> None:
    context._get_or_create_approval_entry(key)


def innermost(state: RunState[Any], item: ToolApprovalItem) -> tuple[RunContextWrapper[Any] | None, ToolApprovalItem]:
    """The context in which a question was asked, and the question there, through agents that are used as tools."""
    while nested := state._find_nested_approval_state(item):
        state, item = nested
    return state._context, item


def handoff_target(handoff: Any) -> Any:
    reference = getattr(handoff, "_agent_ref", None)
    return reference() if reference else handoff


def agent_behind(tool: Any) -> Any:
    return getattr(tool, "_agent_instance", None)


def mcp_server(tool: FunctionTool) -> Any:
    return tool._mcp_server_ref() if tool._mcp_server_ref else None


def hear_errors(twin: FunctionTool, plain: FunctionTool, hear: Callable[[Exception, ToolContext[Any]], None]) -> None:
    """Have a tool's copy tell of each exception before the SDK turns it into text."""
    invoker = _invoker(twin)
    if invoker is not plain.on_invoke_tool and (report := getattr(invoker, "_on_handled_error", None)):

        def notice(tool: FunctionTool, error: Exception, arguments: str, context: ToolContext[Any]) -> None:
            hear(error, context)
            report(tool, error, arguments, context)

        invoker._on_handled_error = notice


def input_model(tool: FunctionTool) -> Any:
    """The model with which a `function_tool` validates its input."""
    try:
        invoker: Any = tool.on_invoke_tool
        return inspect.getclosurevars(invoker._invoke_tool_impl).nonlocals["schema"].params_pydantic_model
    except (AttributeError, KeyError, TypeError):
        raise ConfigurationError(
            f"tool {tool.name!r}: this release of openai-agents does not show how it validates a tool's input"
        ) from None
