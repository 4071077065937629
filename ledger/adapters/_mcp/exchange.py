"""A client's request, from its arrival until it is answered or given up."""

import asyncio
from collections.abc import Callable

from ledger.adapters._mcp.wire import Message, Send


class Exchange:
    def __init__(self, request: Message, notify: Send, answer: Send) -> None:
        self.request = request
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.on_cancel: Callable[[Message | None], object] | None = None
        """Gets the client's own notice, if it sent one."""
        self._notify = notify
        self._answer = answer

    def notify(self, message: Message) -> None:
        """Pass on what the server says while it works on the request."""
        if not self.over.done():
            self._notify(message)

    def answer(self, reply: Message) -> None:
        """Only the first answer is sent, and none after a cancellation."""
        if not self.over.done():
            self.over.set_result(None)
            self._answer(reply)

    def cancel(self, notice: Message | None = None) -> None:
        if not self.over.done():
            self.over.set_result(None)
            if self.on_cancel:
                self.on_cancel(notice)
