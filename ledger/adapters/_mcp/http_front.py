"""Serving clients over streamable HTTP, on loopback."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ledger._errors import LedgerError, NotPermittedError
from ledger._runtime.callers import log
from ledger.adapters._mcp import headers, wire
from ledger.adapters._mcp.addresses import host_of, is_loopback
from ledger.adapters._mcp.callers import FRESH_SECONDS, Callers
from ledger.adapters._mcp.conversation import Connect
from ledger.adapters._mcp.governor import Governor
from ledger.adapters._mcp.http_response import Streamed
from ledger.adapters._mcp.http_sessions import SHARED, Hosted, Sessions, Stream
from ledger.adapters._mcp.wire import Message

_FIRST_MODERN = "2026-07-28"


class _Refusal(Exception):
    def __init__(self, status: int, text: str, code: int = wire.INVALID_REQUEST, request_id: object = None) -> None:
        self.response = Response(wire.error(request_id, code, text).text, status, media_type="application/json")


class _Endpoint:
    def __init__(self, callers: Governor | Callers, connect: Connect) -> None:
        self._callers, self._connect, self._accepting = callers, connect, True
        self._by_token: dict[str, Sessions] = {}
        self._ending: set[asyncio.Task[None]] = set()

    async def _sessions_of(self, request: Request) -> Sessions:
        """Each token has its own, so no caller can reach or crowd out another's."""
        if isinstance(self._callers, Callers):
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            token = token.strip() if scheme.lower() == "bearer" else ""
            try:
                governor = await self._callers.admit(token)
            except NotPermittedError as error:
                refusal = _Refusal(401, str(error))
                refusal.response.headers["www-authenticate"] = 'Bearer error="invalid_token"' if token else "Bearer"
                raise refusal from None
        else:
            token, governor = "", self._callers
        if not self._accepting:
            raise LedgerError("the proxy is shutting down")
        return self._by_token.setdefault(token, Sessions(governor, self._connect))

    async def end_revoked(self, callers: Callers) -> None:
        """An open stream or a waiting call sends no request that could be refused."""

        async def check(token: str) -> None:
            with suppress(LedgerError):
                try:
                    await callers.admit(token)
                except NotPermittedError:
                    self._ending.add(task := asyncio.create_task(self._by_token.pop(token).close_all()))
                    task.add_done_callback(self._ending.discard)

        while True:
            await asyncio.sleep(FRESH_SECONDS / 2)
            await asyncio.gather(*(check(token) for token, sessions in self._by_token.items() if sessions.in_use))

    async def close(self) -> None:
        self._accepting = False
        await asyncio.gather(*(sessions.close_all() for sessions in self._by_token.values()), *self._ending)

    async def handle(self, request: Request) -> Response:
        try:
            _check_sender(request)
            sessions = await self._sessions_of(request)
            if request.method == "POST":
                parsed = await _read(request)
                # The token may have been revoked while a slow body came.
                return self._post(await self._sessions_of(request), request, parsed)
            if headers.SESSION not in request.headers or request.method == "HEAD":
                return Response(status_code=405, headers={"allow": "POST"})
            hosted = self._named(sessions, request)
            if request.method == "GET":
                stream = Stream()
                hosted.listen(stream)
                return Streamed(stream, {}, lambda: hosted.listeners.remove(stream), events=True, post=None)
            await asyncio.wait(filter(None, [sessions.close(hosted)]))
            return Response()
        except _Refusal as refusal:
            return refusal.response
        except ClientDisconnect:
            return Response(status_code=400)
        except LedgerError as error:
            log.error("%s", error)
            return _Refusal(503, str(error), wire.INTERNAL_ERROR).response

    def _named(self, sessions: Sessions, request: Request) -> Hosted:
        if not (key := request.headers.get(headers.SESSION)):
            raise _Refusal(400, "send the Mcp-Session-Id header that initialize gave")
        if hosted := sessions.find(key):
            return hosted
        raise _Refusal(404, "there is no such session; initialize again")

    def _post(self, sessions: Sessions, request: Request, parsed: Message | list[Message]) -> Response:
        single = parsed if isinstance(parsed, Message) else Message("", {})
        extra = {}
        stateless = request.headers.get(headers.VERSION, "") >= _FIRST_MODERN
        if single.method == "initialize" and single.is_request:
            if stateless and wire.VERSION_KEY in single.meta:
                # Not passed on, since it would begin a handshake with the server that all such clients share.
                raise _Refusal(404, "this revision has no initialize", wire.METHOD_NOT_FOUND, single.id)
            hosted = sessions.new()
            extra[headers.SESSION] = hosted.key
        elif single.modern or stateless:
            # All clients share this session, so one of them must not be able to cancel another's request.
            if single.method == wire.CANCELLED:
                return Response(status_code=202)
            parsed, hosted = _checked(request, single), sessions.shared()
        else:
            hosted = self._named(sessions, request)
        stream = Stream()
        opened = hosted.conversation.deliver(parsed, stream.put_nowait)
        if not opened:
            return Response(status_code=202)
        (exchange,) = opened
        events = any(kind in request.headers.get("accept", "*/*") for kind in ("text/event-stream", "*/*"))
        hosted.posts += [stream] if events else []

        def retire(_: object = None) -> None:
            if stream in hosted.posts:
                hosted.posts.remove(stream)
            stream.put_nowait(None)

        def leave() -> None:
            retire()
            # Only without a handshake does hanging up mean cancelling.
            if hosted.key == SHARED:
                exchange.cancel()

        exchange.over.add_done_callback(retire)
        return Streamed(stream, extra, leave, events=events, post=single)


def _check_sender(request: Request) -> None:
    """Any web page can reach loopback, also through a name of its own that it points here."""
    senders = [f"http://{request.headers.get('host', '')}", *request.headers.getlist("origin")]
    if not all(is_loopback(host_of(sender)) for sender in senders):
        raise _Refusal(403, "the Host and Origin headers must name this machine's loopback")


async def _read(request: Request) -> Message | list[Message]:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise _Refusal(415, "the Content-Type must be application/json")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > wire.MAX_BYTES:
            raise _Refusal(413, "the body is too large")
    try:
        return wire.parse(bytes(body), careful=True)
    except ValueError as error:
        raise _Refusal(400, f"the body is not JSON in UTF-8: {error}", wire.PARSE_ERROR) from None


def _checked(request: Request, message: Message) -> Message:
    """A message of a revision without a handshake, whose headers must agree with its body."""
    if message.method is None:
        raise _Refusal(400, "the body must be one request or notification")
    if not message.is_request:
        return message
    if not message.modern:
        raise _Refusal(400, f"params._meta lacks {wire.VERSION_KEY}", wire.INVALID_PARAMS, message.id)
    # A header that is given twice reads as both values, and so agrees with nothing.
    given = {name: ", ".join(request.headers.getlist(name)) for name in request.headers}
    expected = headers.routing(message)
    if problem := headers.mismatch(expected, given):
        raise _Refusal(400, problem, wire.HEADER_MISMATCH, message.id)
    mirrored = {name: value for name, value in given.items() if name.startswith(headers.PARAM)}
    return replace(message, headers=mirrored)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The proxy handles them, since runs must be finished first.


async def serve(
    address: tuple[str, int], callers: Governor | Callers, connect: Connect, stop: "asyncio.Future[None]"
) -> None:
    host, port = address
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise LedgerError(f"cannot listen on port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    endpoint = _Endpoint(callers, connect)
    app = Starlette(routes=[Route(path, endpoint.handle, methods=["POST", "GET", "DELETE"]) for path in ("/mcp", "/")])
    server = _Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2))
    serving = asyncio.create_task(server.serve([listener]))
    log.info("listening on http://%s:%d/mcp", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
    watching = None
    if isinstance(callers, Callers):
        watching = asyncio.create_task(endpoint.end_revoked(callers))
    else:
        log.warning("it asks for no credentials: any user or program on this machine can call as %s", callers.agent)
    try:
        await asyncio.wait([serving, stop], return_when=asyncio.FIRST_COMPLETED)
    finally:
        if watching:
            watching.cancel()
        await endpoint.close()
        server.should_exit = True
        await serving
