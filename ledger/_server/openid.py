"""Signing in through an OpenID Connect provider: who a person is, and which role their groups give."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from ledger._domain.actors import Role
from ledger._errors import ConfigurationError, MissingExtraError, NotPermittedError, UnreachableError
from ledger._remote.connection import is_loopback
from ledger._runtime.callers import log

SECRET = "LEDGER_OIDC_SECRET"
_STRONGEST_FIRST: tuple[Role, ...] = ("admin", "approver", "auditor")
_ANSWER_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    issuer: str
    client_id: str
    secret: str = field(repr=False)
    roles: frozenset[tuple[str, str]]
    """Pairs of a group and a role."""
    groups_claim: str
    scope: str

    @classmethod
    def of_flags(
        cls, issuer: str | None, client_id: str | None, roles: Iterable[str], claim: str | None, scope: str | None
    ) -> Self:
        if not (issuer and client_id and roles):
            raise ConfigurationError("signing in with OpenID needs --oidc-issuer, --oidc-client-id and an --oidc-role")
        web_address(issuer, "--oidc-issuer")
        pairs = frozenset((group, role) for group, _, role in (one.rpartition("=") for one in roles))
        if not all(group and role in _STRONGEST_FIRST for group, role in pairs):
            raise ConfigurationError("write --oidc-role as GROUP=ROLE, where ROLE is approver, auditor or admin")
        if not (secret := os.environ.get(SECRET, "").strip()):
            raise ConfigurationError(f"set {SECRET} to the client's secret, which the OpenID provider gave you")
        scopes = " ".join(dict.fromkeys(["openid", "email", "profile", *(scope or "").split()]))
        return cls(
            issuer=issuer, client_id=client_id, secret=secret, roles=pairs, groups_claim=claim or "groups", scope=scopes
        )

    def role_of(self, groups: Iterable[str]) -> Role | None:
        return next((role for role in _STRONGEST_FIRST for group in groups if (group, role) in self.roles), None)


def web_address(url: str, flag: str) -> str:
    """Its scheme, host and port, as a browser writes them in `Origin`."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise ConfigurationError(f"{flag} is not a URL") from None
    safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
    if not (safe and host) or "@" in parts.netloc or parts.query or parts.fragment:
        raise ConfigurationError(f"{flag} must be like https://HOST; http:// will do only on loopback")
    usual = port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{'' if usual else f':{port}'}"


class Person(NamedTuple):
    name: str
    groups: tuple[str, ...]


def person_of(claims: Mapping[str, Any], groups_claim: str) -> Person:
    """A person can often choose their other claims. No token's name has a colon."""
    mail, groups = claims.get("email"), claims.get(groups_claim)
    # Names are compared without case, under which some other letters pass for ASCII ones.
    plain = isinstance(mail, str) and "@" in mail and ":" not in mail and mail.isascii() and mail.isprintable()
    name = str(mail) if plain and claims.get("email_verified") is True else f"oidc:{claims['sub']}"
    listed = groups if isinstance(groups, list) else [groups]
    return Person(name, tuple(dict.fromkeys(group for group in listed if isinstance(group, str))))


class Provider:
    """The code flow with PKCE. Its state, nonce and verifier are kept in `request.session`."""

    def __init__(self, settings: Settings) -> None:
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError as error:
            raise MissingExtraError("signing in with OpenID", "server") from error
        self.settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scope, "code_challenge_method": "S256", "timeout": _ANSWER_SECONDS},
        )

    async def send_away(self, request: Request, way_back: str) -> Response:
        with self._faults():
            response: Response = await self._client.authorize_redirect(request, way_back)
        return response

    async def receive(self, request: Request) -> Person:
        issuer, claim = self.settings.issuer.rstrip("/"), self.settings.groups_claim
        with self._faults():
            expected = {"iss": [issuer, f"{issuer}/"], "aud": [self.settings.client_id]}
            options = {name: {"essential": True, "values": values} for name, values in expected.items()}
            token = await self._client.authorize_access_token(request, claims_options=options)
            claims = dict(token["userinfo"])
            # Some providers keep the ID token short, and tell the rest when asked.
            if not {claim, "email"} <= claims.keys() and self._client.server_metadata.get("userinfo_endpoint"):
                more = dict(await self._client.userinfo(token=token))
                if "email" in claims:
                    more.pop("email_verified", None)
                claims = more | claims if more.get("sub") == claims["sub"] else claims
        return person_of(claims, claim)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        from authlib.common.errors import AuthlibBaseError

        try:
            yield
        except AuthlibBaseError as error:
            raise NotPermittedError(f"the sign-in did not succeed ({error.error!s:.60}); try again") from None
        except Exception as error:  # The provider may be away, or answer anything at all.
            log.error("the OpenID provider at %s gave no usable answer: %r", self.settings.issuer, error)
            raise UnreachableError("the OpenID provider gave no usable answer; the server's log has more") from None
