"""The viewer of a server, where people sign in with a token or through OpenID Connect."""

import re
import secrets
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from ledger._domain.actors import Actor
from ledger._errors import LedgerError, NotPermittedError
from ledger._gate.tokens import digest_of
from ledger._policy.rules import approving_groups
from ledger._remote.wire import refusal_of
from ledger._server import openid, reading, server
from ledger._server.credentials import FAILURE_SECONDS
from ledger._server.guard import READS, Guard, address_of, is_too_long, refusal
from ledger._server.routing import Endpoint, form_of, given, is_for_programs
from ledger._server.service import Service
from ledger._server.sessions import Cookie
from ledger._server.site import Site, check_form
from ledger._server.vitals import vitals
from projections._html.rendering import render

SESSION_SECONDS, _FLOW_SECONDS = 8 * 3600, 600
_WAY_BACK = "/sign-in/oidc/callback"
_LARGEST_OPEN_FORM = 16 * 1024
_AGENT = "an agent's token reads only the results of its own calls; this needs a person's token"


class Entrance:
    """It says who a request is from. A session holds the token itself, so it is worth no more than that token is."""

    def __init__(self, service: Service, secure: bool, settings: openid.Settings | None) -> None:
        self.service, self._scheme = service, "https" if secure else "http"
        self.provider = openid.Provider(settings) if settings else None
        cookie = partial(Cookie, service.store, secure=secure, secret=settings.secret if settings else "")
        self.session, self.flow = cookie("session", SESSION_SECONDS), cookie("flow", _FLOW_SECONDS)

    def origins(self, request: Request) -> list[str]:
        """Where the viewer is. The first is what people are to use."""
        return [*filter(None, [self.service.public_url]), f"{self._scheme}://{request.headers.get('host', '')}".lower()]

    async def identify(self, request: Request) -> Actor | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            # No other site can make a browser send this header, so such a request needs no secret from a form.
            request.state.csrf = None
            return await self.holder_of(bearer.strip(), request)
        held = self.session.read(request)
        request.state.csrf = held.get("csrf", "")
        if "token" in held:
            return await self._look_up(digest_of(held["token"]))
        role = self.provider.settings.role_of(held["groups"]) if held and self.provider else None
        return Actor(held["name"], role, "oidc", tuple(held["groups"])) if role else None

    async def holder_of(self, token: str, request: Request) -> Actor | None:
        credentials, digest = self.service.credentials, digest_of(token)
        if not credentials.known(digest) and credentials.fresh:
            self.check_failures(request)
        if not (actor := await self._look_up(digest)):
            self.note_failure(request)
        return actor

    async def _look_up(self, digest: str) -> Actor | None:
        credentials = self.service.credentials
        return credentials.known(digest) or await run_in_threadpool(credentials.look_up, digest)

    def check_failures(self, request: Request) -> None:
        if self.service.failures.too_many(_client_of(request)):
            message = "too many sign-ins from this address have failed; wait a minute"
            raise HTTPException(429, message, {"Retry-After": str(FAILURE_SECONDS)})

    def note_failure(self, request: Request) -> None:
        self.service.failures.note(_client_of(request))

    def admit(self, onward: str, **held: Any) -> Response:
        self.session.write(response := RedirectResponse(onward, 303), {**held, "csrf": secrets.token_urlsafe(24)})
        return response

    def page(self, onward: str, error: Exception | None = None, status: int = 200) -> Response:
        """The form, after what went wrong if anything did."""
        message, headers = error and str(error), {}
        if isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        elif isinstance(error, LedgerError):
            status = refusal_of(error)[0]
        # The way back leads to the public address, so the flow's cookie must be set there.
        start = self.provider and f"{self.service.public_url or ''}/sign-in/oidc"
        headers.update({"WWW-Authenticate": "Bearer"} if status == 401 else {})
        return HTMLResponse(render("sign_in.html", onward=onward, message=message, openid=start), status, headers)


class _Guard(Guard):
    def __init__(self, app: ASGIApp, entrance: Entrance) -> None:
        super().__init__(app)
        self._entrance, self._open = entrance, {route.path for route in ROUTES if route.roles is None}

    async def intercept(self, request: Request) -> Response | None:
        entrance, path, reads = self._entrance, request.scope["path"], request.method in READS
        if (origin := request.headers.get("origin")) is not None and origin.lower() not in entrance.origins(request):
            return refusal(path, 403, "the viewer does not answer other sites; if this is its own, give --public-url")
        if reads and path in self.assets:
            return None
        if path in self._open:
            too_long = not reads and is_too_long(request, _LARGEST_OPEN_FORM)
            return refusal(path, 413, "a sign-in must state its length, and be at most 16 KiB") if too_long else None
        try:
            request.state.actor = actor = await entrance.identify(request)
        except HTTPException as error:
            return refusal(path, error.status_code, error.detail, error.headers)
        except LedgerError:
            return refusal(path, 503, "the server cannot read its tokens now")
        if actor is None and is_for_programs(path):
            cause = "send a token that is in force as `Authorization: Bearer TOKEN`"
            return refusal(path, 401, cause, {"WWW-Authenticate": "Bearer"})
        if actor is None:
            lost = None if reads else HTTPException(401, "you are not signed in, so nothing was recorded")
            return entrance.page(address_of(request) if reads else "/inbox", lost, 401)
        return refusal(path, 403, _AGENT) if actor.role == "agent" else self.check_length(request)


def _client_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _entrance_of(request: Request) -> Entrance:
    entrance: Entrance = request.app.state.entrance
    return entrance


def _onward(wanted: str | None) -> str:
    """A page of this site, whatever was asked for."""
    return wanted if wanted and re.fullmatch(r"/(?!/)[\w./%?=&+~-]{0,1000}", wanted, re.ASCII) else "/"


def _form(request: Request) -> Response:
    return _entrance_of(request).page(_onward(given(request).get("next")))


async def _with_token(request: Request) -> Response:
    entrance, fields = _entrance_of(request), await form_of(request)
    onward, token = _onward(fields.get("next")), fields.get("token", "")
    try:
        if not (actor := await entrance.holder_of(token, request)):
            raise HTTPException(401, "that token is unknown, expired or revoked")
        if actor.role == "agent":
            raise NotPermittedError(_AGENT)
    except (HTTPException, LedgerError) as error:
        return entrance.page(onward, error)
    return entrance.admit(onward, token=token)


def _provider_of(request: Request) -> openid.Provider:
    if (provider := _entrance_of(request).provider) is None:
        raise HTTPException(404, "this server has no OpenID provider; sign in with a token")
    return provider


async def _to_provider(request: Request) -> Response:
    entrance, onward = _entrance_of(request), _onward(given(request).get("next"))
    request.scope["session"] = flow = dict[str, Any]()
    try:
        response = await _provider_of(request).send_away(request, entrance.origins(request)[0] + _WAY_BACK)
    except (HTTPException, LedgerError) as error:
        return entrance.page(onward, error)
    entrance.flow.write(response, {"flow": flow, "next": onward})
    return response


async def _from_provider(request: Request) -> Response:
    entrance = _entrance_of(request)
    held = entrance.flow.read(request)
    request.scope["session"], onward = held.get("flow", {}), _onward(held.get("next"))
    try:
        provider = _provider_of(request)
        entrance.check_failures(request)
        name, groups = await provider.receive(request)
        if provider.settings.role_of(groups) is None:
            raise NotPermittedError(f"no group of {name} has a role here")
    except (HTTPException, LedgerError) as error:
        if isinstance(error, NotPermittedError):
            entrance.note_failure(request)
        return entrance.page(onward, error)
    if not entrance.session.fits({"name": name, "groups": groups, "csrf": secrets.token_urlsafe(24)}):
        known = {group for group, _ in provider.settings.roles} | approving_groups(entrance.service.regime.policy)
        groups = tuple(group for group in groups if group in known)
    entrance.flow.clear(response := entrance.admit(onward, name=name, groups=groups))
    return response


async def _sign_out(request: Request) -> Response:
    check_form(request, await form_of(request))
    _entrance_of(request).session.clear(response := RedirectResponse("/sign-in", 303))
    return response


ROUTES = (
    *server.ROUTES,
    *reading.ROUTES,
    Endpoint("/sign-in", _form, "next", roles=None),
    Endpoint("/sign-in", _with_token, method="POST", roles=None),
    Endpoint("/sign-in/oidc", _to_provider, "next", roles=None),
    Endpoint(_WAY_BACK, _from_provider, roles=None),
    Endpoint("/sign-out", _sign_out, method="POST"),
)
"""All that a server's viewer answers, apart from the files under `/static`."""


def viewer(service: Service, *, secure: bool = False, oidc: openid.Settings | None = None) -> ASGIApp:
    """`secure` says that browsers reach it by HTTPS."""
    site = Site(service.store, service.ledger, partial(vitals, service), lambda: service.regime.policy)
    app = server.application(ROUTES, site)
    app.state.entrance = entrance = Entrance(service, secure, oidc)
    return _Guard(app, entrance)
