"""Putting the viewer together, and serving it on loopback."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import Any

from ledger import Ledger
from ledger._errors import LedgerError, MissingExtraError
from ledger._remote.wire import refusal_of

try:
    import python_multipart  # noqa: F401 - Starlette would miss it only at the first answer.
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Mount
    from starlette.staticfiles import StaticFiles
except ImportError as error:
    raise MissingExtraError("the viewer", "web") from error

from ledger._server import api, evidence, figures, finding, inbox, pages
from ledger._server.guard import Keys, LoopbackGuard
from ledger._server.routing import Endpoint, is_for_programs
from ledger._server.site import Site, respond
from projections._html.rendering import STATIC
from projections._query.source import opened

ROUTES = (*finding.ROUTES, *pages.ROUTES, *figures.ROUTES, *evidence.ROUTES, *inbox.ROUTES, *api.ROUTES)
# An access log could hold a token.
UVICORN: dict[str, Any] = {
    "access_log": False,
    "log_config": None,
    "lifespan": "off",
    "ws": "none",
    "server_header": False,
}


def serve(location: str, *, port: int, read_only: bool, announce: Callable[[str], object]) -> None:
    """Serve until interrupted. `announce` gets the URL once it will answer."""
    with prepared(location, port=port, read_only=read_only) as (url, server, listener):
        announce(url)
        server.run([listener])


@contextmanager
def prepared(location: str, *, port: int, read_only: bool) -> Iterator[tuple[str, uvicorn.Server, socket.socket]]:
    with ExitStack() as stack:
        ledger = None if read_only else stack.enter_context(Ledger(location, create=False))
        store = ledger._store if ledger else stack.enter_context(opened(location))
        listener = stack.enter_context(listen(port))
        keys = Keys(listener.getsockname()[1])
        app = application(ROUTES, Site(store, ledger if store.database.may_append() else None))
        config = uvicorn.Config(LoopbackGuard(app, keys), proxy_headers=False, timeout_graceful_shutdown=2, **UVICORN)
        yield f"http://127.0.0.1:{keys.port}/?token={keys.token}", uvicorn.Server(config), listener


def application(routes: Iterable[Endpoint], site: Site) -> Starlette:
    """It checks no credential, so it goes behind a guard."""
    app = Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=STATIC))],
        exception_handlers=dict.fromkeys((HTTPException, LedgerError, Exception), _explain),
    )
    app.state.site = site
    return app


def listen(port: int, host: str = "127.0.0.1") -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        reason = (
            f"{host!r} is no address here"
            if isinstance(error, socket.gaierror)
            else os.strerror(error.errno or 0).lower()
        )
        raise LedgerError(f"cannot listen on port {port}: {reason}; choose another, or 0 for any free one") from None
    # Connections inherit it. Without it, each answer waits for the browser's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, LedgerError):
        status, message = refusal_of(error)[0], str(error)
    else:
        status, message = 500, "the viewer failed; the terminal that runs it has the details"
    if is_for_programs(request.scope["path"]):
        response = api.as_response({"error": message}, status)
    else:
        response = respond(request, "error.html", status=status, title=HTTPStatus(status).phrase, message=message)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
