"""Issuing and revoking tokens. A token is made where it is asked for, so only its digest travels or is stored."""

import hashlib
import secrets

from ledger import _clock as clock
from ledger._domain import actors
from ledger._domain.actors import TOKENS, By, Keyring, Role, Token, fold_tokens
from ledger._domain.event import Decided
from ledger._gate.journal import Journal
from ledger._gate.records import Records
from ledger._runtime.callers import caller
from ledger._store import Store


def new_token() -> str:
    """The prefix lets scanners, ours too, know it for a secret."""
    return f"exlg_{secrets.token_hex(32)}"


def digest_of(token: str) -> str:
    """A token is random and long, so a plain hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, store: Store, journal: Journal, records: Records) -> None:
        self._store, self._journal, self._records = store, journal, records

    def keyring(self) -> Keyring:
        return fold_tokens(self._store.stream(TOKENS))

    async def listed(self) -> tuple[Token, ...]:
        return (await caller().blocking(self.keyring)).tokens

    async def issue(self, name: str, role: Role, digest: str, expires_at: str | None, by: By | None) -> None:
        def decide(keyring: Keyring) -> Decided[None]:
            new = Token(name, role, digest, clock.now(), expires_at)
            return Decided(actors.issue(keyring, new, self._records.noted(by)), None)

        await self._journal.transact(self.keyring, decide)

    async def revoke(self, name: str, by: By | None) -> None:
        signed = self._records.noted(by)
        await self._journal.transact(
            self.keyring, lambda at: Decided(actors.revoke(at, clock.now(), name, signed), None)
        )
