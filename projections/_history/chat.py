"""A run as chat messages in OpenAI's shape. A chat that was imported comes back as it went in, less its secrets."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import orjson

from ledger._domain import shapes
from ledger._domain.action import Action
from projections._history.conversation import Spoken, conversation
from projections._history.fold import History, output_of

Message = dict[str, Any]
Part = Spoken | Action

NO_RESULT = "[no result was recorded]"


def chat_of(history: History, now: str) -> list[Message]:
    """Of the run alone, without its children. One that did not come as a chat is completed, so that an API takes it."""
    if history.started.said("source", {}).get("format") == "chat":
        return _recorded(history, now, no_result=None)
    chat = [_well_formed(message) for message in _recorded(history, now, NO_RESULT)]
    opening = next((place for place, message in enumerate(chat) if message["role"] != "system"), None)
    task = history.started.said("task")
    # A program that records no prompt has still said what it was asked.
    if task and opening is not None and not any(message["role"] == "user" for message in chat):
        chat.insert(opening, {"role": "user", "content": task})
    return chat


def _well_formed(message: Message) -> Message:
    """Only a message with calls may lack content, and arguments are a JSON object, even those of a free-form tool."""
    if not (calls := message.get("tool_calls")):
        return message | {"content": message.get("content") or ""}
    for function in (call.get("function") or {} for call in calls):
        if isinstance(spelled := function.get("arguments"), str) and not isinstance(given := parsed(spelled), dict):
            function["arguments"] = shapes.spelled({"input": given})
    return message


def parsed(arguments: Any) -> Any:
    """A call's arguments as a value, or as they stand if they are no JSON."""
    try:
        return orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return arguments


def _recorded(history: History, now: str, no_result: str | None) -> list[Message]:
    """`no_result` answers a call whose outcome is not known."""
    parts = deque(part for part in conversation(history, shapes=True) if _counts(part, history))
    placed = {call.id for part in parts if isinstance(part, Spoken) and part.role == "tool" for call in part.calls}
    chat: list[Message] = []
    while parts:
        first = parts[0]
        if isinstance(first, Spoken) and first.shape:
            parts.popleft()
            own = list(_shaped(parts, first.shape["parts"]))
            chat.append(_filled(first, own, now))
        elif isinstance(first, Spoken) and first.role != "assistant":
            own = [parts.popleft()]
            chat.append({"role": first.role, "content": first.text})
        else:
            own = list(_response(parts))
            chat.append(_assistant(own))
        for call in (part for part in own if isinstance(part, Action) and part.id not in placed):
            if (result := _result(call, now)) is not None or no_result:
                told = no_result if result is None else result
                chat.append(shapes.tool_message(_id(call), call.started.tool_id, told or ""))
    return chat


def _counts(part: Part, history: History) -> bool:
    if isinstance(part, Action):
        return part.same_as not in history.calls
    return bool(part.shape if getattr(part.event, "shaping", None) else part.text)


def _shaped(parts: deque[Part], count: int) -> Iterator[Part]:
    for _ in range(count):
        if parts and not (isinstance(parts[0], Spoken) and parts[0].shape):
            yield parts.popleft()


def _response(parts: deque[Part]) -> Iterator[Part]:
    """Its thinking, its text, and the calls that it made before any of them had ended."""
    for thinking in (True, False):
        first = parts[0] if parts else None
        if isinstance(first, Spoken) and first.role == "assistant" and first.thinking == thinking and not first.shape:
            yield parts.popleft()
    ended = float("inf")
    while parts and isinstance(call := parts[0], Action) and (call.started.position or 0) < ended:
        if call.ended and call.ended.position:
            ended = min(ended, call.ended.position)
        yield parts.popleft()


def _assistant(own: Sequence[Part]) -> Message:
    said = {part.thinking: part.text for part in own if isinstance(part, Spoken)}
    calls = [shapes.tool_call(_id(one), one.started.tool_id, _input(one)) for one in own if isinstance(one, Action)]
    return shapes.assistant_message(said.get(False), said.get(True), calls)


def _id(call: Action) -> str:
    return call.started.tool_call_id or call.id


def _input(call: Action) -> Any:
    return call.started.said("input")


def _output(call: Action) -> Any:
    return output_of(call.answer) if call.answer else None


def _result(call: Action, now: str) -> str | None:
    if call.status(now) in ("pending", "running", "unknown"):
        return None
    output, failure = _text(_output(call)), call.failure(now)
    # A log's output is all that its model was told.
    if failure is None or (output and call.started.provenance == "imported"):
        return output
    error = failure.message or failure.code
    return output if error in output else f"{error}\n{output}".strip()


def _text(output: Any) -> str:
    if output is None or isinstance(output, str):
        return output or ""
    blocks = output if isinstance(output, list) else []
    if blocks and all(isinstance(one, dict) and isinstance(one.get("text"), str) and len(one) <= 2 for one in blocks):
        return "\n".join(block["text"] for block in blocks)
    return json.dumps(output, ensure_ascii=False)


def _filled(shaping: Spoken, own: Sequence[Part], now: str) -> Message:
    """A hole stays null if what filled it is not on record, or if a secret stood in its path."""
    message: Message = deepcopy(shaping.shape["message"])
    for path, *filling in shaping.shape["holes"]:
        try:
            holder: Any = message
            for step in path[:-1]:
                holder = holder[step]
            holder[path[-1]] = _filling(shaping, own, filling, now)
        except (LookupError, TypeError):
            continue
    return message


def _filling(shaping: Spoken, own: Sequence[Part], filling: list[Any], now: str) -> Any:
    match filling:
        case ["text", number, *lines]:
            text = [part.text or "" for part in own if isinstance(part, Spoken)][number]
            return "\n".join(text.split("\n")[slice(*lines)]) if lines else text
        case ["input", number, spelling]:
            call = [part for part in own if isinstance(part, Action)][number]
            return shaping.shape.get("spelled", {}).get(str(number)) or shapes.spelled(_input(call), spelling)
    output = _output(shaping.calls[0])
    return _result(shaping.calls[0], now) if output is None else output
