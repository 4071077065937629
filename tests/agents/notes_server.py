"""An MCP server on stdio with one tool, which writes a file. Without the SDK it starts before an agent asks for it."""

import json
import sys
from pathlib import Path

_TOOL = {
    "name": "save-note",
    "description": "Save a note.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def answer(method, given):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        return {"result": {"protocolVersion": given["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [_TOOL]}}
    if method == "tools/call":
        Path(given["arguments"]["path"]).write_text("a note")
        return {"result": {"content": [{"type": "text", "text": "Saved."}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params"))}
            print(json.dumps(reply), flush=True)
