"""What Codex notes when a tool is done: an `item_completed` item, or an event such as `exec_command_end`."""

import re
import shlex
from typing import Any
from urllib.parse import unquote

from ledger._domain.result import Effect, Ending
from ledger._importers.facts import Answered, Called
from ledger._importers.formats.fields import flags_error, items, mapping, name, text

COMMAND, PATCH = "exec_command", "apply_patch"

_CHANGES = {"add": "Add", "delete": "Delete"}
_NOT_A_NAME = re.compile(r"\W", re.ASCII)


def call_of(item: dict[str, Any], line: int, time: str | None) -> Called | None:
    """The direct call that would have done the same. None if the item tells of no call by the agent."""
    arguments: Any
    match item.get("type"):
        case _ if item.get("source") in ("user_shell", "unified_exec_interaction"):
            return None
        case "CommandExecution" | "exec_command_end":
            tool, arguments = COMMAND, {"cmd": _command(item.get("command"))}
        case "FileChange" | "patch_apply_end":
            tool, arguments = PATCH, _patch(mapping(item.get("changes")))
        case "McpToolCall" | "mcp_tool_call_end":
            asked = mapping(item.get("invocation")) or item
            server, own = (_NOT_A_NAME.sub("_", name(asked.get(key)) or "") for key in ("server", "tool"))
            tool, arguments = f"mcp__{server}__{own}", asked.get("arguments")
        case "DynamicToolCall" | "CollabAgentToolCall":
            tool, arguments = name(item.get("tool")) or "", item.get("arguments", item.get("prompt"))
        case "ImageView" | "view_image_tool_call":
            tool, arguments = "view_image", {"path": _path(item.get("path"))}
        case "Extension":
            tool = _NOT_A_NAME.sub("_", name(item.get("kind")) or "extension")
            arguments = {key: item[key] for key in ("query", "action", "revisedPrompt", "durationMs") if key in item}
        case _:
            return None
    ref = name(item.get("call_id"), item.get("id"))
    cwd = _path(item.get("cwd"))
    return Called(ref=ref, call_id=ref, tool=tool, arguments=arguments, line=line, time=time, cwd=cwd) if ref else None


def answer_of(item: dict[str, Any], ref: str, line: int, time: str | None) -> Answered:
    result, code = mapping(item.get("result")), item.get("exit_code")
    reply = mapping(result.get("Ok", result))
    error = text(result.get("Err")) or text(mapping(item.get("error")).get("message", item.get("error")))
    printed = item.get("aggregated_output", text([item.get("stdout"), item.get("stderr")]))
    output = error or reply or printed or item.get("content_items") or item.get("results") or ""
    status: Ending = "failed" if code or error or flags_error(reply) or flags_error(item) else "succeeded"
    effect: Effect | None = None
    if item.get("status") == "declined" or error.startswith("user rejected MCP tool call"):
        status = "denied"
    elif status == "failed" and item.get("type") == "CommandExecution" and code is None and "duration" not in item:
        effect = "none"  # No process was started.
    message = text(reply.get("content")) or text(output)
    return Answered(ref=ref, status=status, effect=effect, output=output, message=message, line=line, time=time)


def _command(words: Any) -> str:
    """What the agent asked for, without the shell that Codex ran it in."""
    match [str(word) for word in items(words)]:
        case [script] | [_, "-c" | "-lc" | "/c" | "-Command", script] | [_, "-NoProfile", "-Command", script]:
            return script
        case other:
            return shlex.join(other)


def _patch(changes: dict[str, Any]) -> str:
    lines = ["*** Begin Patch"]
    for path, given in changes.items():
        change = mapping(given)
        kind = _CHANGES.get(name(change.get("type")) or "", "Update")
        lines.append(f"*** {kind} File: {path}")
        if moved := name(change.get("move_path")):
            lines.append(f"*** Move to: {moved}")
        if kind == "Add":
            lines += (f"+{each}" for each in text(change.get("content")).splitlines())
        lines += text(change.get("unified_diff")).splitlines()
    return "\n".join([*lines, "*** End Patch\n"])


def _path(value: Any) -> str | None:
    path = name(value)
    return unquote(path.removeprefix("file://")) if path and path.startswith("file://") else path
