"""The HTTP headers that mirror a request's body in the revisions without a handshake."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from ledger.adapters._mcp.wire import CALL, VERSION_KEY, Message, part

VERSION, SESSION, PARAM = "mcp-protocol-version", "mcp-session-id", "mcp-param-"
_NAMED_BY = {
    CALL: "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def encode(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not _WRAPPED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _decode(header: str | None) -> str | None:
    wrapped = _WRAPPED.fullmatch(header or "")
    try:
        return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else header
    except ValueError:
        return None


def routing(request: Message) -> dict[str, str]:
    """What the headers must say, before encoding."""
    values = {
        VERSION: request.meta.get(VERSION_KEY),
        "mcp-method": request.method,
        "mcp-name": request.params.get(_NAMED_BY.get(request.method or "", "")),
    }
    return {name: value for name, value in values.items() if isinstance(value, str)}


def parameters(schema: dict[str, Any], arguments: Any) -> dict[str, str | None]:
    """What each `Mcp-Param-*` header that the schema declares must say. None means that it must be absent."""
    values: dict[str, str | None] = {}
    pending = [(schema, arguments)]
    for shape, value in pending:
        if isinstance(token := shape.get("x-mcp-header"), str) and _TOKEN.fullmatch(token):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            values[PARAM + token.lower()] = text if isinstance(value, str | int | float) else None
        properties = part(shape, "properties")
        pending += [(part(properties, key), value.get(key) if isinstance(value, dict) else None) for key in properties]
    return values


def mismatch(expected: Mapping[str, str | None], given: Mapping[str, str]) -> str | None:
    for name, value in expected.items():
        said = _decode(given.get(name))
        agrees = name not in given if value is None else said is not None and _whole(said) == _whole(value)
        if not agrees:
            return f"the {name} header does not agree with the request's body"
    return None


def _whole(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)
