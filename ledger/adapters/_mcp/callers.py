"""Who calls, with `--require-token`: each token has a governor of its own, for as long as it holds."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from ledger import _clock as clock
from ledger._errors import NotPermittedError
from ledger._gate.tokens import digest_of
from ledger._runtime import run_sync
from ledger.adapters._mcp.governor import Governor

FRESH_SECONDS = 1.0


class Issuer(Protocol):
    """Both methods block."""

    def holder(self, token: str) -> tuple[str, str]:
        """Its name and role. Raises `NotPermittedError` unless it holds now."""

    def governor(self, token: str, name: str) -> Governor: ...


class OwnTokens:
    """Those of the store that the proxy has open."""

    def __init__(self, governor: Governor) -> None:
        self._tokens, self._governor = governor.executor.gate.tokens, governor

    def holder(self, token: str) -> tuple[str, str]:
        digest = digest_of(token)
        for known in run_sync(self._tokens.listed()):
            if known.digest == digest and known.state(clock.now()) == "active":
                return known.name, known.role
        raise NotPermittedError("the token is unknown, expired or revoked")

    def governor(self, token: str, name: str) -> Governor:
        return replace(self._governor, agent=name)


class ServersTokens:
    """The proxy has no token of its own: it records each caller's calls with that caller's."""

    def __init__(self, url: str, govern: Callable[[str], Governor]) -> None:
        from ledger._remote.connection import base_of  # A proxy with a store of its own need not load the client.

        self.url, self._govern = base_of(url), govern

    def holder(self, token: str) -> tuple[str, str]:
        from ledger._remote import connection, wire

        answer = connection.Connection(self.url, token).send("hello", {}, patience=0, answer_seconds=3)
        welcome = wire.read(wire.Welcome, answer["value"])
        return welcome.name, welcome.role

    def governor(self, token: str, name: str) -> Governor:
        return self._govern(token)


class Callers:
    """It belongs to the event loop."""

    def __init__(self, issuer: Issuer) -> None:
        self._issuer, self._opening = issuer, asyncio.Lock()
        self._governors: dict[str, Governor] = {}
        self._checked: dict[str, float] = {}

    async def admit(self, token: str) -> Governor:
        """Raises `NotPermittedError`, or another `LedgerError` if the ledger cannot say."""
        if (asked_at := time.monotonic()) - self._checked.get(token, float("-inf")) < FRESH_SECONDS:
            return self._governors[token]
        if not (token and token.isascii() and token.isprintable()):
            raise NotPermittedError("send an agent's token as `Authorization: Bearer TOKEN`")
        name, role = await asyncio.to_thread(self._issuer.holder, token)
        if role != "agent":
            raise NotPermittedError(f"{name!r} has the role {role}, and calling tools needs the role agent")
        if token not in self._governors:
            async with self._opening:
                if token not in self._governors:
                    self._governors[token] = await asyncio.to_thread(self._issuer.governor, token, name)
        self._checked[token] = asked_at
        return self._governors[token]
