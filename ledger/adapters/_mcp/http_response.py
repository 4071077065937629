"""An HTTP response that carries a stream of messages: as JSON if the reply comes first, and otherwise as events."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ledger.adapters._mcp import wire
from ledger.adapters._mcp.http_sessions import Stream
from ledger.adapters._mcp.wire import Message, part

_KEEP_ALIVE_SECONDS = 15
_BAD_REQUESTS = (wire.PARSE_ERROR, wire.INVALID_REQUEST, wire.HEADER_MISMATCH, wire.NO_CAPABILITY, wire.NO_SUCH_VERSION)


def json_response(reply: Message, headers: dict[str, str] | None = None, *, modern: bool = False) -> Response:
    code = part(reply.body, "error").get("code")
    status = 400 if code in _BAD_REQUESTS else 200
    if modern and code == wire.METHOD_NOT_FOUND:
        status = 404
    return Response(reply.text, reply.status or status, headers, "application/json")


class Streamed(Response):
    def __init__(
        self,
        stream: Stream,
        headers: dict[str, str],
        on_end: Callable[[], object],
        *,
        events: bool,
        post: Message | None,
    ) -> None:
        """`events` is whether the client accepts them. Without a `post`, the response is a session's own stream."""
        self._stream, self._extra, self._on_end = stream, headers, on_end
        self._events, self._post = events, post

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._stream.put_nowait(None)

        watching = asyncio.create_task(watch())
        try:
            await self._respond(scope, receive, send)
        finally:
            watching.cancel()
            self._on_end()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        streaming = False
        async for message in self._messages():
            if not streaming and message and message.method is None and self._post:
                return await json_response(message, self._extra, modern=self._post.modern)(scope, receive, send)
            if not self._events:
                continue
            if not streaming:
                streaming = True
                headers = {"content-type": "text/event-stream", "cache-control": "no-store", **self._extra}
                raw = [(name.encode(), value.encode()) for name, value in headers.items()]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
            event = f"event: message\ndata: {message.text}\n\n" if message else ": waiting\n\n"
            await send({"type": "http.response.body", "body": event.encode(), "more_body": True})
        if streaming:
            return await send({"type": "http.response.body", "body": b""})
        return await Response(status_code=202)(scope, receive, send)

    async def _messages(self) -> AsyncIterator[Message | None]:
        """None stands for a silence, which must be broken before the client gives up."""
        if self._post is None:
            yield None
        while True:
            message = None
            with suppress(TimeoutError):
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    if (message := await self._stream.get()) is None:
                        return
            yield message
