"""The streams of claims by which hooks, imports and the MCP proxy find what another of them saw of one session.

All of these are stored format.
"""

import json
from typing import Any

from ledger._domain.ids import derived_id


def agent_source(vendor: str, session_id: str, agent_id: str | None = None) -> str:
    """It lists the runs of a session, or of one of its sub-agents. Each resume is another run."""
    root = derived_id("hook-session", vendor, session_id)
    return derived_id("hook-subagent", root, agent_id) if agent_id else root


def call_source(agent: str, call_id: str | None) -> str:
    """It lists the actions under one of an agent's ids. Ids can repeat, and calls without one share a list."""
    return derived_id("hook-call", agent, call_id or "")


def prompts_source(run_id: str) -> str:
    """It lists the goals that the user's prompts set."""
    return derived_id("hook-prompts", run_id)


def launch_source(agent: str) -> str:
    """It names the call that left a sub-agent at work in the background."""
    return derived_id("hook-launch", agent)


def served_parts(call_id: str, arguments: Any) -> tuple[str, str, str]:
    """To be blinded. That stream names the MCP proxy's action for an agent's call."""
    return "served", call_id, json.dumps(arguments or {}, sort_keys=True, default=repr)
