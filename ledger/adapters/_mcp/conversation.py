"""One client's conversation with the server. Every message from the client comes through `deliver`."""

import asyncio
from collections.abc import Callable
from functools import partial

from ledger._domain.run import RunEnding
from ledger._domain.text import describe
from ledger._runtime.callers import log
from ledger.adapters._mcp import wire
from ledger.adapters._mcp.ambiguity import flaw, may_be_call
from ledger.adapters._mcp.calls import Calls
from ledger.adapters._mcp.catalogue import Catalogue
from ledger.adapters._mcp.exchange import Exchange
from ledger.adapters._mcp.forwarding import Forwarding
from ledger.adapters._mcp.governor import Governor, Recording
from ledger.adapters._mcp.link import Link, Lost, Transport
from ledger.adapters._mcp.spanning import Spanning
from ledger.adapters._mcp.wire import Message, Send

Connect = Callable[[Link], Transport]


class Conversation:
    def __init__(self, governor: Governor, connect: Connect, stray: Send) -> None:
        """`stray` gets what the server says outside any request."""
        self.gone: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Why the server is no longer there."""
        self.exchanges: list[Exchange] = []
        self._spanning = Spanning()
        self._link = Link(connect, stray, self._server_gone)
        self._link.overhear = self._overhear
        self._catalogue = catalogue = Catalogue(self._link, governor.timeout_ms)
        self._recording = Recording(governor, lambda: catalogue.first_offer)
        self._calls = Calls(governor, catalogue, self._recording)
        self._governing: dict[asyncio.Task[None], Forwarding] = {}
        self._closing = False

    @property
    def busy(self) -> bool:
        """Also between the requests of a call that spans several."""
        return bool(self.exchanges or self._governing)

    def deliver(self, parsed: Message | list[Message], send: Send) -> list[Exchange]:
        """Take a message or a batch, and return the requests that it opened. A batch is split, and answered as one."""
        if parsed == []:
            parsed = Message("[]", {})
        if isinstance(parsed, Message):
            return list(filter(None, [self._take(parsed, send, send)]))
        replies: list[Message] = []
        opened = list(filter(None, [self._take(message, send, replies.append) for message in parsed]))
        whole = Exchange(Message("", {}), send, send)

        def answer(_: object) -> None:
            if replies:
                whole.answer(Message(f"[{','.join(reply.text for reply in replies)}]", {}))
            whole.cancel()

        if not opened:
            return []
        asyncio.gather(*(exchange.over for exchange in opened)).add_done_callback(answer)
        return [self._opened(whole)]

    def _opened(self, exchange: Exchange) -> Exchange:
        self.exchanges.append(exchange)
        exchange.over.add_done_callback(lambda _: self.exchanges.remove(exchange))
        return exchange

    def _take(self, message: Message, notify: Send, answer: Send) -> Exchange | None:
        problem = "the proxy is shutting down" if self._closing else flaw(message)
        if not (problem or message.is_request):
            self._pass_on(message)
            return None
        # A notification gets no reply, however wrong it is.
        silent = message.method is not None and "id" not in message.body
        exchange = self._opened(Exchange(message, notify, (lambda _: None) if silent else answer))
        if problem:
            log.warning("a message from the client was refused: %s", problem)
        if may_be_call(message) and not self._closing:
            if problem or not self._spanning.continues(exchange):
                call = Forwarding(exchange, self._link, self._spanning)
                task = asyncio.create_task(self._govern(call, problem))
                self._governing[task] = call
                task.add_done_callback(self._governing.pop)
        elif problem:
            exchange.answer(wire.error(message.id, wire.INVALID_REQUEST, problem))
        else:
            flight = self._link.request(message, exchange.notify, partial(self._landed, exchange))
            exchange.on_cancel = partial(self._link.cancel, flight)
        return exchange

    def _pass_on(self, message: Message) -> None:
        if message.method == wire.CANCELLED and wire.is_id(wanted := message.params.get("requestId")):
            for exchange in self.exchanges:
                if exchange.request.id == wanted and not exchange.over.done():
                    exchange.cancel(message)
                    return
        self._link.tell(message)

    async def _govern(self, call: Forwarding, problem: str | None) -> None:
        try:
            await self._calls.govern(call, problem)
        except Exception as error:
            log.error("a call could not be governed: %s", describe(error))
            text = "the proxy failed on this call; see the ledger for whether it ran"
            call.exchange.answer(wire.error(call.exchange.request.id, wire.INTERNAL_ERROR, text))

    def _landed(self, exchange: Exchange, end: Message | Lost) -> None:
        if isinstance(end, Lost):
            end = wire.error(exchange.request.id, wire.INTERNAL_ERROR, end.reason)
        elif exchange.request.method == "tools/list":
            self._catalogue.overhear(end)
        else:
            self._spanning.overhear_reply(exchange.request, end)
        exchange.answer(end)

    def _overhear(self, message: Message) -> None:
        if message.method == "notifications/tools/list_changed":
            self._catalogue.forget()
        elif message.method in ("notifications/tasks", "notifications/tasks/status"):
            self._spanning.overhear_state(message.params.get("taskId"), message.params)

    def _server_gone(self) -> None:
        assert self._link.ended
        self._spanning.lose(self._link.ended)
        self.gone.set_result(self._link.ended)

    async def close(self) -> None:
        """Cancel what is in flight, stop the server, and finish the run."""
        self._closing, failure = True, self._link.ended
        status: RunEnding = "failed" if failure else "cancelled" if self._governing else "completed"
        try:
            for call in self._governing.values():
                call.cancel.set()
            await self._settled(0.5)
        finally:
            await self._link.close()
        await self._settled(None)
        await self._recording.finish(status, failure)

    async def _settled(self, seconds: float | None) -> None:
        if self._governing:
            await asyncio.wait(self._governing, timeout=seconds)
