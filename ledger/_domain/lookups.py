"""The keys that an event is filed under. They follow from its envelope alone, so a verifier can check them."""

from collections.abc import Mapping
from typing import Any

from ledger._domain.ids import derived_id

WAITING = derived_id("waiting")
"""Every `tool.escalated` is filed here."""
HOLDS = derived_id("holds")
"""Every `hold.placed` is filed here."""
RUNS = derived_id("runs")
"""Every `run.started` is filed here."""


def agent_key(agent: str) -> str:
    return derived_id("agent", agent)


def ending_key(run_id: str) -> str:
    """The same for a run's id and for its short form, the last eight characters."""
    return derived_id("ending", run_id[-8:])


def children_key(run_id: str) -> str:
    return derived_id("children", run_id)


def call_key(run_id: str, tool_call_id: str) -> str:
    return derived_id("call", run_id, tool_call_id)


def consequences_key(cause_id: str) -> str:
    return derived_id("consequences", cause_id)


def lookup_keys(envelope: Mapping[str, Any]) -> list[str]:
    """An invocation is filed under its action, and every other stream of a run under the run."""
    kind: str = envelope["type"]
    if kind.startswith("tool."):
        if kind == "tool.requested":
            return [envelope["action_id"]]
        return [WAITING] if kind == "tool.escalated" else []
    if kind in ("action.completed", "action.failed", "run.finished", "cause.step_moved"):
        return []
    keys = [HOLDS] if kind == "hold.placed" else []
    if kind == "run.started":
        keys += (RUNS, agent_key(envelope["agent"]), ending_key(envelope["run_id"]), *envelope.get("subject_keys", ()))
        if "parent_run_id" in envelope:
            keys.append(children_key(envelope["parent_run_id"]))
    elif "run_id" in envelope:
        keys.append(envelope["run_id"])
    if "tool_call_id" in envelope:
        keys.append(call_key(envelope["run_id"], envelope["tool_call_id"]))
    if "source_key" in envelope:
        keys.append(envelope["source_key"])
    if "causes" in envelope:
        keys += map(consequences_key, envelope["causes"])
    return keys if len(keys) < 2 else list(dict.fromkeys(keys))
