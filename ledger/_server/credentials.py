"""Whose token this is. The answer is never older than a revocation may be."""

import threading
import time
from collections import OrderedDict

from ledger import _clock as clock
from ledger._domain.actors import TOKENS, Actor, Token, fold_tokens
from ledger._store import Store

FRESH_SECONDS = 3
MOST_FAILURES, FAILURE_SECONDS = 20, 60
_MOST_ADDRESSES = 10_000


class Credentials:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._version, self._read_at = -1, float("-inf")
        self._tokens: dict[str, Token] = {}

    def refresh(self) -> None:
        """It blocks. While the store cannot be read it raises, so that nobody gets in on an old list."""
        with self._lock:
            asked_at = time.monotonic()
            if (version := self._store.version(TOKENS)) != self._version:
                self._tokens = {token.digest: token for token in fold_tokens(self._store.stream(TOKENS)).tokens}
            self._version, self._read_at = version, asked_at

    @property
    def fresh(self) -> bool:
        return time.monotonic() - self._read_at < FRESH_SECONDS

    def known(self, digest: str) -> Actor | None:
        """Without a read of the store. None may only mean that the list is not fresh, or that the token is new."""
        return self._holder(digest) if self.fresh else None

    def look_up(self, digest: str) -> Actor | None:
        """It may block."""
        if (actor := self.known(digest)) is None:
            self.refresh()
        return actor or self._holder(digest)

    def _holder(self, digest: str) -> Actor | None:
        token = self._tokens.get(digest)
        return Actor(token.name, token.role) if token and token.state(clock.now()) == "active" else None


class Failures:
    """Failed sign-ins, by address. Past the limit, only a token that is already known gets in from there."""

    def __init__(self) -> None:
        self._counts: OrderedDict[str, tuple[float, int]] = OrderedDict()
        self._lock = threading.Lock()

    def too_many(self, address: str) -> bool:
        return self._current(address)[1] >= MOST_FAILURES

    def note(self, address: str) -> None:
        with self._lock:
            since, count = self._current(address)
            self._counts[address] = since, count + 1
            if len(self._counts) > _MOST_ADDRESSES:
                self._counts.popitem(last=False)

    def _current(self, address: str) -> tuple[float, int]:
        now = time.monotonic()
        since, count = self._counts.get(address, (now, 0))
        return (since, count) if now - since < FAILURE_SECONDS else (now, 0)
