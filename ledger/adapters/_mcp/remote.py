"""The connection to a streamable HTTP server, and its sessions."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import httpx

from ledger._runtime.callers import log
from ledger.adapters._mcp import headers, wire
from ledger.adapters._mcp.addresses import is_loopback
from ledger.adapters._mcp.handshake import Handshake
from ledger.adapters._mcp.http_reading import STREAM, Place, is_stream, messages_in
from ledger.adapters._mcp.link import Flight, Link, Lost, new_id
from ledger.adapters._mcp.wire import Message

T = TypeVar("T")
_SHORT_SECONDS = 10
_RECONNECTIONS = 3
_INITIALIZED = "notifications/initialized"
_ENDED = "the server had ended the session"

_Headers = dict[str, str]
"""Those that name one session with the server. Each session has a dictionary of its own, and is known by it."""


class Remote:
    def __init__(self, url: str, extra_headers: Mapping[str, str], link: Link) -> None:
        self._url = url
        self._link = link
        self._client = httpx.AsyncClient(
            headers={"accept": f"application/json, {STREAM}", **extra_headers},
            timeout=httpx.Timeout(None, connect=_SHORT_SECONDS),
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_loopback(httpx.URL(url).host),
        )
        self._session: _Headers = {}
        self._handshake: Handshake | None = None
        self._renewal: asyncio.Task[str | None] | None = None
        self._questions: dict[str, tuple[_Headers, Any]] = {}
        """The server's open requests, by the id that the client was given: the session that asked, and its own id."""
        self._tasks: set[asyncio.Task[Any]] = set()
        self._posts: dict[Flight, asyncio.Task[None]] = {}
        self._barrier: asyncio.Task[None] | None = None

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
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
        if message.method in ("initialize", _INITIALIZED):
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
        if message.method == "initialize":
            self._session = {}
        session = {} if message.modern else self._session
        if message.method is None and (question := self._questions.pop(str(message.id), None)):
            session, message = question[0], message.having(["id"], question[1])
        lost = await self._deliver(message, flight, session)
        if flight is None:
            if message.method == _INITIALIZED:
                self._spawn(self._follow(None, session, Place()))
            return
        if lost is None:
            if trouble := await self._replace(session):
                lost = Lost(f"{_ENDED}, and a new one could not be started: {trouble}", sent=False)
            elif message.method == wire.CALL:
                # It was judged by what the old session listed, so sending it again is not for us to decide.
                lost = Lost(_ENDED, sent=False, renewed=True)
            else:
                lost = await self._deliver(message, flight, self._session)
        self._link.land(flight, lost or Lost(_ENDED, sent=False))

    def _posting(self, message: Message, session: _Headers) -> AbstractAsyncContextManager[httpx.Response]:
        mirrored = {name: headers.encode(value) for name, value in headers.routing(message).items()}
        sent = {"content-type": "application/json", **(mirrored if message.modern else session)}
        sent.update(message.headers or {})
        return self._client.stream("POST", self._url, content=message.text.encode(), headers=sent)

    async def _deliver(self, message: Message, flight: Flight | None, session: _Headers) -> Lost | None:
        """Why no reply came, in case none did. None if the server turned the message away for its ended session."""
        lost, place = Lost("the server's response ended without a reply"), Place()
        try:
            async with self._posting(message, session) as response:
                if response.status_code == 404 and headers.SESSION in session:
                    return None
                if message.method == "initialize" and headers.SESSION in response.headers:
                    session[headers.SESSION] = response.headers[headers.SESSION]
                if flight:
                    await self._read(response, flight, session, place)
                if not response.is_success:
                    lost = Lost(f"the server answered with HTTP status {response.status_code}")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            lost = Lost(f"the server could not be reached: {error or 'no answer'}", sent=False)
        except (httpx.HTTPError, ValueError) as error:
            lost = Lost(f"the connection to the server broke ({type(error).__name__})")
        if flight and place.event_id and not message.modern:
            # The request was taken, so a 404 from here on says nothing of its effect.
            await self._follow(flight, session, place)
        return lost

    async def _replace(self, ended: _Headers) -> str | None:
        """None once a new session has taken its place, or else why not. All who find it ended share one handshake."""
        if self._session is not ended:
            return None
        if self._handshake is None:
            return "the client's handshake had not succeeded"
        if self._renewal is None or self._renewal.done():
            self._renewal = self._spawn(self._renew(self._handshake))
        return await asyncio.shield(self._renewal)

    async def _renew(self, handshake: Handshake) -> str | None:
        session: _Headers = {}
        try:
            async with asyncio.timeout(_SHORT_SECONDS):
                version = (await self._ask(handshake.opening(), session)).get("protocolVersion")
                if version is None or version != handshake.version:
                    return f"the server did not agree to revision {handshake.version} again"
                session[headers.VERSION] = headers.encode(str(version))
                for message in (wire.compose(method=_INITIALIZED), *handshake.settings()):
                    await self._ask(message, session)
        except (httpx.HTTPError, ValueError, TimeoutError) as error:
            return f"the handshake broke off ({type(error).__name__})"
        log.warning("%s, so a new one was started", _ENDED)
        self._session = session
        self._spawn(self._follow(None, session, Place()))
        self._link.on_renewal()
        for notice in handshake.notices():
            self._link.receive(notice)
        return None

    async def _ask(self, message: Message, session: _Headers) -> dict[str, Any]:
        """The result of a step in a handshake of our own, if it has one."""
        async with self._posting(message, session) as response:
            if headers.SESSION in response.headers:
                session.setdefault(headers.SESSION, response.headers[headers.SESSION])
            if message.is_request:
                async for reply in messages_in(response, Place()):
                    if reply.method is None:
                        return reply.result
        return {}

    async def _follow(self, flight: Flight | None, session: _Headers, place: Place) -> None:
        """Resume a request's stream, or hold the session's own. The request is not sent again."""
        failures = 0
        while failures < _RECONNECTIONS and (self._link.flying(flight) if flight else session is self._session):
            if flight:
                await asyncio.sleep(place.retry_seconds)
            resume = {"last-event-id": place.event_id.decode(errors="replace")} if place.event_id else {}
            failures += 1
            with suppress(httpx.HTTPError, ValueError):
                async with self._client.stream("GET", self._url, headers={**session, **resume}) as response:
                    if not (response.is_success and is_stream(response)):
                        return
                    failures = 0
                    await self._read(response, flight, session, place)
            if not flight:
                await asyncio.sleep(place.retry_seconds)

    async def _read(self, response: httpx.Response, flight: Flight | None, session: _Headers, place: Place) -> None:
        status = None if is_stream(response) else response.status_code
        async for message in messages_in(response, place):
            if flight and status and isinstance(problem := message.body.get("error"), dict):
                # Whatever id a refusal bears, it answers this POST.
                if message.id != flight.sent.id:
                    message = wire.compose(id=flight.sent.id, error=problem)
            elif "jsonrpc" not in message.body:
                continue
            if message.is_request:
                message = self._questioned(message, session)
            elif flight and "result" in message.body:
                self._granted(flight.sent, message, session)
            self._link.receive(replace(message, status=status), flight)
            # A JSON body is read to its end, so that its connection can be used again.
            if flight and not status and not self._link.flying(flight):
                return

    def _granted(self, request: Message, reply: Message, session: _Headers) -> None:
        if request.method == "initialize":
            self._handshake = Handshake(request, reply)
            if "protocolVersion" in reply.result:
                session[headers.VERSION] = headers.encode(str(reply.result["protocolVersion"]))
        elif self._handshake:
            self._handshake.note(request)

    def _questioned(self, request: Message, session: _Headers) -> Message:
        """A new session uses the old one's ids again, and must not get an answer that was meant for the old one."""
        own_id, earlier = request.id, self._questions.get(str(request.id))
        if earlier and earlier[0] is not session:
            request = request.having(["id"], new_id())
        if headers.SESSION in session:
            self._questions[str(request.id)] = session, own_id
        return request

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
