"""What a payload says of how a call ended. Where it does not say, neither do we."""

import re
from typing import Any, NamedTuple

from ledger._domain.result import Effect, Ending
from ledger.adapters._hooks.payload import Payload

_FAILED = ("failed", "failure", "error")
_DONE = ("completed", "success", "succeeded", "ok")
_PATCH_HEADER = r"(?:Wall time:[^\n]*\n)?Exit code: (-?\d{1,10})(?:\r?\n|\Z)"


class Report(NamedTuple):
    status: Ending
    message: str = ""
    effect: Effect | None = None
    """If the status does not imply it."""
    output: Any = None
    duration_us: int | None = None


_SUCCEEDED = Report("succeeded")


def report(vendor: str, payload: Payload) -> Report | None:
    told = _told(vendor, payload)
    if told is None or told.status == "denied":
        return told
    return told._replace(output=payload.fields.get("tool_response"), duration_us=_duration_us(payload))


def refusals(batch: Payload) -> dict[str, Report]:
    """By id, the calls of a batch whose results are in Claude Code's words for one that it did not run."""
    from ledger._importers.formats.anthropic import refusal
    from ledger._importers.formats.fields import items, mapping, text

    found = {}
    for call in map(mapping, items(batch.fields.get("tool_calls"))):
        words, call_id = text(call.get("tool_response")), call.get("tool_use_id")
        if isinstance(call_id, str) and (refused := refusal(words)):
            found[call_id] = Report(refused[0], words, refused[1])
    return found


def launched_agent(payload: Payload) -> str | None:
    """The id of the sub-agent that goes on with this call in the background."""
    response = payload.fields.get("tool_response")
    launched = response.get("agentId") if isinstance(response, dict) else None
    return launched if isinstance(launched, str) and launched else None


def _told(vendor: str, payload: Payload) -> Report | None:
    if payload.event == "PermissionDenied":
        return Report("denied", payload.text("reason") or "the agent's own permission check refused the call")
    if payload.event == "PostToolUseFailure":
        status: Ending = "cancelled" if payload.fields.get("is_interrupt") is True else "failed"
        return Report(status, payload.text("error") or "the agent gave no reason")
    response = payload.fields.get("tool_response")
    if isinstance(response, dict) and (trouble := _trouble(response)):
        return trouble
    return _of_claude_code(response) if vendor == "claude-code" else _of_codex(payload.text("tool_name"), response)


def _trouble(response: dict[str, Any]) -> Report | None:
    if response.get("interrupted") is True:
        return Report("cancelled", "the call was interrupted")
    if code := _exit_code(response):
        return _exited(code)
    flagged = response.get("isError") is True or response.get("is_error") is True or response.get("success") is False
    return Report("failed", "the tool reported an error") if flagged or response.get("status") in _FAILED else None


def _of_claude_code(response: Any) -> Report | None:
    """It has another event for failures, so this one means success, unless the work was only launched."""
    if isinstance(response, dict) and (response.get("backgroundTaskId") or response.get("status", "ok") not in _DONE):
        return None
    return None if response is None else _SUCCEEDED


def _of_codex(tool: str | None, response: Any) -> Report | None:
    """It sends this event however a command ended, with only what that printed. So no text but a patch's is a sign."""
    if isinstance(response, dict):
        is_mcp_result = isinstance(response.get("content"), list) and response.get("isError") in (None, False)
        return _SUCCEEDED if is_mcp_result or _exit_code(response) == 0 or response.get("success") is True else None
    if tool != "apply_patch" or not isinstance(response, str):
        return None
    if header := re.match(_PATCH_HEADER, response):
        return _exited(int(header[1]))
    return _SUCCEEDED if response.startswith("Success. Updated the following files") else None


def _exit_code(response: dict[str, Any]) -> int | None:
    metadata = response.get("metadata")
    code = (metadata if isinstance(metadata, dict) and "exit_code" in metadata else response).get("exit_code")
    return code if type(code) is int else None


def _exited(code: int) -> Report:
    return Report("failed", f"the command exited with code {code}") if code else _SUCCEEDED


def _duration_us(payload: Payload) -> int | None:
    duration = payload.fields.get("duration_ms")
    if isinstance(duration, int | float) and not isinstance(duration, bool) and 0 <= duration < 10**12:
        return round(duration * 1000)
    return None
