"""A receipt's row for a call, together with what went in and what came out."""

from typing import Any

from ledger._domain.action import Action
from projections._history.fold import ERASED, output_of, text
from projections._receipt.calls import tool_call
from projections._receipt.model import ToolCall


class CallDetail(ToolCall):
    description: str | None
    input: Any
    output: Any
    output_cut: bool
    """The output was too large to keep, and this is the start of its JSON text."""


def call_detail(call: Action, now: str) -> CallDetail:
    """Unlike a receipt's, its error message is whole."""
    row, failure, answer = dict(tool_call(call, now)), call.failure(now), call.answer
    if failure and failure.message:
        row["error_message"] = failure.message
    return CallDetail(
        **row,
        description=None if call.started.erased and call.started.tool_id else text(call.started, "description"),
        input=input_of(call),
        output=output_of(answer) if answer else None,
        output_cut=bool(answer and answer.said("truncated")),
    )


def input_of(call: Action) -> Any:
    if call.started.erased:
        return ERASED
    return call.started.said("input_preview") if call.arguments is None else call.arguments
