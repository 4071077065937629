"""OCSF 1.8.0 API Activity, one tool call a line."""

from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, BinaryIO

from ledger._domain.action import Action
from ledger._domain.times import moment
from projections._exports.lines import write_lines
from projections._extract import Extract
from projections._receipt.call_detail import CallDetail
from projections._receipt.model import MeasuredChange

_CLASS = 6003
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ACTIVITIES = {"read": (2, "Read"), "write": (3, "Update"), "delete": (4, "Delete"), "execute": (99, "Execute")}
_STATUSES = {
    "succeeded": (1, "Success"),
    "unknown": (0, "Unknown"),
    "pending": (99, "Pending"),
    "running": (99, "Running"),
}
_UNMAPPED = (
    *("status", "effect", "decision", "reason", "failure_layer", "provenance", "unenforced_verdict", "surface"),
    *("approved_by", "rejected_by", "resolved_by", "replay_of", "compensates", "erased", "output_cut"),
    *("run_id", "action_id", "invocation_id", "tool_call_id", "policy_decision_id", "span_id"),
    *("in_doubt", "inferred", "inferred_files", "corrected", "same_as", "approval_given_for"),
    *("approval_authenticated", "rejection_authenticated", "resolution_authenticated", "sandbox"),
)


def write(extract: Extract, file: BinaryIO) -> int:
    product = {"name": "execution-ledger", "version": version("execution-ledger")}
    calls = (call for call in extract.calls() if call.started.tool_id is not None)
    return write_lines((_activity(extract, call, product) for call in calls), file)


def _activity(extract: Extract, call: Action, product: dict[str, str]) -> dict[str, Any]:
    row, run, started = extract.detail(call), extract.run(call.run_id), call.started
    agent = run.agent if run else "unknown"
    activity_id, activity = _ACTIVITIES.get(row.action_class or "", (0, "Unknown"))
    status_id, status = _STATUSES.get(row.status, (2, "Failure"))
    severity_id, severity = _severity(row)
    begun = call.latest.started if call.latest else None
    targets = [_present(name=target, type=row.surface, role_id=1, role="Target") for target in row.targets]
    return _present(
        class_uid=_CLASS,
        class_name="API Activity",
        category_uid=6,
        category_name="Application Activity",
        activity_id=activity_id,
        activity_name=activity,
        type_uid=_CLASS * 100 + activity_id,
        time=_milliseconds(row.started_at or started.timestamp),
        duration=None if row.duration_ms is None else round(row.duration_ms),
        severity_id=severity_id,
        severity=severity,
        status_id=status_id,
        status=status,
        status_code=row.error_code or row.status,
        status_detail=row.error_message,
        message=f"{agent} called {row.name}: {row.status}",
        metadata=_present(
            version="1.8.0",
            product=product,
            profiles=["ai_operation", "security_control", "trace"],
            uid=call.id,
            correlation_uid=call.run_id,
            log_name=extract.store.ledger_id,
            logged_time=_milliseconds(started.timestamp),
            original_time=started.source_time,
        ),
        actor={"app_name": agent, "session": {"uid": call.run_id}},
        src_endpoint=_present(svc_name=agent, instance_uid=begun and begun.runner),
        message_context={"uid": call.run_id, "ai_role_id": 4, "ai_role": "Agent", "application": {"name": agent}},
        api=_present(
            operation=row.name,
            service=row.server and {"name": row.server},
            request=_present(uid=call.id, data=row.input),
            response=_present(data=row.output, error=row.error_code) or None,
        ),
        resources=[*targets, *map(_affected, extract.measured_changes(call))] or None,
        trace=row.trace_id and {"uid": row.trace_id},
        **_control(call, row),
        unmapped=_present(
            **{name: getattr(row, name) for name in _UNMAPPED},
            measurement=row.measurement and _present(**dict(row.measurement)),
            position=started.position,
            attempts=len(row.attempts),
            agent_version=run and run.agent_version,
            agent_authenticated=run and bool(run.authenticated),
            parent_run_id=run and run.parent_run_id,
            time_is_of_import=row.started_at is None,
        ),
    )


def _affected(change: MeasuredChange) -> dict[str, Any]:
    """OCSF wants a name, even where the path is left out."""
    facts = _present(**change.model_dump(exclude={"target"}))
    return {"name": change.target or "file", "type": "files", "role_id": 3, "role": "Affected", "data": facts}


def _control(call: Action, row: CallDetail) -> dict[str, Any]:
    """A call is shown as allowed only if a decision allowed it."""
    decision = call.latest.decision if call.latest else None
    if row.decision == "denied" or (row.decision == "escalated" and row.status == "denied"):
        action, disposition = (2, "Denied"), (2, "Blocked")
    elif row.decision == "allowed":
        action, disposition = (1, "Allowed"), (1, "Allowed")
    elif row.decision == "escalated" and call.latest and call.latest.approved:
        action, disposition = (1, "Allowed"), (8, "Approved")
    elif row.decision == "escalated":
        action, disposition = (99, "Escalated"), (14, "Delayed")
    elif row.provenance != "enforced" or row.observe_only:
        action, disposition = (3, "Observed"), (17, "Logged")
    else:
        action, disposition = (99, "Refused"), (25, "Rejected")
    return {
        "action_id": action[0],
        "action": action[1],
        "disposition_id": disposition[0],
        "disposition": disposition[1],
        "policy": _present(uid=decision and decision.policy_digest, name=row.rule) or None,
    }


def _severity(row: CallDetail) -> tuple[int, str]:
    if row.status == "denied" or row.in_doubt:
        return 3, "Medium"
    return (2, "Low") if row.error_code else (1, "Informational")


def _present(**fields: Any) -> dict[str, Any]:
    """OCSF leaves out what is not known, and has no null."""
    return {name: value for name, value in fields.items() if value is not None}


def _milliseconds(stamp: str) -> int:
    return (moment(stamp) - _EPOCH) // timedelta(milliseconds=1)
