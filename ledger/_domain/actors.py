"""Who acts, as a server knows them, and the tokens that they are known by. All tokens share the stream `TOKENS`."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from ledger._domain.event import Content, Event
from ledger._domain.ids import derived_id
from ledger._errors import ConfigurationError, IllegalTransitionError, UnknownIdError

Role = Literal["agent", "approver", "auditor", "admin"]
TOKENS = derived_id("tokens")
_NAME = r"\w[\w.@+-]{0,99}"
_GROUP = "group:"


class Actor(NamedTuple):
    """Someone whose credential a server has checked."""

    name: str
    role: Role
    by_means_of: Literal["token", "oidc"] = "token"
    groups: tuple[str, ...] = ()


By = str | Actor
"""A plain name is only asserted."""


class TokenIssued(Event):
    """Content: `name`, `digest` (the token's SHA-256), `by`."""

    type: Literal["token.issued"] = "token.issued"
    role: Role
    expires_at: str | None = None


class TokenRevoked(Event):
    """Content: `name`, `by`."""

    type: Literal["token.revoked"] = "token.revoked"


class Token(NamedTuple):
    name: str
    role: Role
    digest: str
    issued_at: str
    expires_at: str | None = None
    revoked_at: str | None = None

    def state(self, now: str) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and now >= self.expires_at else "active"


class Keyring(NamedTuple):
    version: int = 0
    tokens: tuple[Token, ...] = ()
    """Oldest first."""

    def named(self, name: str) -> list[Token]:
        return [token for token in self.tokens if token.name.casefold() == name.casefold()]


def fold_tokens(events: Iterable[Event]) -> Keyring:
    version, tokens = 0, list[Token]()
    for event in events:
        version, name = event.originator_version, event.said("name")
        if isinstance(event, TokenIssued) and name:
            tokens.append(Token(name, event.role, event.said("digest"), event.timestamp, event.expires_at))
        elif isinstance(event, TokenRevoked):
            tokens = [
                one._replace(revoked_at=one.revoked_at or event.timestamp) if one.name == name else one
                for one in tokens
            ]
    return Keyring(version, tuple(tokens))


def issue(keyring: Keyring, new: Token, signed: Content | None) -> list[Event]:
    """An agent's name is its identity in policies and runs, so no name passes between an agent and a person."""
    if not re.fullmatch(_NAME, new.name):
        raise ConfigurationError(
            f"a token's name is up to 100 letters, digits and the signs . _ - + @, not {new.name!r}"
        )
    if new.role not in get_args(Role):
        raise ConfigurationError(f"a role is one of {', '.join(get_args(Role))}, not {new.role!r}")
    if any(token.digest == new.digest for token in keyring.tokens):
        return []
    for token in keyring.named(new.name):
        if token.state(new.issued_at) == "active":
            raise IllegalTransitionError(f"{token.name!r} already has a token; revoke that first")
        if (token.role == "agent") != (new.role == "agent"):
            raise IllegalTransitionError(f"{token.name!r} has had the role {token.role}; choose another name")
    issued = TokenIssued(
        originator_id=TOKENS,
        originator_version=keyring.version + 1,
        timestamp=new.issued_at,
        role=new.role,
        expires_at=new.expires_at,
        content={"name": new.name, "digest": new.digest, **(signed or {})},
    )
    return [issued]


def revoke(keyring: Keyring, now: str, name: str, signed: Content | None) -> list[Event]:
    if not (named := keyring.named(name)):
        raise UnknownIdError(f"there is no token named {name!r}")
    if named[-1].revoked_at:
        return []
    content = {"name": named[-1].name, **(signed or {})}
    return [TokenRevoked(originator_id=TOKENS, originator_version=keyring.version + 1, timestamp=now, content=content)]


def identity_of(agent: str) -> str:
    """Behind a server, a sub-agent's name begins with that of its token, as in `support/Explore`."""
    return agent.partition("/")[0]


def name_of(by: By) -> str:
    return by.name if isinstance(by, Actor) else by


def is_among(by: By, approvers: Iterable[str]) -> bool:
    """Each entry is a name, or `group:` and a group that a sign-in vouched for."""
    name, groups = name_of(by).strip().casefold(), by.groups if isinstance(by, Actor) else ()
    return any(
        entry.removeprefix(_GROUP) in groups if entry.startswith(_GROUP) else entry.casefold() == name
        for entry in approvers
    )
