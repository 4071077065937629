"""What the pipeline runs as the tool: sending an admitted call to the server, and waiting for its end."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from ledger._errors import ToolError
from ledger.adapters._mcp import headers, wire
from ledger.adapters._mcp.exchange import Exchange
from ledger.adapters._mcp.link import Flight, Link, Lost, new_id
from ledger.adapters._mcp.progress import Progress
from ledger.adapters._mcp.spanning import Failed, Spanning, task_of
from ledger.adapters._mcp.wire import Message

T = TypeVar("T")
_ERROR_SECONDS = 2


class Forwarding:
    def __init__(self, exchange: Exchange, link: Link, spanning: Spanning) -> None:
        self.cancel = threading.Event()
        self.schema: dict[str, Any] = {}
        self.reply: Message | None = None
        """The server's last word. The client gets it once the outcome is on record."""
        self.stopped = False
        self.progress = Progress(exchange)
        self.unchanged: Callable[[], Awaitable[bool]] | None = None
        """Whether the server still lists the tool as it was judged. None if nothing was judged by that."""
        self._link = link
        self._spanning = spanning
        self._notice: Message | None = None
        self._adopt(exchange)

    def _adopt(self, exchange: Exchange) -> None:
        self.exchange, exchange.on_cancel = exchange, self._cancelled
        if exchange.over.done():
            self.cancel.set()

    def _cancelled(self, notice: Message | None) -> None:
        self._notice = notice
        self.cancel.set()

    async def run(self, /, **arguments: Any) -> dict[str, Any]:
        """The client's own text is sent, of which `arguments` is the one possible reading."""
        self.progress.stop()
        end = await self._send()
        if isinstance(end, Lost) and end.renewed:
            end = await self._send_in_new_session(end)
        while isinstance(end, Message) and end.result.get("resultType") == "input_required":
            if self.stopped or self.cancel.is_set():
                raise ToolError("execution_failed", "the server asked for more input after the call was given up")
            expected = self._spanning.next_round(self.exchange.request, end)
            self.exchange.answer(end)
            self._adopt(await expected)
            end = await self._send()
            end = replace(end, sent=True) if isinstance(end, Lost) else end
        if isinstance(end, Message) and (task := task_of(end.result)):
            finished = self._spanning.task_end(task["taskId"])
            self._spanning.overhear_state(task["taskId"], task)
            self.exchange.answer(end)
            ending = await self._outlast(finished)
            end = await self._error_of(task["taskId"], ending) if isinstance(ending, Failed) else ending
        if isinstance(end, Lost):
            raise ToolError("server_unavailable", end.reason, effect="unknown" if end.sent else "none")
        self.reply = end
        return _output(end)

    async def _send(self) -> Message | Lost:
        request = self.exchange.request
        if request.modern:
            declared = headers.parameters(self.schema, request.params.get("arguments"))
            others = {name: value for name, value in (request.headers or {}).items() if name not in declared}
            ours = {name: headers.encode(value) for name, value in declared.items() if value is not None}
            request = replace(request, headers={**others, **ours})
        landed: asyncio.Future[Message | Lost] = asyncio.get_running_loop().create_future()
        return await self._outlast(landed, self._link.request(request, self._notify, landed.set_result))

    def _notify(self, message: Message) -> None:
        self.exchange.notify(self.progress.continued(message))

    async def _send_in_new_session(self, refused: Lost) -> Message | Lost:
        """The server did not take the call, so this is no repeat."""
        if self.unchanged and not self.stopped and not await self._outlast(asyncio.ensure_future(self.unchanged())):
            return Lost(f"{refused.reason}, and the new one does not list the same tool", sent=False)
        return refused if self.stopped or self.cancel.is_set() else await self._send()

    async def _error_of(self, task_id: str, failed: Failed) -> Message:
        """With a handshake, only `tasks/result` has a task's error, and a client that saw it fail need not ask."""
        reasons = [failed.reason]
        if failed.has_result and not self.exchange.request.modern:
            landed: asyncio.Future[Message | Lost] = asyncio.get_running_loop().create_future()
            request = wire.compose(id=new_id(), method="tasks/result", params={"taskId": task_id})
            self._link.request(request, lambda _: None, landed.set_result)
            await self._outlast(asyncio.ensure_future(asyncio.wait([landed], timeout=_ERROR_SECONDS)))
            if landed.done() and isinstance(reply := landed.result(), Message):
                reasons.append(wire.complaint(reply.body))
        why = "; ".join(dict.fromkeys(filter(None, reasons))) or "no reason was given"
        return wire.compose(error={"message": f"the task is {failed.status}: {why}"})

    async def _outlast(self, end: "asyncio.Future[T]", flight: Flight | None = None) -> T:
        """The pipeline stops a tool by cancelling it. Waiting on is what makes a late reply a late outcome."""
        try:
            return await asyncio.shield(end)
        except asyncio.CancelledError:
            self.stopped = True
            if flight:
                self._link.cancel(flight, self._notice)
            return await asyncio.shield(end)


def _output(reply: Message) -> dict[str, Any]:
    result = reply.result
    whole = isinstance(reply.body.get("result"), dict) and result.get("resultType", "complete") == "complete"
    if not whole and reply.body.get("error") is None:
        raise ToolError("output_invalid", "the server's reply is not a tool's result")
    if complaint := wire.complaint(reply.body):
        raise ToolError("execution_failed", complaint)
    return result
