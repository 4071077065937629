"""The items of OpenAI's Responses API, which Codex rollouts and chat lists share."""

import re
from collections.abc import Iterator
from typing import Any

from ledger._domain.result import Ending
from ledger._domain.text import label
from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Called, Fact, Noted, Said
from ledger._importers.formats.fields import flags_error, items, mapping, name, text

_NAMED = ("function_call", "custom_tool_call")
CALLS = (*_NAMED, "local_shell_call", "shell_call", "apply_patch_call", "computer_call")
RESULTS = tuple(f"{kind}_output" for kind in CALLS)

_ARGUMENTS = ("arguments", "input", "action", "operation", "actions")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)", re.MULTILINE)
_PROCESS = re.compile(r"^Process (?:exited|running)", re.MULTILINE)
_BODY = re.compile(r"^Output:", re.MULTILINE)
# Only where the result opens with it. Further on, these words are what a tool that ran has printed.
_REFUSED = re.compile(
    r"(?:(?:Script failed\n)?(?:Wall time:? [^\n]*\n)?Output:\s*)?(?:Script error:\s*)?"
    r"(?:patch rejected: |(?:\[\{[^\n]{0,30}\"|(?:Error: )?(?:(?:exec_command|write_stdin) failed|execution error:)"
    r"(?:[^\n]*?|[\s\S]*?Rejected\(\\?\"))?"
    r"(?:approval policy is [^\n]*; reject command|(?:exec command |patch )?rejected by user"
    r"|user rejected MCP tool call|rejected by configuration|automatic approval review denied))"
)
_ABORTED = re.compile(r"(?:Wall time:? [^\n]*\n)?aborted(?: by user|\Z)")
_FAILED = re.compile(
    r"Script failed|apply_patch verification failed|failed to parse function arguments|unsupported call"
    r"|(?:exec_command|write_stdin) failed|execution error:|failed in sandbox|err: "
)


def item_facts(item: dict[str, Any], line: int, time: str | None, cwd: str | None = None) -> Iterator[Fact]:
    """Of any item but a message."""
    kind = name(item.get("type")) or ""
    call_id = name(item.get("call_id"), item.get("id"))
    if kind in CALLS or kind == "mcp_call":
        arguments = unpacked(next((item[key] for key in _ARGUMENTS if key in item), None))
        cwd = name(mapping(arguments).get("workdir"), mapping(arguments).get("working_directory"), cwd)
        tool = _tool(item, kind)
        yield Called(ref=call_id or "", call_id=call_id, tool=tool, arguments=arguments, line=line, time=time, cwd=cwd)
    if kind in RESULTS and item.get("status") in ("in_progress", "incomplete"):
        yield Noted(line, f"a result that is marked {item['status']} is left out, so its call has no outcome")
    # The provider makes an MCP call itself, so one item holds its result too.
    elif kind in RESULTS or (kind == "mcp_call" and (item.get("error") or item.get("output") is not None)):
        output = item.get("error") or item.get("output")
        status, message = _ending(output)
        if status == "succeeded" and (item.get("error") or flags_error(item)):
            status = "failed"
        yield Answered(ref=call_id or "", status=status, output=output, message=message, line=line, time=time)
    elif kind == "reasoning":
        if said := text(item.get("summary")) or text(item.get("content")):
            yield Said(said, time)
    elif kind not in (*CALLS, "mcp_call") and (kind.endswith("_call") or "arguments" in item):
        yield Noted(
            line, f"an item of the type {label(kind)!r} is no call to one of the agent's tools, and is left out"
        )


def _tool(item: dict[str, Any], kind: str) -> str:
    tool = name(item.get("name")) or ("" if kind in _NAMED else kind.removesuffix("_call"))
    if server := name(item.get("server_label")):
        return f"mcp__{server}__{tool}"
    namespace = name(item.get("namespace")) or ""
    return f"{namespace.removesuffix('__')}__{tool}" if namespace.startswith("mcp__") else tool


def _ending(output: Any) -> tuple[Ending, str]:
    for command in map(mapping, items(output)):
        outcome = mapping(command.get("outcome"))
        if outcome.get("type") == "timeout" or outcome.get("exit_code"):
            return "timed_out" if outcome.get("type") == "timeout" else "failed", text(command.get("stderr"))
    wrapper = mapping(unpacked(output))
    code = name(mapping(wrapper.get("metadata")).get("exit_code"))
    message = text(wrapper.get("output", wrapper.get("content"))) or text(output)
    header = _BODY.split(message[:2000], 1)[0]
    if code is None and (found := _EXIT_CODE.search(header)):
        code = found[1]
    ran = code == "0" or _PROCESS.search(header) or message.startswith("Script completed")
    if not ran and _REFUSED.match(message[:2000]):
        return "denied", message
    if not ran and _ABORTED.match(message):
        return "cancelled", message
    if code not in (None, "0") or wrapper.get("success") is False or (not ran and _FAILED.match(message)):
        return "failed", message
    return "succeeded", message
