"""Anthropic's content blocks, which Claude Code transcripts and chat lists share."""

import re
from typing import Any

from ledger._domain.result import Ending
from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Called, Noted, damaged
from ledger._importers.formats.fields import flags_error, mapping, name, text

USES = ("tool_use", "server_tool_use", "mcp_tool_use")

_CALL = re.compile(r"(?:tool|function).?(?:call|use)", re.IGNORECASE)
# Every ending but success sets `is_error`. In all but recent logs, only the wording tells them apart.
_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>)?(?:The user doesn.t want to (?:proceed|take this action)"
    r"|Permission (?:for this (?:tool use|action) (?:was|has been) denied|to use (?s:.*?)has been denied)"
    r"|Claude requested permissions to (?s:.*?)but you haven.t granted it)"
)
_STOPPED = re.compile(
    r"\s*(?:<tool_use_error>)?"
    r"(?:\[Request interrupted|Interrupted by user|Sibling tool call errored|Cancelled: parallel tool call)"
)


def called(block: dict[str, Any], line: int, **known: Any) -> Called:
    call_id = name(block.get("id"))
    tool, arguments = name(block.get("name")) or "", unpacked(block.get("input"))
    return Called(ref=call_id or "", call_id=call_id, tool=tool, arguments=arguments, line=line, **known)


def unread_call(block: Any, line: int) -> Noted | None:
    """A problem, if a block that no reader took looks like a call."""
    for mark in (name(mapping(block).get("type")) or "", *mapping(block)):
        if _CALL.search(mark):
            return damaged(line, f"a call in the unknown shape {mark[:40]!r} is left out")
    return None


def error_status(message: str, stopped_by: str | None = None) -> Ending:
    """Of a result that is flagged as an error. `stopped_by` is Claude Code's reason why the tool did not run."""
    if _STOPPED.match(message) or stopped_by in ("interrupted", "cancelled"):
        return "cancelled"
    return "denied" if stopped_by or _REFUSED.match(message) else "failed"


def answered(
    block: dict[str, Any], line: int, time: str | None, *, interrupted: bool = False, stopped_by: str | None = None
) -> Answered:
    output = block.get("content")
    message = text(output)
    status: Ending = "cancelled" if interrupted else "succeeded"
    if flags_error(block):
        status = error_status(message, stopped_by)
    elif str(name(mapping(output).get("type"))).endswith("_tool_result_error"):
        status = "failed"
    ref = name(block.get("tool_use_id")) or ""
    return Answered(ref=ref, status=status, output=output, message=message, line=line, time=time)


def thought(block: Any) -> str:
    """The text of a block of text or of thinking."""
    return text(block) or text(mapping(block).get("thinking"))
