"""The messages in a server's HTTP response, which is JSON or a stream of events."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx

from ledger._runtime.callers import log
from ledger.adapters._mcp import wire
from ledger.adapters._mcp.wire import Message

STREAM = "text/event-stream"


@dataclass(slots=True)
class Place:
    """How far an event stream was read."""

    event_id: bytes = b""
    retry_seconds: float = 1


def is_stream(response: httpx.Response) -> bool:
    return str(response.headers.get("content-type", "")).lower().startswith(STREAM)


async def messages_in(response: httpx.Response, place: Place) -> AsyncIterator[Message]:
    if is_stream(response):
        async for data in _events(response.aiter_bytes(), place):
            if not (messages := _parsed(data)):
                log.warning("the server sent an event that is not JSON: %r", data[:200])
            for message in messages:
                yield message
        return
    # Some servers keep a JSON body open, and write a message on each line. Other JSON is whole only at its end.
    held, by_lines = bytearray(), True
    async for chunk in response.aiter_bytes():
        for piece in chunk.splitlines(keepends=True) if by_lines else [chunk]:
            held += piece
            if by_lines and piece.endswith(b"\n") and not held.isspace():
                if by_lines := bool(messages := _parsed(bytes(held))):
                    held.clear()
                for message in messages:
                    yield message
        if len(held) > wire.MAX_BYTES:
            raise ValueError("a message is too large")
    for message in _parsed(bytes(held)):
        yield message


def _parsed(data: bytes) -> list[Message]:
    try:
        parsed = wire.parse(data)
    except ValueError:
        return []
    return parsed if isinstance(parsed, list) else [parsed]


async def _events(chunks: AsyncIterator[bytes], place: Place) -> AsyncIterator[bytes]:
    """The data of each server-sent event. httpx's own lines would also end at characters that JSON text may hold."""
    line, data, after_return, event_id = bytearray(), [], False, place.event_id
    async for chunk in chunks:
        first, *others = re.split(rb"\r\n|\r|\n", chunk.removeprefix(b"\n") if after_return else chunk)
        after_return = chunk.endswith(b"\r")
        line += first
        if len(line) > wire.MAX_BYTES:
            raise ValueError("an event is too large")
        for following in others:
            name, _, value = bytes(line).partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data":
                data.append(value)
            elif name == b"id":
                event_id = value
            elif name == b"retry" and value.isdigit():
                place.retry_seconds = max(int(value[:9]) / 1000, 0.05)
            elif not line:
                place.event_id = event_id  # Not before, or an event that is cut short would not be sent again.
                if any(data):
                    yield b"\n".join(data)
                data = []
            line = bytearray(following)
