"""One connection to the server: which requests are in flight, and whom each message from the server is for."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ledger.adapters._mcp import wire
from ledger.adapters._mcp.wire import Message, Send, part

_SUBSCRIPTION = f"{wire.RESERVED}subscriptionId"


@dataclass(frozen=True, slots=True)
class Lost:
    """No reply will come."""

    reason: str
    sent: bool = True
    """False only if the server surely never took the request."""
    renewed: bool = False
    """It was turned away because its session had ended, and a new one is ready."""


@dataclass(eq=False, slots=True)
class Flight:
    asked: Message
    sent: Message
    """As asked, unless its id or its progress token was taken."""
    notify: Send
    land: Callable[[Message | Lost], object]


class Transport(Protocol):
    def send(self, message: Message, flight: Flight | None = None) -> None:
        """Never blocks."""

    def cancel(self, flight: Flight, notice: Message) -> None: ...

    async def close(self) -> None: ...


class Link:
    def __init__(self, connect: Callable[["Link"], Transport], stray: Send, on_end: Callable[[], object]) -> None:
        """`stray` gets what the server says outside any request."""
        self.ended: str | None = None
        self.overhear: Send = lambda _: None
        """Gets each notification and request of the server's."""
        self.on_renewal: Callable[[], object] = lambda: None
        """The transport calls it once a new session has replaced one that the server ended."""
        self._stray = stray
        self._on_end = on_end
        # By the id as text, since some servers take 1 and "1" for the same.
        self._flights: dict[str, Flight] = {}
        self._progress: dict[str, Flight] = {}
        self._transport = connect(self)

    def tell(self, message: Message) -> None:
        if not self.ended:
            self._transport.send(message)

    def request(self, message: Message, notify: Send, land: Callable[[Message | Lost], object]) -> Flight:
        """`land` is called once. A reply must never be taken for that of another request, so ids in use are swapped."""
        flight = Flight(message, message, notify, land)
        if self.ended:
            land(Lost(self.ended, sent=False))
            return flight
        if str(message.id) in self._flights or (isinstance(message.id, int) and abs(message.id) >= 2**53):
            flight.sent = message.having(["id"], new_id())
        if _token(flight.sent) in self._progress:
            flight.sent = flight.sent.having(["params", "_meta", "progressToken"], new_id())
        self._flights[str(flight.sent.id)] = flight
        if (token := _token(flight.sent)) is not None:
            self._progress[token] = flight
        self._transport.send(flight.sent, flight)
        return flight

    def flying(self, flight: Flight) -> bool:
        return self._flights.get(str(flight.sent.id)) is flight

    def cancel(self, flight: Flight, notice: Message | None = None) -> None:
        """Ask the server to stop. The flight stays open, because the server may answer all the same."""
        if self.flying(flight):
            if notice is None or flight.sent.id != flight.asked.id:
                notice = wire.compose(method=wire.CANCELLED, params={"requestId": flight.sent.id})
            self._transport.cancel(flight, notice)

    def receive(self, message: Message, via: Flight | None = None) -> None:
        """From the transport. `via` is the request on whose stream the message came."""
        if message.method is not None:
            self.overhear(message)
            self._pass_on(message, via)
        elif message.id is None:
            if via and "error" in message.body:
                self.land(via, wire.compose(id=via.sent.id, error=message.body["error"]))
            elif "error" in message.body:
                self._stray(message)
        elif flight := self._flights.get(str(message.id)):
            self.land(flight, message)

    def _pass_on(self, message: Message, via: Flight | None) -> None:
        path: list[str] = []
        flight, original = None, None
        if message.method == "notifications/progress" and "progressToken" in message.params:
            if flight := self._progress.get(str(message.params["progressToken"])):
                path, original = ["params", "progressToken"], flight.asked.meta["progressToken"]
        elif _SUBSCRIPTION in message.meta and (flight := self._flights.get(str(message.meta[_SUBSCRIPTION]))):
            path, original = ["params", "_meta", _SUBSCRIPTION], flight.asked.id
        if flight:
            flight.notify(message if flight.sent is flight.asked else message.having(path, original))
        else:
            (via.notify if via else self._stray)(message)

    def land(self, flight: Flight, end: Message | Lost) -> None:
        if not self.flying(flight):
            return
        del self._flights[str(flight.sent.id)]
        if (token := _token(flight.sent)) is not None:
            del self._progress[token]
        if isinstance(end, Message) and flight.sent.id != flight.asked.id:
            end = end.having(["id"], flight.asked.id)
            if _SUBSCRIPTION in part(end.result, "_meta"):
                end = end.having(["result", "_meta", _SUBSCRIPTION], flight.asked.id)
        flight.land(end)

    def end(self, reason: str) -> None:
        """The server is gone."""
        if not self.ended:
            self.ended = reason
            for flight in list(self._flights.values()):
                self.land(flight, Lost(reason))
            self._on_end()

    async def close(self) -> None:
        await self._transport.close()
        self.end("the proxy closed the connection")


def new_id() -> str:
    return f"ledger-{uuid.uuid4().hex}"


def _token(request: Message) -> str | None:
    token: Any = request.meta.get("progressToken")
    return str(token) if wire.is_id(token) else None
