"""Finding what a server might read otherwise than the policy does. None of it is forwarded."""

from collections.abc import Collection
from typing import Any

from ledger._json_schema import alternatives
from ledger.adapters._mcp.wire import CALL, Message, Repeating, is_id, part

_ENVELOPE = ("jsonrpc", "id", "method", "params", "result", "error")
_CALL_PARAMS = ("name", "arguments", "_meta", "task", "requestState", "inputResponses")
_ITEMS = ("items", "prefixItems")


def _folded(text: str) -> str:
    # Go and .NET match names in any case, and C ends a name at NUL.
    return text.partition("\0")[0].strip().upper().casefold()


def _lookalike(keys: Collection[str], names: Collection[str]) -> str | None:
    folded = {_folded(name): name for name in names}
    for key in keys:
        if key not in names and (name := folded.get(_folded(key))) is not None:
            return f"the key {key!r:.80} could be taken for {name!r:.80}"
    return None


def may_be_call(message: Message) -> bool:
    """Whether any reader could take it for a `tools/call`."""
    pairs = message.body.pairs if isinstance(message.body, Repeating) else message.body.items()
    return any(_folded(key) == "method" and isinstance(value, str) and _folded(value) == CALL for key, value in pairs)


def flaw(message: Message) -> str | None:
    """Why a client's message may not go on."""
    body = message.body
    if isinstance(body, Repeating):
        return "the message has a key twice"
    if problem := _lookalike(body, _ENVELOPE):
        return problem
    is_reply = "result" in body or "error" in body
    if "method" not in body:
        return None if is_reply else "this is not a JSON-RPC message"
    if message.method is None or is_reply:
        return "a request needs a method as text, and has no result or error"
    if "id" in body and not is_id(message.id):
        return "a request's id must be text or an integer"
    return _call_flaw(message) if may_be_call(message) else None


def _call_flaw(message: Message) -> str | None:
    if message.method != CALL:
        return f"the method must be spelled {CALL!r}"
    if not message.is_request:
        return "a call needs an id, or its outcome could not be known"
    values: list[Any] = [message.params]
    for value in values:
        if isinstance(value, Repeating):
            return "an object in the call has a key twice"
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return _lookalike(message.params, _CALL_PARAMS)


def misspelled_argument(arguments: Any, schema: dict[str, Any]) -> str | None:
    """Names a key, at any depth, that the schema does not declare but that a lax server would take for one."""
    pending: list[tuple[Any, list[Any]]] = [(arguments, [schema])]
    for value, schemas in pending:
        shapes = list(filter(None, alternatives(schemas, schema))) if isinstance(value, dict | list) else []
        if shapes and isinstance(value, list):
            pending += [(item, [shape.get(key) for shape in shapes for key in _ITEMS]) for item in value]
        elif shapes:
            if problem := _lookalike(value, {name for shape in shapes for name in part(shape, "properties")}):
                return problem
            for key, item in value.items():
                inner = [part(shape, "properties").get(key, shape.get("additionalProperties")) for shape in shapes]
                pending.append((item, inner))
    return None
