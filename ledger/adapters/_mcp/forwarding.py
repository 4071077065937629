"""What the pipeline runs as the tool: sending an admitted call to the server, and waiting for its end."""

import asyncio
import threading
from dataclasses import replace
from typing import Any, TypeVar

from ledger._errors import ToolError
from ledger.adapters._mcp import headers
from ledger.adapters._mcp.exchange import Exchange
from ledger.adapters._mcp.link import Flight, Link, Lost
from ledger.adapters._mcp.spanning import Spanning, task_of
from ledger.adapters._mcp.wire import Message, part

T = TypeVar("T")


class Forwarding:
    def __init__(self, exchange: Exchange, link: Link, spanning: Spanning) -> None:
        self.cancel = threading.Event()
        self.schema: dict[str, Any] = {}
        self.reply: Message | None = None
        """The server's last word. The client gets it once the outcome is on record."""
        self.stopped = False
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
        end = await self._send()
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
            end = await self._outlast(finished)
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
        return await self._outlast(landed, self._link.request(request, self.exchange.notify, landed.set_result))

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
    if reply.body.get("error") is not None:
        problem = part(reply.body, "error")
        code = f" (JSON-RPC error {problem['code']})" if "code" in problem else ""
        raise ToolError("execution_failed", f"{problem.get('message')}{code}")
    result = reply.result
    if not isinstance(reply.body.get("result"), dict) or result.get("resultType", "complete") != "complete":
        raise ToolError("output_invalid", "the server's reply is not a tool's result")
    if result.get("isError"):
        blocks = result["content"] if isinstance(result.get("content"), list) else []
        texts = [block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)]
        raise ToolError("execution_failed", "\n".join(texts) or "the tool reported an error")
    return result
