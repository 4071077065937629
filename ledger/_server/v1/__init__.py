"""The HTTP API for agents in any language. `ROUTES` lists each route with its roles and its largest body."""

import re
from functools import cache

from starlette.types import ASGIApp, Receive, Scope, Send

from ledger._server.service import Service
from ledger._server.v1 import answering, calls, imports, runs, traces  # noqa: F401 - They add their routes.
from ledger._server.v1.routes import ROUTES, SMALL_BODY, Api

__all__ = ["ROUTES", "app", "largest_body"]

_api = cache(Api)
_LARGER = [
    (re.compile(re.sub(r"\{\w+\}", "[^/]+", route.path)), route.largest_body)
    for route in ROUTES
    if route.largest_body != SMALL_BODY
]


def app(service: Service) -> ASGIApp:
    api, state = _api(), {"service": service, "imports": imports.turns(), "batches": traces.turns()}
    service.keep_up("recording traces that have no root", lambda: traces.sweep(service), traces.SWEEP_SECONDS)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await api({**scope, "state": scope["state"] | state}, receive, send)

    return serve


def largest_body(path: str) -> int:
    return next((limit for pattern, limit in _LARGER if pattern.fullmatch(path)), SMALL_BODY)
