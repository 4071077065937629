"""JSON-RPC messages as text. They are read to be routed, and go on as they were written."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

CALL = "tools/call"
CANCELLED = "notifications/cancelled"
RESERVED = "io.modelcontextprotocol/"
VERSION_KEY = f"{RESERVED}protocolVersion"
MAX_BYTES = 256 * 1024 * 1024

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
HEADER_MISMATCH, NO_CAPABILITY, NO_SUCH_VERSION = -32020, -32021, -32022

# Readers differ on what ends a line, so a message that held one of these could be read as several.
_LINE_ENDS = (("\r", " "), ("\n", " "), ("\x85", "\\u0085"), ("\u2028", "\\u2028"), ("\u2029", "\\u2029"))
_BETWEEN = re.compile(r"[ \t\r\n,:]*")


class OverlyPreciseNumber:
    """Stands for a number that a float would round. The pipeline refuses it, so no policy judges the rounded one."""


class Repeating(dict[str, Any]):
    """An object that has a key twice. Readers differ on which one counts."""

    pairs: list[tuple[str, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        found = Repeating(found)
        found.pairs = pairs
    return found


def _fraction(text: str) -> float | OverlyPreciseNumber:
    number = float(text)
    with suppress(ArithmeticError):
        if math.isinf(number) or Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
            return number
    return OverlyPreciseNumber()


_CAREFUL = json.JSONDecoder(object_pairs_hook=_object, parse_float=_fraction)
_PLAIN = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Message:
    text: str
    """On one line."""
    body: dict[str, Any]
    """Empty unless the text is an object."""
    headers: Mapping[str, str] | None = None
    """The `Mcp-Param-*` headers that go with it over HTTP, by lower-case name."""
    status: int | None = None
    """The HTTP status that it came with."""

    @property
    def id(self) -> Any:
        return self.body.get("id")

    @property
    def method(self) -> str | None:
        method = self.body.get("method")
        return method if isinstance(method, str) else None

    @property
    def is_request(self) -> bool:
        return "method" in self.body and "id" in self.body

    @property
    def params(self) -> dict[str, Any]:
        return part(self.body, "params")

    @property
    def meta(self) -> dict[str, Any]:
        return part(self.params, "_meta")

    @property
    def result(self) -> dict[str, Any]:
        return part(self.body, "result")

    @property
    def modern(self) -> bool:
        """It is of a revision that has no handshake."""
        return VERSION_KEY in self.meta and self.method != "initialize"

    def having(self, path: Sequence[str], value: Any) -> "Message":
        """With one member replaced, and all other text as it was."""
        text = _spliced(self.text, 0, path, json.dumps(value))
        return replace(self, text=text, body=_PLAIN.decode(text))


Send = Callable[[Message], None]


def part(holder: Any, key: str) -> dict[str, Any]:
    found = holder.get(key) if isinstance(holder, dict) else None
    return found if isinstance(found, dict) else {}


def parse(data: bytes, *, careful: bool = False) -> Message | list[Message]:
    """One message or a batch, or `ValueError`. `careful` marks what readers could differ on."""
    text = data.decode(errors="strict" if careful else "replace")
    try:
        value = (_CAREFUL if careful else _PLAIN).decode(text)
        if not isinstance(value, list):
            return _message(text, value)
        spans = _members(text, text.index("["))
        return [_message(text[start:end], item) for item, (start, end) in zip(value, spans, strict=True)]
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _message(text: str, value: Any) -> Message:
    text = text.strip()
    for line_end, harmless in _LINE_ENDS:
        text = text.replace(line_end, harmless)
    return Message(text, value if isinstance(value, dict) else {})


def _members(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where each item of a valid array lies, or each key and each value of a valid object."""
    end = opening + 1
    while text[start := _BETWEEN.match(text, end).end()] not in "]}":  # type: ignore[union-attr]
        end = _PLAIN.raw_decode(text, start)[1]
        yield start, end


def _spliced(text: str, opening: int, path: Sequence[str], value: str) -> str:
    spans = _members(text, opening)
    start, end = {json.loads(text[slice(*key)]): next(spans) for key in spans}[path[0]]
    return _spliced(text, start, path[1:], value) if path[1:] else text[:start] + value + text[end:]


def compose(**members: Any) -> Message:
    body = {"jsonrpc": "2.0", **members}
    return Message(json.dumps(body, separators=(",", ":")), body)


def error(request_id: Any, code: int, message: str) -> Message:
    return compose(id=request_id if is_id(request_id) else None, error={"code": code, "message": message})


def tool_error(request: Message, text: str) -> Message:
    """A result that tells the model why the call did not succeed."""
    return tool_result(request, {"content": [text_block(text)], "isError": True})


def tool_result(request: Message, result: dict[str, Any]) -> Message:
    return compose(id=request.id, result={**result, "resultType": "complete"} if request.modern else result)


def text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def complaint(body: dict[str, Any]) -> str | None:
    """What went wrong, by the `error` or the tool's `result` that a reply or a task holds."""
    if body.get("error") is not None:
        problem = part(body, "error")
        code = f" (JSON-RPC error {problem['code']})" if "code" in problem else ""
        return f"{problem.get('message') or 'the server reported an error'}{code}"
    if (result := part(body, "result")).get("isError"):
        blocks = result["content"] if isinstance(result.get("content"), list) else []
        texts = [block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)]
        return "\n".join(texts) or "the tool reported an error"
    return None


def is_id(value: Any) -> bool:
    return type(value) in (str, int)
