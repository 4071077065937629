"""Who may ask. Every request passes here before any route, so that an unknown path tells a stranger nothing."""

import hmac
import re
import secrets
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
_READS = ("GET", "HEAD")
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


def _refusal(path: str, status: int, cause: str, headers: dict[str, str] | None = None) -> Response:
    if is_for_programs(path):
        return JSONResponse({"error": cause}, status, headers)
    return PlainTextResponse(f"Refused: {cause}.\n", status, headers)


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys
        self._assets = {f"/static/{file.name}" for file in STATIC.iterdir()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, hardened)

    def _intercept(self, request: Request) -> Response | None:
        keys, headers, path = self._keys, request.headers, request.scope["path"]
        host, reads = headers.get("host", ""), request.method in _READS
        if not _LOOPBACK.fullmatch(host):
            return _refusal(path, 400, "the viewer answers only as 127.0.0.1 or localhost")
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower():
            return _refusal(path, 403, "the viewer does not answer other sites")
        if reads and path in self._assets:
            return None
        if reads and "token" in request.query_params:
            if not same(request.query_params["token"], keys.token):
                return self._stranger(path)
            return None if is_for_programs(path) else self._swap(request)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        carries = scheme.lower() == "bearer" and same(bearer.strip(), keys.token)
        if not (carries or same(request.cookies.get(keys.cookie), keys.session)):
            return self._stranger(path)
        if not reads and ("transfer-encoding" in headers or int(headers.get("content-length", 0)) > _LARGEST_BODY):
            return _refusal(path, 413, "a form must state its length, and be at most 1 MiB")
        return None

    def _swap(self, request: Request) -> Response:
        # Quoted, and after exactly one slash, no path can read as another site.
        path = "/" + quote(request.scope["path"].lstrip("/"), errors="replace")
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(self._keys.cookie, self._keys.session, httponly=True, samesite="strict")
        return response

    def _stranger(self, path: str) -> Response:
        challenge = {"WWW-Authenticate": "Bearer"}
        if is_for_programs(path):
            return _refusal(path, 401, "send the viewer's token as `Authorization: Bearer TOKEN`", challenge)
        return HTMLResponse(render("locked.html"), 401, challenge)
