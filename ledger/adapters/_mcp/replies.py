"""What the client is told of a call when there is no reply of the server's to pass on."""

from typing import Any

from ledger._domain.result import Result
from ledger.adapters._mcp import wire
from ledger.adapters._mcp.listing import Listed
from ledger.adapters._mcp.wire import Message

_ALREADY_DONE = "This was already done by an earlier call, and did not run again."


def of_record(request: Message, result: Result, listed: Listed | None) -> Message:
    if not result.ok:
        return wire.tool_error(request, f"{_explanation(result)} [action {result.action_id}]")
    recorded: dict[str, Any] = dict(result.output) if isinstance(result.output, dict) else {}
    # The key may have been used through another revision, or by a tool that is no MCP server's.
    recorded.pop("resultType", None)
    if not isinstance(recorded.get("content"), list):
        recorded, lack = {"content": []}, "Its result is not on record."
    else:
        lack = "Its result is shown as recorded, with parts left out." if result.output_redacted else ""
    # A client rejects a success that breaks the tool's output schema, and would show the model none of this.
    unfit = bool(lack and listed and not listed.promises(recorded.get("structuredContent")))
    if lack:
        note = wire.text_block(f"{_ALREADY_DONE} {lack} Do not repeat it. [action {result.action_id}]")
        recorded["content"] = [*recorded["content"], note]
    return wire.tool_result(request, {"content": recorded["content"], "isError": True} if unfit else recorded)


def _explanation(result: Result) -> str:
    """For the model: what happened, whether anything changed, and what to do now."""
    if result.error is None:
        return "The call has not run. An earlier call with the same key still waits for approval."
    if result.status == "denied":
        opening, advice = "The call was denied", "It did not run. Do not repeat it; do something else, or ask the user."
    elif result.error.code in ("in_doubt", "in_progress"):
        opening, advice = "The call did not run again", "The earlier one may have taken effect. Tell the user."
    elif result.error.code == "idempotency_conflict":
        opening, advice = "The call did not run", "Whatever that earlier call did still stands."
    elif result.effect == "unknown":
        opening, advice = "The call gave no result", "It may have taken effect. Check that before you repeat it."
    elif result.effect == "applied":
        opening, advice = "The call gave no result", "It did take effect. Do not repeat it."
    else:
        opening, advice = "The call failed", "Nothing was changed."
    return f"{opening} ({result.error.code}): {result.error.message.rstrip('.')}. {advice}"
