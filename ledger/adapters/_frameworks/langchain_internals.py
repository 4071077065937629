"""All that the adapter uses of LangChain's and LangGraph's private names."""

from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import tool_node

from ledger.adapters._frameworks.fence import require

require("langgraph", tool_node, "_get_all_injected_args")
require("langchain-core", BaseTool, "_parse_input")


def injected_arguments(tool: BaseTool) -> set[str]:
    return tool_node._get_all_injected_args(tool).all_injected_keys


def validated(tool: BaseTool, given: dict[str, Any]) -> Any:
    return tool._parse_input(given, "")


def may_lose_the_turn(settings: Mapping[str, Any]) -> bool:
    """A tool can start before the checkpointer has its turn. Only a warning rests on these keys, so they may go."""
    saver = settings.get("__pregel_checkpointer")
    return not (saver is None or type(saver) is InMemorySaver or settings.get("__pregel_durability") == "sync")
