"""Routes that declare their parameters, and reading those from a request."""

import asyncio
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ledger._ages import parse_time
from ledger._domain.actors import Actor
from ledger._errors import ConfigurationError, NotPermittedError
from ledger._server.roles import PEOPLE, Roles

RUN_FILTERS = ("search", "agent", "status", "tool", "task_key", "since", "until")
METRIC_FILTERS = ("agent", "tool", "since", "until")
_BODY_SECONDS = 30


class Endpoint(Route):
    """`parameters` are those of its query. A path that starts with `/_` is not public.

    `roles` are those that may ask a server for it. With None, nobody need be signed in.
    """

    def __init__(
        self,
        path: str,
        handler: Callable[..., Any],
        *parameters: str,
        method: str = "GET",
        roles: Roles | None = PEOPLE,
    ) -> None:
        super().__init__(path, handler, methods=[method])
        self.parameters, self.roles = parameters, roles

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.roles is not None and not may(actor := scope["state"]["actor"], self.roles):
            raise NotPermittedError(
                f"you have the role {actor.role}, and this needs the role {' or '.join(self.roles)}"
            )
        scope["parameters"] = self.parameters
        await super().handle(scope, receive, send)


def may(actor: Actor | None, roles: Roles) -> bool:
    """The viewer that has no accounts lets in no actor, and has no roles."""
    return actor is None or actor.role in roles


async def body_of(request: Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.body()
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the rest of the body did not come", {"Connection": "close"}) from None


async def form_of(request: Request) -> dict[str, str]:
    await body_of(request)
    async with request.form(max_files=0, max_fields=8) as form:
        return {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}


def is_for_programs(path: str) -> bool:
    return path in ("/metrics", "/api", "/_pulse") or path.startswith(("/api/", "/_read/"))


def given(request: Request) -> dict[str, Any]:
    """The route's parameters that have a value. A form sends its empty fields too, and they mean no filter."""
    query, known = request.query_params, request.scope["parameters"]
    # A program that misspells a filter must not take everything for the part that it asked for.
    for name in query if is_for_programs(request.scope["path"]) else ():
        if name not in (*known, "token"):
            raise ConfigurationError(f"unknown parameter {name[:40]!r}; this route takes {', '.join(known) or 'none'}")
        if len(query.getlist(name)) > 1:
            raise ConfigurationError(f"{name} is given more than once")
    found = {name: value for name in known if (value := query.get(name, "").strip())}
    if any("\0" in value for value in found.values()):
        raise ConfigurationError("a filter cannot hold a NUL character")
    return found | {name: parse_time(found[name]) for name in ("since", "until") if name in found}


def number(parameters: dict[str, Any], name: str, default: int) -> int:
    text = parameters.get(name, "")
    if text and not (text.isascii() and text.isdecimal() and len(text) < 16):
        raise ConfigurationError(f"{name} must be a whole number, not {text[:40]!r}")
    return int(text) if text else default
