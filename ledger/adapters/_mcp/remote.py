"""A streamable HTTP server."""

import asyncio
import re
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from ledger._runtime.callers import log
from ledger.adapters._mcp import headers, wire
from ledger.adapters._mcp.addresses import is_loopback
from ledger.adapters._mcp.link import Flight, Link, Lost
from ledger.adapters._mcp.wire import Message

_STREAM = "text/event-stream"
_SHORT_SECONDS = 10
_RECONNECTIONS = 3


@dataclass(slots=True)
class _Place:
    """How far an event stream was read."""

    event_id: bytes = b""
    retry_seconds: float = 1


class Remote:
    def __init__(self, url: str, extra_headers: Mapping[str, str], link: Link) -> None:
        self._url = url
        self._link = link
        self._client = httpx.AsyncClient(
            headers={"accept": f"application/json, {_STREAM}", **extra_headers},
            timeout=httpx.Timeout(None, connect=_SHORT_SECONDS),
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_loopback(httpx.URL(url).host),
        )
        self._session: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._posts: dict[Flight, asyncio.Task[None]] = {}
        self._barrier: asyncio.Task[None] | None = None

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def send(self, message: Message, flight: Flight | None = None) -> None:
        task = self._spawn(self._post(message, flight, self._barrier))
        if flight:
            self._posts[flight] = task
            task.add_done_callback(lambda _: self._posts.pop(flight))
        # Requests run side by side, but none may overtake the handshake.
        if message.method in ("initialize", "notifications/initialized"):
            self._barrier = task

    def cancel(self, flight: Flight, notice: Message) -> None:
        if not flight.sent.modern:
            self.send(notice)
        elif task := self._posts.get(flight):
            task.cancel()
            self._link.land(flight, Lost("the request was cancelled"))

    async def _post(self, message: Message, flight: Flight | None, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        mirrored = {name: headers.encode(value) for name, value in headers.routing(message).items()}
        sent = {"content-type": "application/json", **(mirrored if message.modern else self._session)}
        sent.update(message.headers or {})
        lost, place = Lost("the server's response ended without a reply"), _Place()
        try:
            async with self._client.stream("POST", self._url, content=message.text.encode(), headers=sent) as response:
                if message.method == "initialize" and headers.SESSION in response.headers:
                    self._session[headers.SESSION] = response.headers[headers.SESSION]
                if response.status_code == 404 and headers.SESSION in sent:
                    self._link.end("the server has ended the session")
                elif flight:
                    await self._read(response, flight, place)
                if not response.is_success:
                    lost = Lost(f"the server answered with HTTP status {response.status_code}")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            lost = Lost(f"the server could not be reached: {error or 'no answer'}", sent=False)
        except (httpx.HTTPError, ValueError) as error:
            lost = Lost(f"the connection to the server broke ({type(error).__name__})")
        if flight:
            if place.event_id and not message.modern:
                await self._follow(flight, place)
            self._link.land(flight, lost)
        elif message.method == "notifications/initialized":
            self._spawn(self._follow(None, place))

    async def _follow(self, flight: Flight | None, place: _Place) -> None:
        """Resume a request's stream, or hold the session's own. A request is never sent a second time."""
        failures = 0
        while failures < _RECONNECTIONS and (flight is None or self._link.flying(flight)):
            if flight:
                await asyncio.sleep(place.retry_seconds)
            resume = {"last-event-id": place.event_id.decode(errors="replace")} if place.event_id else {}
            failures += 1
            with suppress(httpx.HTTPError, ValueError):
                async with self._client.stream("GET", self._url, headers={**self._session, **resume}) as response:
                    if not (response.is_success and _is_stream(response)):
                        return
                    failures = 0
                    await self._read(response, flight, place)
            if not flight:
                await asyncio.sleep(place.retry_seconds)

    async def _read(self, response: httpx.Response, flight: Flight | None, place: _Place) -> None:
        if not _is_stream(response):
            self._take(await response.aread(), flight, response.status_code)
            return
        async for data in _events(response.aiter_bytes(), place):
            self._take(data, flight, None)
            if flight and not self._link.flying(flight):
                return

    def _take(self, data: bytes, flight: Flight | None, status: int | None) -> None:
        try:
            parsed = wire.parse(data)
        except ValueError:
            if status is None:
                log.warning("the server sent an event that is not JSON: %r", data[:200])
            return
        for message in parsed if isinstance(parsed, list) else [parsed]:
            if flight and flight.sent.method == "initialize" and "protocolVersion" in message.result:
                self._session[headers.VERSION] = headers.encode(str(message.result["protocolVersion"]))
            if flight and status and isinstance(problem := message.body.get("error"), dict):
                # Whatever id a refusal bears, it answers this POST.
                if message.id != flight.sent.id:
                    message = wire.compose(id=flight.sent.id, error=problem)
            elif "jsonrpc" not in message.body:
                continue
            self._link.receive(replace(message, status=status), flight)

    async def close(self) -> None:
        # A notice of cancellation may still be on its way out.
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.2)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if headers.SESSION in self._session:
            with suppress(httpx.HTTPError, ValueError):
                await self._client.delete(self._url, headers=self._session, timeout=1)
        await self._client.aclose()


def _is_stream(response: httpx.Response) -> bool:
    return str(response.headers.get("content-type", "")).lower().startswith(_STREAM)


async def _events(chunks: AsyncIterator[bytes], place: _Place) -> AsyncIterator[bytes]:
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
