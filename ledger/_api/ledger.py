"""The ledger: a store, the tools that may be called, and the policy over them."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from ledger._api.custody import Custody
from ledger._api.driving import Work, run_async, run_sync
from ledger._api.oversight import Oversight
from ledger._api.run import Run
from ledger._api.starting import run_started
from ledger._content.redaction import Redaction, Redactor
from ledger._domain.arguments import positive
from ledger._domain.event import Event
from ledger._domain.result import Effect, Result
from ledger._executor import approvals, recovery
from ledger._executor.intent import ToolRequest
from ledger._executor.journal import Journal, Observer
from ledger._executor.registry import DEFAULT_TIMEOUT_MS, Registry
from ledger._executor.services import Services
from ledger._executor.tools import Tool
from ledger._policy.authority import Authority
from ledger._policy.protocol import Policy
from ledger._proof.automatic import Sealing
from ledger._store import Store


class Ledger(Oversight, Custody):
    """Opens a SQLite file or a `postgresql://` URL, and unless `create` is False makes the ledger if it is missing.

    With no policy every call is denied; with several, the strictest wins. Threads, tasks and forks may share it.
    With `seal` False it signs nothing by itself, and `seal()` still works.
    """

    def __init__(
        self,
        path_or_url: str | os.PathLike[str] = "ledger.db",
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        policy: Policy | Sequence[Policy] | None = None,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        tool_timeouts_ms: Mapping[str, int] | None = None,
        redaction: Redaction | bool = True,
        observers: Iterable[Observer | Callable[[Event], object]] = (),
        create: bool = True,
        seal: bool = True,
    ) -> None:
        registry, authority = Registry(tools, timeout_ms, tool_timeouts_ms), Authority(policy)
        authority.check_tools(lambda: {tool.id: tool.facts() for tool in registry.tools.values()})
        redactor = Redactor(redaction)
        self._store = Store(path_or_url, "create" if create else "write")
        self._services = Services(self._store, Journal(self._store, observers), registry, authority, redactor)
        self._sealing = Sealing(self._store, automatic=seal)
        self._services.journal.on_commit = self._sealing.notice

    def __repr__(self) -> str:
        return f"<Ledger {self._store.database.location}>"

    def run(
        self,
        *,
        agent: str,
        agent_version: str | None = None,
        task: str | None = None,
        task_key: str | None = None,
        scope: Any = None,
        subjects: Iterable[str] = (),
        parent: Any = None,
    ) -> Run:
        """Start a run. `subjects` are the people whose data it handles, by which it can later be erased.

        `parent` is a run, or the action that launched this one (a result, a `ToolContext` or an id).
        """
        started = run_started(
            self._services,
            agent=agent,
            agent_version=agent_version,
            task=task,
            task_key=task_key,
            scope=scope,
            subjects=subjects,
            parent=parent,
        )
        self._services.journal.append([started])
        return Run(self._services, started)

    def attach(self, run_id: str) -> Run:
        """Join a run that any process started. Leaving this one's block does not finish it."""
        started = self._store.run(run_id).started
        self._services.record_policy()
        return Run(self._services, started, attached=True)

    def resume(
        self, action_id: str, *, input: Any = None, wait_ms: int | None = None, cancel: threading.Event | None = None
    ) -> Result:
        """Run an approved call, if the policy still allows it. For any other, say where it stands.

        `input` is needed if secrets were removed from the record. It must be the input that was approved.
        """
        return run_sync(self._services, self._resuming(action_id, input, wait_ms), cancel)

    async def aresume(
        self, action_id: str, *, input: Any = None, wait_ms: int | None = None, cancel: threading.Event | None = None
    ) -> Result:
        return await run_async(self._services, self._resuming(action_id, input, wait_ms), cancel)

    def _resuming(self, action_id: str, input: Any, wait_ms: int | None) -> Work[Result]:
        if wait_ms is not None:
            positive(wait_ms, "wait_ms")
        return lambda stop: approvals.resume(self._services, action_id, _original(input), stop, wait_ms)

    def reconcile(self, action_id: str, *, input: Any = None) -> Effect:
        """Ask the tool's reconcile function about a call in doubt, and return the effect as it then stands."""
        call = self._store.call(action_id)
        return run_sync(
            self._services, lambda stop: recovery.reconcile(self._services, call, _original(input), stop)
        ).effect

    def compensate(self, run_id: str, *, cancel: threading.Event | None = None) -> list[Result]:
        """Undo the applied effects of a run and its children, newest first, where their tools declare how.

        It stops at the first result that is not a success. Call it again to go on, after a crash too.
        """
        return run_sync(self._services, lambda stop: recovery.compensate(self._services, run_id, stop), cancel)

    async def acompensate(self, run_id: str, *, cancel: threading.Event | None = None) -> list[Result]:
        return await run_async(self._services, lambda stop: recovery.compensate(self._services, run_id, stop), cancel)

    def close(self) -> None:
        """Seal what is new and release the store. Later use opens it again, so a late outcome is not lost."""
        self._sealing.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        import asyncio

        await asyncio.to_thread(self.close)


def _original(input: Any) -> ToolRequest | None:
    return None if input is None else ToolRequest("", input)
