"""One story in each format: a read that works, a command that fails, and a write that gets no result."""

import json

from ledger._domain.action import fold_actions

CALLS = [
    ("Read", {"file_path": "é.txt"}, "hello"),
    ("Bash", {"command": "make"}, "Error: no rule"),
    ("Write", {}, None),
]
NOON = "2026-01-01T12:00:00Z"


def entry(kind, content, uuid, **more):
    message = {"role": kind, "content": content}
    return {"type": kind, "sessionId": "s", "uuid": uuid, "timestamp": NOON, "message": message, **more}


def use(call_id, tool="Write", arguments=None, **more):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments or {}}
    return entry("assistant", [block], f"use-{call_id}", **more)


def result(call_id, output, error=False, **more):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": error}
    return entry("user", [block], f"result-{call_id}", **more)


def claude_code():
    records = [entry("user", "Build it", "u"), entry("assistant", [{"type": "text", "text": "Look first"}], "a")]
    for tool, arguments, output in CALLS:
        records += [use(tool, tool, arguments), *([result(tool, output, tool == "Bash")] if output else [])]
    return records


def codex():
    items = [{"role": "user", "content": "Build it"}, {"role": "assistant", "content": "Look first"}]
    for tool, arguments, output in CALLS:
        items.append({"type": "function_call", "call_id": "0", "name": tool, "arguments": json.dumps(arguments)})
        if output:
            said = f"Exit code: {int(tool == 'Bash')}\nOutput:\n{output}"
            items.append({"type": "function_call_output", "call_id": "0", "output": said})
    return [{"type": "session_meta", "payload": {"id": "s"}}, *({"type": "response_item", "payload": i} for i in items)]


def chat():
    messages = [{"role": "user", "content": "Build it"}, {"role": "assistant", "content": "Look first"}]
    for tool, arguments, output in CALLS:
        call = {"id": "0", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages += [{"role": "tool", "tool_call_id": "0", "content": output}] if output else []
    return messages


def anthropic():
    return [record["message"] for record in claude_code()]


def atif(*more, session="s"):
    steps = [{"source": "user", "message": "Build it"}]
    for tool, arguments, output in CALLS:
        calls, results = [{"function_name": tool, "arguments": arguments}], [{"content": output}] if output else []
        steps.append(
            {"source": "agent", "message": "Look first", "tool_calls": calls, "observation": {"results": results}}
        )
    return [{"schema_version": "ATIF-v1.7", "session_id": session, "agent": {"name": "a"}, "steps": [*steps, *more]}]


def span(number, parent, attributes, **more):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    ids = {"traceId": "ab" * 16, "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str(10**18 + number), "endTimeUnixNano": str(10**18 + 10**9)}
    body = {**ids, **times, "name": "s", "attributes": pairs, **more}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [body]}]}]}


def otlp():
    """A span is always finished, so this one has no third call."""
    model = {
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Build it"}]}])
    }
    records = [span(2, 1, {**model, "llm.output_messages.0.message.content": "Look first"})]
    for number, (tool, arguments, output) in enumerate(CALLS[:2], 3):
        said = {"tool.name": tool, "input.value": json.dumps(arguments), "output.value": output}
        records.append(
            span(number, 1, {"openinference.span.kind": "TOOL", **said}, status={"code": 2 * (tool == "Bash")})
        )
    return [*records, span(1, 0, {"gen_ai.operation.name": "invoke_agent"})]


FORMATS = [claude_code, codex, chat, anthropic, atif, otlp]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(records))
    return path


def events(ledger, kind):
    return list(ledger._store.read(topics=[kind], content=True))


def calls(ledger):
    return list(fold_actions(ledger._store.read(content=True)).values())


def statuses(ledger):
    return [call.status("9999") for call in calls(ledger)]
