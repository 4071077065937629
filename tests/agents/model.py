"""A model that follows scripts, behind Anthropic's Messages API and OpenAI's Responses API.

A script is the steps that answer one prompt. The ids of its calls are derived from where they stand in it, so the
conversation that an agent sends shows how far it has got, and one model serves an agent and its sub-agents.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_MOST_ROUNDS = 40
_USAGE = {"input_tokens": 20, "output_tokens": 5}


class Model(ThreadingHTTPServer):
    def __init__(self, port, scripts, name):
        """`scripts` has the user's prompt first. `name` keeps these ids apart from those of earlier prompts."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.scripts, self.name, self.replies = scripts, name, count()
        self.calls, self.offered = {}, set()

    def next_calls(self, conversation):
        text = json.dumps(conversation)
        for number, (prompt, steps) in enumerate(self.scripts.items()):
            if prompt in text:
                return self._next_step(f"{self.name}s{number}", steps, text)
        return {}

    def _next_step(self, script, steps, text):
        for number, step in enumerate(steps):
            for again in range(_MOST_ROUNDS if step["until"] else 1):
                stem = f"toolu_{script}t{number}r{again}c"
                if stem not in text and not (step["until"] and step["until"] in text):
                    calls = {f"{stem}{index}": call for index, call in enumerate(step["calls"])}
                    self.calls |= {call_id: {**call, "told": None} for call_id, call in calls.items()}
                    return calls
        return {}

    def hear(self, request):
        """Keep what the agent said of each call, and the tools that it offers."""
        for part in _objects(request):
            kind = str(part.get("type"))
            if kind == "tool_result" or kind.endswith("_call_output"):
                if call := self.calls.get(part.get("tool_use_id") or part.get("call_id")):
                    said = part.get("content", part.get("output"))
                    texts = [said] if isinstance(said, str) else [block.get("text", "") for block in said or ()]
                    call["told"] = "".join(texts)
            elif "input_schema" in part:
                self.offered.add(part["name"])


def _objects(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(inner)


def _messages(reply_id, request, calls):
    message = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "model": request["model"]}
    yield "message_start", {"message": {**message, "content": [], "usage": _USAGE}}
    for index, (call_id, call) in enumerate(calls.items() or [(None, None)]):
        if call:
            block = {"type": "tool_use", "id": call_id, "name": call["tool"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "That is all."}
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": _USAGE}
    yield "message_stop", {}


def _responses(reply_id, request, calls):
    response = {"id": f"resp_{reply_id}"}
    yield "response.created", {"response": response}
    for call_id, call in calls.items():
        item = {"call_id": call_id, "name": call["tool"], "namespace": call["namespace"]}
        if isinstance(call["input"], str):
            item |= {"type": "custom_tool_call", "input": call["input"]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call["input"])}
        yield "response.output_item.done", {"item": item}
    if not calls:
        text = [{"type": "output_text", "text": "That is all."}]
        item = {"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": text}
        yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {**response, "usage": {**_USAGE, "total_tokens": sum(_USAGE.values())}}}


_APIS = {"/v1/messages": ("messages", _messages), "/v1/responses": ("input", _responses)}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (path := self.path.partition("?")[0]) not in _APIS:
            self.send_error(404)
            return
        request, (field, events), model = json.loads(body), _APIS[path], self.server
        model.hear(request)
        stream = events(f"{model.name}n{next(model.replies)}", request, model.next_calls(request[field]))
        data = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n" for kind, rest in stream)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *arguments):
        """Its stderr is for the agent's words."""
