"""Who may ask. Every request passes here before any route, so that an unknown path tells a stranger nothing."""

import hmac
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger._server.routing import is_for_programs
from projections._html.rendering import STATIC, render

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer a browser would send "Origin: null" with our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
# Any port, since a tunnel may change it. It is the name that a rebinding attack cannot fake.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
READS = ("GET", "HEAD")
_LARGEST_BODY = 1 << 20


def _secret() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True)
class Keys:
    """A browser sends a cookie to every port of a host, so the cookie is named by port and is not the token."""

    port: int
    token: str = field(default_factory=_secret, repr=False)
    session: str = field(default_factory=_secret, repr=False)
    csrf: str = field(default_factory=_secret, repr=False)

    @property
    def cookie(self) -> str:
        return f"ledger_{self.port}"


def same(given: object, secret: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def refusal(path: str, status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    if is_for_programs(path):
        return JSONResponse({"error": cause}, status, headers)
    return PlainTextResponse(f"Refused: {cause}.\n", status, headers)


def is_too_long(request: Request, limit: int) -> bool:
    return "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > limit


def address_of(request: Request) -> str:
    """The page that was asked for, less any token."""
    # Quoted, and after exactly one slash, no path can read as another site.
    path = "/" + quote(request.scope["path"].lstrip("/"), errors="replace")
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return f"{path}?{query}" if query else path


class Guard(ABC):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.assets = {f"/static/{file.name}" for file in STATIC.iterdir()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope)
        request.state.actor, request.state.csrf = None, ""
        await (await self.intercept(request) or self._app)(scope, receive, hardened)

    @abstractmethod
    async def intercept(self, request: Request) -> Response | None:
        """None lets it pass, with its `state.actor` and the secret for its forms, `state.csrf`, filled in."""

    def check_length(self, request: Request) -> Response | None:
        if request.method not in READS and is_too_long(request, _LARGEST_BODY):
            return refusal(request.scope["path"], 413, "a form must state its length, and be at most 1 MiB")
        return None


class LoopbackGuard(Guard):
    """There are no accounts: whoever has the one token may do all."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        super().__init__(app)
        self._keys = keys

    async def intercept(self, request: Request) -> Response | None:
        keys, headers, path = self._keys, request.headers, request.scope["path"]
        host, reads = headers.get("host", ""), request.method in READS
        request.state.csrf = keys.csrf
        if not _LOOPBACK.fullmatch(host):
            return refusal(path, 400, "the viewer answers only as 127.0.0.1 or localhost")
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower():
            return refusal(path, 403, "the viewer does not answer other sites")
        if reads and path in self.assets:
            return None
        if reads and "token" in request.query_params:
            if not same(request.query_params["token"], keys.token):
                return self._stranger(path)
            return None if is_for_programs(path) else self._swap(request)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        carries = scheme.lower() == "bearer" and same(bearer.strip(), keys.token)
        if not (carries or same(request.cookies.get(keys.cookie), keys.session)):
            return self._stranger(path)
        return self.check_length(request)

    def _swap(self, request: Request) -> Response:
        response = RedirectResponse(address_of(request), 303)
        response.set_cookie(self._keys.cookie, self._keys.session, httponly=True, samesite="strict")
        return response

    def _stranger(self, path: str) -> Response:
        challenge = {"WWW-Authenticate": "Bearer"}
        if is_for_programs(path):
            return refusal(path, 401, "send the viewer's token as `Authorization: Bearer TOKEN`", challenge)
        return HTMLResponse(render("locked.html"), 401, challenge)
