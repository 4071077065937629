"""Which of an event's content is searched, and as what text."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import orjson

from ledger._domain.event import Content
from ledger._store.mapper import Stored, decode

Where = Literal["task", "message", "reasoning", "target", "input", "output", "error", "note"]

_OUTCOME: dict[str, Where] = {"message": "error", "output": "output", "truncated": "output"}
_OUTCOMES = ("succeeded", "failed", "timed_out", "cancelled", "late_outcome", "corrected")
SEARCHED: dict[str, dict[str, Where]] = {
    "run.started": {"task": "task", "subjects": "note", "scope": "note"},
    "subject.added": {"subjects": "note"},
    "run.finished": {"message": "note"},
    "message.recorded": {"text": "message"},
    "cause.recorded": {"summary": "reasoning"},
    "action.started": {
        **dict.fromkeys(("targets", "files"), "target"),
        **dict.fromkeys(("input", "arguments", "input_preview", "description"), "input"),
    },
    **{f"tool.{outcome}": _OUTCOME for outcome in _OUTCOMES},
    "action.completed": _OUTCOME,
    **{topic: {"message": "error"} for topic in ("action.failed", "tool.denied")},
    **{topic: {"message": "note"} for topic in ("tool.escalated", "tool.approved")},
    "tool.resolved": {"evidence": "note"},
    "change.recorded": {"target": "target"},
    "check.recorded": {"name": "note", "detail": "note"},
    "artifact.recorded": {"name": "note", "uri": "note"},
    **{topic: {"note": "note"} for topic in ("goal.judged", "evaluation.recorded")},
    "details.recorded": dict.fromkeys(("cwd", "branch", "outside_id"), "note"),
}
"""For each type of event, the keys of its content. The first that holds a text says where it was found."""


def content_of(row: Stored) -> Content:
    """Without the cost of making the event."""
    try:
        content = orjson.loads(row.content or b"{}")
    except ValueError:
        content = None
    if type(content) is not dict:
        decode(row.state, row.content, row.id)  # It names the damaged event.
        return {}
    return content


def passages(topic: str, content: Content) -> Iterator[tuple[Where, str]]:
    for key, where in SEARCHED.get(topic, {}).items():
        if (value := content.get(key)) is not None:
            yield where, _as_said(value)


def _as_said(value: Any) -> str:
    """A value without JSON's quotes and escapes. Text that is itself JSON comes both ways."""
    if type(value) is str:
        if value.startswith(("{", "[")) and "\\" in value:
            with suppress(ValueError, RecursionError):
                return f"{value}\n{_as_said(orjson.loads(value))}"
        return value
    if type(value) is dict:
        return ", ".join([f"{name}: {_as_said(member)}" for name, member in value.items()])
    return "\n".join(map(_as_said, value)) if type(value) is list else orjson.dumps(value).decode()
