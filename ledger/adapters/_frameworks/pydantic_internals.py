"""All that the adapter uses of pydantic-ai's private names."""

from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ToolCallPart

from ledger.adapters._frameworks.fence import require

require("pydantic-ai", RunContext, "_tool_call", "_answered_by")


def call_as_sent(ctx: RunContext[Any]) -> ToolCallPart | None:
    """With its arguments as they were before validation."""
    return ctx._tool_call


def approver(ctx: RunContext[Any]) -> str | None:
    return ctx._answered_by
