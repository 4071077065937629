"""A call as one row of a table, for the CSV file and the workbook alike."""

from typing import Any

from ledger._domain.action import Action
from ledger._domain.event import Event
from ledger._domain.invocation import Invocation
from ledger._domain.text import spelled_out
from projections._extract import Extract
from projections._history.fold import time_of
from projections._receipt.calls import answers_to
from projections._receipt.model import MeasuredChange

Row = dict[str, Any]

COLUMNS = (
    *("position", "started_at", "recorded_at", "run_id", "agent", "task_key", "action_id", "tool", "description"),
    *("server", "action_class", "surface", "target", "decision", "reason", "rule", "approved_by", "rejected_by"),
    *("status", "effect", "error_code", "failure_layer", "error_message", "attempts", "duration_ms", "provenance"),
    *("observe_only", "input", "output", "erased", "cut", "tool_call_id", "policy_decision_id", "trace_id", "span_id"),
    *("in_doubt", "inferred", "inferred_files", "corrected", "same_as", "approval_given_for"),
    *("resolved_by", "agent_authenticated"),
    *("approval_authenticated", "rejection_authenticated", "resolution_authenticated"),
    *("sandbox", "measured", "measured_changes"),
    *("policy_digest", "approved_at", "approval_reason", "rejected_at", "rejection_reason", "ran_at", "ended_at"),
    *("resolved_at", "resolved_as", "resolution_evidence", "replay_of", "parent_run_id"),
)
"""Programs read these by their places too, so new ones go at the end."""


def call_row(extract: Extract, call: Action, now: str | None = None) -> Row:
    """It has every one of `COLUMNS`, and more."""
    detail, run = extract.detail(call, now), extract.run(call.run_id)
    return {
        **dict(detail),
        "position": call.started.position,
        "recorded_at": call.started.timestamp,
        "agent": run and run.agent,
        "agent_authenticated": run and bool(run.authenticated),
        "task_key": run and run.task_key,
        "parent_run_id": run and run.parent_run_id,
        "tool": detail.name,
        "attempts": len(detail.attempts),
        "cut": "output" if detail.output_cut else None,
        "inferred": " ".join(detail.inferred),
        "inferred_files": ", ".join(detail.inferred_files),
        "measured": detail.measurement is not None,
        "measured_changes": "\n".join(map(_change, extract.measured_changes(call))),
        **_steps(extract, call),
    }


def _steps(extract: Extract, call: Action) -> Row:
    decision = call.latest.decision if call.latest else None
    approval, rejection, resolution, _ = answers_to(call)
    ran = next(filter(_ran, reversed(call.attempts)), None)
    return {
        "policy_digest": decision and decision.policy_digest,
        "approved_at": when(call, approval),
        "approval_reason": extract.said(approval, "message"),
        "rejected_at": when(call, rejection),
        "rejection_reason": extract.said(rejection, "message"),
        "ran_at": when(call, ran and ran.started),
        "ended_at": when(call, ran and (ran.late or ran.outcome)),
        "resolved_at": when(call, resolution),
        "resolved_as": resolution and resolution.effect,
        "resolution_evidence": extract.said(resolution, "evidence"),
    }


def when(call: Action, step: Event | None) -> str | None:
    return time_of(step, call.started.provenance) if step else None


def _ran(attempt: Invocation) -> bool:
    # A source may report a refusal only after the start.
    return attempt.started is not None and attempt.denied is None


def _change(change: MeasuredChange) -> str:
    """On one line, whatever the file is called."""
    return " ".join(
        filter(None, (change.type, "(shared)" * bool(change.shared_with), spelled_out(change.target or "")))
    )
