"""Where every request to a server comes in. One under `/v1` shows its token before any of its body is read."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger._domain.actors import Actor
from ledger._errors import ConfigurationError, LedgerError, StoreError
from ledger._gate.journal import Errand, as_stored
from ledger._gate.tokens import digest_of
from ledger._remote import wire
from ledger._runtime import run_async, run_sync
from ledger._runtime.callers import log
from ledger._server import hooks
from ledger._server.credentials import FAILURE_SECONDS
from ledger._server.operations import OPERATIONS
from ledger._server.service import Service
from ledger._server.visit import Visit

LARGEST_BODY = 80 * 1024**2
"""Room for an input of the largest size, as given and as validated."""
SILENCE_SECONDS = 30
PROBES = ("/healthz", "/readyz")
OPEN = ("/v1/openapi.json",)
_LARGE = 64 * 1024
_HEADERS = [
    (b"content-type", b"application/json"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]
_REQUEST_ID, _AGAIN, _OBSERVED = (name.lower().encode() for name in (wire.REQUEST_ID, wire.AGAIN, wire.OBSERVED))


class RefusalError(Exception):
    def __init__(self, status: int, message: str, kind: str = "ConfigurationError", **headers: str) -> None:
        super().__init__(message)
        self.status, self.kind, self.headers = status, kind, headers


class Door:
    """`api` answers the rest of `/v1`, and finds the caller in `request.state.actor`. `viewer` has its own guard."""

    def __init__(self, service: Service, api: ASGIApp, viewer: ASGIApp, largest_body: Callable[[str], int]) -> None:
        self._service, self._api, self._viewer, self._largest_body = service, api, viewer, largest_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http":
            return
        if not path.startswith("/v1/") and path not in PROBES:
            await self._viewer(scope, receive, send)
            return
        try:
            await self._answer(path, scope, receive, send)
        except RefusalError as refusal:
            await _reply(send, refusal.status, {"error": str(refusal), "kind": refusal.kind}, **refusal.headers)
        except LedgerError as error:
            await _reply(send, *wire.refusal_of(error))
        except Exception:
            log.exception("a request for %s failed", ascii(path[:100]))
            await _reply(send, 500, {"error": "the server failed; its log has the details", "kind": "StoreError"})

    async def _answer(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        if path in PROBES:
            await _reply(send, 200, await self._readiness() if path == "/readyz" else {"status": "alive"})
            return
        headers, is_gate = dict(scope["headers"]), path.startswith((wire.GATE, hooks.PATH))
        actor = None if path in OPEN else await self._actor(scope, headers.get(b"authorization", b""))
        receive = _limited(receive, headers, LARGEST_BODY if is_gate else self._largest_body(path))
        if not (is_gate and actor):
            scope.setdefault("state", {})["actor"] = actor
            await self._api(scope, receive, send)
        elif scope["method"] != "POST":
            raise RefusalError(405, "an operation is asked for with POST", allow="POST")
        elif path.startswith(hooks.PATH):
            hooks.admit(at := Visit(self._service, actor), vendor := path.removeprefix(hooks.PATH))
            await _reply(send, 200, await asyncio.to_thread(hooks.answer, at, vendor, await body_of(receive)))
        else:
            await _reply(send, 200, await self._perform(path.removeprefix(wire.GATE), actor, headers, receive))

    async def _readiness(self) -> dict[str, str]:
        """It tells a stranger nothing of why."""
        try:
            ready = not self._service.stopping.is_set() and await asyncio.to_thread(
                self._service.store.database.may_append
            )
            await asyncio.to_thread(self._service.store.head)
        except StoreError:
            ready = False
        if not ready:
            raise RefusalError(503, "the server cannot record now", "StoreError")
        return {"status": "ready"}

    async def _actor(self, scope: Scope, authorization: bytes) -> Actor:
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        credentials, failures = self._service.credentials, self._service.failures
        digest = digest_of(token.strip()) if scheme.lower() == "bearer" else None
        if digest and (actor := credentials.known(digest)):
            return actor
        address = (scope.get("client") or ("",))[0]
        if failures.too_many(address) and credentials.fresh:
            message = "the token is not accepted, and too many from this address were not"
            raise RefusalError(429, message, "NotPermittedError", retry_after=str(FAILURE_SECONDS))
        if digest and (actor := await asyncio.to_thread(credentials.look_up, digest)):
            return actor
        failures.note(address)
        cause = (
            "the token is unknown, expired or revoked" if digest else "send a token as `Authorization: Bearer TOKEN`"
        )
        raise RefusalError(401, cause, "NotPermittedError", www_authenticate="Bearer")

    async def _perform(self, name: str, actor: Actor, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        if (operation := OPERATIONS.get(name)) is None:
            raise RefusalError(404, f"this server has no operation {name!r:.80}; it may be of an earlier release")
        at = Visit(self._service, actor, _AGAIN in headers)
        operation.check_role(at)
        body = await body_of(receive)

        async def work() -> bytes:
            try:
                arguments, asked = operation.read(orjson.loads(body)), Errand()
            except orjson.JSONDecodeError as error:
                raise ConfigurationError(f"the body is not JSON, or is nested too deeply: {error.msg}") from None
            value = await operation.perform(at, arguments, headers.get(_REQUEST_ID, b"").decode("latin-1"), asked)
            answer = {"value": wire.tagged(value) if name == "begin" else value}
            if _OBSERVED in headers:
                answer["events"] = [event for event in map(as_stored, asked.recorded) if event]
            return orjson.dumps(wire.plain(answer))

        return await off_the_loop(work) if len(body) > _LARGE and name != "watch" else await run_async(work())


async def off_the_loop(work: Callable[[], Any]) -> Any:
    """For gate work whose time grows with its input, so that it keeps no other caller waiting."""
    return await asyncio.to_thread(lambda: run_sync(work()))


async def body_of(receive: Receive) -> bytes:
    parts, more = [], True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusalError(400, "the client left before it had sent all")
        parts.append(message.get("body", b""))
        more = message.get("more_body", False)
    return b"".join(parts)


def _limited(receive: Receive, headers: dict[bytes, bytes], limit: int) -> Callable[[], Awaitable[Message]]:
    def too_large() -> RefusalError:
        return RefusalError(413, f"a body may be at most {limit / 1024**2:g} MiB here", connection="close")

    if len(stated := headers.get(b"content-length", b"0")) > 15 or int(stated) > limit:
        raise too_large()
    left, whole = limit, False

    async def counted() -> Message:
        nonlocal left, whole
        if whole:  # All that can still come is that the client has left.
            return await receive()
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise RefusalError(408, "the rest of the body did not come", connection="close") from None
        left, whole = left - len(message.get("body", b"")), not message.get("more_body", False)
        if left < 0:
            raise too_large()
        return message

    return counted


async def _reply(send: Send, status: int, value: Any, **headers: str) -> None:
    body = value if isinstance(value, bytes) else orjson.dumps(value)
    more = [(name.replace("_", "-").encode(), text.encode()) for name, text in headers.items()]
    start = {"status": status, "headers": [*_HEADERS, (b"content-length", b"%d" % len(body)), *more]}
    await send({"type": "http.response.start", **start})
    await send({"type": "http.response.body", "body": body})
