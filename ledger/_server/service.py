"""What a server holds and keeps up: the store, the policy in force, the tokens, the seal and the index.

None of it is state of its own, so several servers can stand before one store.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ledger._api.ledger import Ledger
from ledger._errors import LedgerError, StoreBusyError
from ledger._gate.gate import Gate
from ledger._policy.authority import Authority
from ledger._policy.protocol import Policy
from ledger._proof.home import Home
from ledger._proof.tables import published
from ledger._runtime.callers import log
from ledger._server.credentials import Credentials, Failures
from ledger._server.expiry import Expiry
from ledger._server.leases import Leases
from ledger._server.waiting import Waiting
from ledger._tools.tool_map import ToolMap
from projections._index.reading import Index

_PAUSE_SECONDS = 1.0


class Regime(NamedTuple):
    """What judges calls. It is replaced whole, so that one request sees one version."""

    gate: Gate
    policy: Policy | None
    tools: ToolMap


class Service:
    def __init__(self, ledger: Ledger, policy: Policy | None, tools: ToolMap | None = None) -> None:
        self.ledger, self.store = ledger, ledger._store
        ledger._local.journal.numbered = True
        self.credentials, self.failures, self.waiting = Credentials(self.store), Failures(), Waiting(self.store)
        self.leases = Leases(self.store, ledger._local.journal)
        self.enforce(policy, tools or ToolMap())
        self.public_url: str | None = None
        """From `--public-url`: the address that people use, with no slash at its end."""
        self.stopping = threading.Event()
        self.troubles: dict[str, str] = {}
        """By chore, why it last failed."""
        self._threads: list[threading.Thread] = []
        self._indexed = self._sealed = -1

    def enforce(self, policy: Policy | None, tools: ToolMap) -> None:
        own = self.ledger._local
        self.regime = Regime(
            Gate(
                self.store,
                Authority(policy),
                own.redactor,
                own.journal,
                served=True,
                messages=own.conversing.keeps_messages,
            ),
            policy,
            tools,
        )

    def start(self) -> None:
        self.credentials.refresh()
        self.keep_up("reading the tokens", self.credentials.refresh)
        self.keep_up("sealing", self._seal)
        self.keep_up("indexing", self._index)
        self.keep_up("watching the leases", self.leases.sweep, self.leases.pause)
        self.keep_up("erasing what has outlived its retention", Expiry(self.ledger._local).sweep)

    def keep_up(self, name: str, chore: Callable[[], object], seconds: float = _PAUSE_SECONDS) -> None:
        """Do this again and again, on a thread of its own, so that it delays no other chore. A fault is told once."""

        def repeat() -> None:
            while not self.stopping.is_set():
                try:
                    chore()
                    self.troubles.pop(name, None)
                except Exception as error:
                    if self.troubles.get(name) != str(error):
                        log.error("%s failed: %s", name, error, exc_info=not isinstance(error, LedgerError))
                    self.troubles[name] = str(error)
                self.stopping.wait(seconds)

        self._threads.append(thread := threading.Thread(target=repeat, name=f"ledger: {name}", daemon=True))
        thread.start()

    def _seal(self) -> None:
        """The first server makes the key. It then also seals what the others record."""
        if (head := self.store.head()) != self._sealed:
            if self._sealed < 0 and not published(self.store):
                with suppress(StoreBusyError):
                    self.ledger.seal()
            self.ledger._sealing.notice()
            self._sealed = head

    def keep_timestamping(self, url: str, seconds: float) -> None:
        """An authority that fails is asked again within a minute."""
        due = 0.0

        def chore() -> None:
            nonlocal due
            if time.monotonic() >= due and Home(self.store.ledger_id).can_sign:
                self.ledger.seal(timestamp=url)
                due = time.monotonic() + seconds

        self.keep_up("getting a timestamp", chore, min(seconds, 60))

    def _index(self) -> None:
        if self.store.head() != self._indexed:
            self._indexed = Index(self.store).cursor

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join(2)
