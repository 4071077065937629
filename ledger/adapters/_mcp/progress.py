"""Progress for a call that waits for approval, which keeps its client from giving up."""

import asyncio

from ledger.adapters._mcp import wire
from ledger.adapters._mcp.exchange import Exchange
from ledger.adapters._mcp.wire import Message

INTERVAL_SECONDS = 5.0
# Progress must rise, and the server will count from the start. Steps this small leave its figures as they are.
_STEPS_TO_ONE = 10**9
_METHOD = "notifications/progress"


class Progress:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._token = exchange.request.meta.get("progressToken")
        self._steps = 0
        self._timer: asyncio.TimerHandle | None = None

    def wait(self, action_id: str) -> None:
        """Say that the call waits: now, and again until `stop` or the end of the request."""
        if wire.is_id(self._token) and not self._exchange.over.done():
            text = f"Waiting for a person's approval [action {action_id}]"
            params = {"progressToken": self._token, "progress": self._step(), "message": text}
            self._exchange.notify(wire.compose(method=_METHOD, params=params))
            self._timer = asyncio.get_running_loop().call_later(INTERVAL_SECONDS, self.wait, action_id)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def continued(self, message: Message) -> Message:
        """A message of the server's. Its progress of zero is raised past ours."""
        figure = message.params.get("progress")
        if self._steps and message.method == _METHOD and isinstance(figure, int | float):
            behind = figure <= self._steps / _STEPS_TO_ONE
            return message.having(["params", "progress"], self._step()) if behind else message
        return message

    def _step(self) -> float:
        self._steps += 1
        return self._steps / _STEPS_TO_ONE
