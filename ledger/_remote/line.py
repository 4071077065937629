"""One client's traffic with its server: requests, what must wait to be sent, and what goes on in the background."""

from functools import partial
from typing import Any

from ledger._errors import StoreError, UnreachableError
from ledger._gate.journal import Observers
from ledger._remote import wire
from ledger._remote.connection import Connection
from ledger._remote.leases import Leases
from ledger._remote.outbox import Outbox
from ledger._remote.watching import Watcher
from ledger._runtime.callers import caller, log

_GREETING_SECONDS, _PARTING_SECONDS = 3, 3


class Line:
    def __init__(self, url: str, token: str | None, observers: Observers) -> None:
        self.connection, self._observers = Connection(url, token), observers
        self.welcome = wire.read(wire.Welcome, self.connection.send("hello", {}, patience=_GREETING_SECONDS)["value"])
        self.outbox, self.watcher = Outbox(self.connection, self.welcome), Watcher(self.connection)
        self.leases = Leases(self.connection)
        self._catch_up({})

    async def ask(self, operation: str, /, **arguments: Any) -> Any:
        return (await self.send(operation, wire.plain(arguments)))["value"]

    async def tell(self, operation: str, /, **arguments: Any) -> None:
        """What the server does not take at once is kept for it."""
        told = wire.plain(arguments)
        try:
            await self.send(operation, told, patience=0)
        except StoreError as trouble:
            try:
                await self.keep(operation, told, trouble)
            except OSError:
                raise trouble from None

    async def send(self, operation: str, arguments: dict[str, Any], **how: Any) -> dict[str, Any]:
        outcome = arguments if operation in ("settle", "measured") else {}
        how |= {"observed": bool(self._observers), "before": partial(self._catch_up, outcome)}
        answer = await caller().blocking(partial(self.connection.send, operation, arguments, **how))
        for fields in answer["events"]:
            self._observers.tell(fields["type"], partial(wire.event_of, fields))
        return answer

    def _catch_up(self, outcome: dict[str, Any]) -> None:
        """What waits goes first, so that the server decides on all that has happened. Only outcomes must keep order."""
        if self.outbox.waiting:
            answered = self.outbox.deliver()
            if self.outbox.waiting:
                self.outbox.deliver_soon()
            if outcome and (not answered or self.outbox.holds_back(outcome)):
                raise UnreachableError(f"the server at {self.connection.url} has not taken earlier outcomes yet")

    async def keep(self, operation: str, arguments: dict[str, Any], trouble: BaseException) -> None:
        await caller().blocking(partial(self.outbox.keep, operation, arguments))
        log.warning("%s; what it must be told is kept, and will be sent later", trouble)

    def close(self) -> None:
        self.leases.release()
        if self.outbox.waiting:
            self.outbox.deliver(_PARTING_SECONDS)
        self.connection.close()
