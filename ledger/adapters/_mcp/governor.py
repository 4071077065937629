"""The ledger's side of the proxy: what all sessions share, and each session's run."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ledger._api.driving import run_async
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._api.starting import run_started
from ledger._domain.result import Result
from ledger._domain.run import RunEnding
from ledger._errors import ConflictError
from ledger._executor.actionability import CANCELLED
from ledger._executor.admission import Overtaken, refuse
from ledger._executor.draft import Draft
from ledger._executor.intent import ActionIntent
from ledger._executor.plan import ActionPlan, Via
from ledger._executor.steps import Interruption, Steps, read
from ledger.adapters._mcp.caution import Cautious


@dataclass(frozen=True, slots=True, kw_only=True)
class Governor:
    ledger: Ledger
    policy: Cautious | None
    agent: str
    server: str
    trusted: bool
    observe: bool
    timeout_ms: int
    wait_ms: int


class Recording:
    """A session's run. It starts with the first call, by when the tools on offer are known."""

    def __init__(self, governor: Governor, offer: Callable[[], dict[str, str]]) -> None:
        self._governor = governor
        self._services = governor.ledger._services
        self._offer = offer
        self._run: Run | None = None
        self._starting = asyncio.Lock()

    async def _started(self) -> Run:
        async with self._starting:
            if self._run is None:
                self._run = await asyncio.to_thread(self._start, dict(self._offer()))
            return self._run

    def _start(self, tools: dict[str, str]) -> Run:
        governor = self._governor
        started = run_started(
            self._services,
            agent=governor.agent,
            task=f"Use the MCP server {governor.server}",
            tools=tools or None,
            provenance="observed" if governor.observe else "enforced",
        )
        self._services.journal.append([started])
        return Run(self._services, started)

    async def perform(self, intent: ActionIntent, via: Via, cancel: threading.Event) -> Result:
        run = await self._started()
        # The wait is longer than the request's life, so an unanswered request ends as expired.
        result = await run_async(self._services, run._work(intent, 2 * self._governor.wait_ms + 1000, via), cancel)
        if result.status == "pending" or (result.status == "cancelled" and result.effect == "none"):
            return await run_async(self._services, partial(self._withdraw, run, intent, via)) or result
        return result

    def _withdraw(self, run: Run, intent: ActionIntent, via: Via, stop: Interruption) -> Steps[Result | None]:
        """Nobody will resume a call whose client has left, so it must not stay open to approval."""
        plan = ActionPlan(self._services, run._scope, intent, stop, via).prepare()
        while (call := (yield from read(self._services.store.call, intent.id))).latest and call.attempts[-1].waiting:
            with suppress(Overtaken, ConflictError):
                return (yield from refuse(plan, Draft(call), CANCELLED))
        return None

    async def finish(self, status: RunEnding, message: str | None) -> None:
        """A session that neither listed tools, called one nor failed leaves no run."""
        if self._run or self._offer() or status == "failed":
            await asyncio.to_thread((await self._started()).finish, status, message=message)
