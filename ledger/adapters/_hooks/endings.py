"""What a payload says of how a call ended. Where it does not say, neither do we."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from ledger._domain.result import Ending
from ledger.adapters._hooks.payload import Payload

_FAILED = ("failed", "failure", "error")
_DONE = ("completed", "success", "succeeded", "ok")
# Only a header at the very start counts. Further down, the same words are what the command printed.
_HEADER = (
    r"(?:(?:Chunk ID|Wall time|Original token count):[^\n]*\n)*"
    r"(?:Exit code:|Process exited with code) (-?\d{1,10})(?:\r?\n|\Z)"
)


class Report(NamedTuple):
    status: Ending
    message: str = ""


_SUCCEEDED = Report("succeeded")


def report(vendor: str, payload: Payload) -> Report | None:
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
    """It sends this event however the call ended, so success needs a sign."""
    if isinstance(response, dict):
        is_mcp_result = isinstance(response.get("content"), list) and response.get("isError") in (None, False)
        return _SUCCEEDED if is_mcp_result or _exit_code(response) == 0 or response.get("success") is True else None
    if not isinstance(response, str):
        return None
    if header := re.match(_HEADER, response):
        return _exited(int(header[1]))
    if tool == "apply_patch" and response.startswith("Success. Updated the following files"):
        return _SUCCEEDED
    if response.startswith('{"output"'):
        with suppress(ValueError, RecursionError):
            if (code := _exit_code({"metadata": json.loads(response).get("metadata")})) is not None:
                return _exited(code)
    return None


def _exit_code(response: dict[str, Any]) -> int | None:
    metadata = response.get("metadata")
    code = (metadata if isinstance(metadata, dict) and "exit_code" in metadata else response).get("exit_code")
    return code if type(code) is int else None


def _exited(code: int) -> Report:
    return Report("failed", f"the command exited with code {code}") if code else _SUCCEEDED
