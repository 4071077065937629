"""Calls that span requests: those that asked the client for input, and those that became tasks."""

import asyncio
import json
from typing import Any, NamedTuple

from ledger.adapters._mcp import wire
from ledger.adapters._mcp.exchange import Exchange
from ledger.adapters._mcp.link import Lost
from ledger.adapters._mcp.wire import Message, part

# These refuse the question, and say nothing of the task.
_NOT_UNDERSTOOD = (wire.PARSE_ERROR, wire.INVALID_REQUEST, wire.METHOD_NOT_FOUND, wire.HEADER_MISMATCH)


class Failed(NamedTuple):
    """What a task's state says of its bad end."""

    status: str
    reason: str | None
    has_result: bool
    """The error itself is still to be fetched."""


class Spanning:
    def __init__(self) -> None:
        self._rounds: dict[str, list[asyncio.Future[Exchange]]] = {}
        self._tasks: dict[str, asyncio.Future[Message | Lost | Failed]] = {}

    def next_round(self, request: Message, interim: Message) -> "asyncio.Future[Exchange]":
        """The client's next request for the same call. Cancel the future to stop expecting it."""
        key = _round_key(request, interim.result.get("requestState"))
        expected: asyncio.Future[Exchange] = asyncio.get_running_loop().create_future()
        self._rounds.setdefault(key, []).append(expected)

        def drop(_: object) -> None:
            self._rounds[key].remove(expected)
            if not self._rounds[key]:
                del self._rounds[key]

        expected.add_done_callback(drop)
        return expected

    def continues(self, exchange: Exchange) -> bool:
        """Hand a request to the call that expects it. Each round is good once, and only for the same arguments."""
        params = exchange.request.params
        if params.get("requestState") is None and params.get("inputResponses") is None:
            return False
        for expected in self._rounds.get(_round_key(exchange.request, params.get("requestState")), ()):
            if not expected.done():
                expected.set_result(exchange)
                return True
        return False

    def task_end(self, task_id: str) -> "asyncio.Future[Message | Lost | Failed]":
        """What the call's reply would have been, once the client has learned it."""
        return self._tasks.setdefault(task_id, asyncio.get_running_loop().create_future())

    def overhear_reply(self, request: Message, reply: Message) -> None:
        task_id = request.params.get("taskId")
        refused = (reply.status or 200) >= 400 or part(reply.body, "error").get("code") in _NOT_UNDERSTOOD
        if request.method == "tasks/result" and not refused:
            self._end(task_id, reply)
        elif request.method in ("tasks/get", "tasks/cancel"):
            self.overhear_state(task_id, reply.result)

    def overhear_state(self, task_id: Any, state: dict[str, Any]) -> None:
        status = state.get("status")
        if status == "completed" and "result" in state:
            self._end(task_id, wire.compose(result=state["result"]))
        elif status in ("failed", "cancelled"):
            error, said = wire.complaint(state), state.get("statusMessage")
            reason = error or (said if isinstance(said, str) else None)
            self._end(task_id, Failed(status, reason, has_result=status == "failed" and not error))

    def _end(self, task_id: Any, end: Message | Lost | Failed) -> None:
        if isinstance(task_id, str) and (waiting := self._tasks.pop(task_id, None)) and not waiting.done():
            waiting.set_result(end)

    def lose(self, reason: str) -> None:
        for task_id in list(self._tasks):
            self._end(task_id, Lost(reason))


def task_of(result: dict[str, Any]) -> dict[str, Any] | None:
    """The task that a result hands over in place of an outcome."""
    task = result if result.get("resultType") == "task" else {} if "content" in result else part(result, "task")
    return task if isinstance(task.get("taskId"), str) else None


def _round_key(request: Message, state: Any) -> str:
    # A value that JSON cannot spell gets a text of its own, and so matches nothing.
    return json.dumps(
        [request.params.get("name"), request.params.get("arguments") or {}, state], sort_keys=True, default=id
    )
