"""Governed tools as Temporal activities. Temporal retries; the activity's idempotency key keeps that safe."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import to_jsonable_python

from ledger import _clock as clock
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._content.values import converted
from ledger._domain.action import Action, may_repeat
from ledger._domain.arguments import required_text
from ledger._domain.ids import derived_id
from ledger._domain.lookups import call_key
from ledger._domain.result import Result
from ledger._domain.run import is_cancelled
from ledger._domain.text import label
from ledger._errors import ConfigurationError, MissingExtraError
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._gate.commands import Origin
from ledger._runtime import run_async
from ledger._tools.spec import ToolSpec
from ledger.adapters._frameworks.runs import Runs

try:
    from temporalio import activity
    from temporalio.exceptions import ApplicationError
except ImportError as error:
    raise MissingExtraError("The Temporal adapter", "temporal") from error

__all__ = ["FINISH_RUN", "activities"]

FINISH_RUN = "ledger.finish_run"
"""The activity that ends the workflow's run, given a status, and returns the run's id."""

# Asking again later can change these answers, and the key keeps that from repeating an effect.
_PASSING = frozenset({"pending", "in_progress", "in_doubt", "not_actionable"})


def activities(ledger: Ledger, *, agent: str, agent_version: str | None = None) -> list[Callable[..., Any]]:
    """An activity for each of the ledger's tools, named by its id, and `FINISH_RUN`. Pass them to a `Worker`.

    Each takes the tool's input and, optionally, an idempotency key of your own. A workflow execution is one run.
    """
    return _Activities(ledger, required_text(agent, "agent"), agent_version).definitions()


class _Activities:
    def __init__(self, ledger: Ledger, agent: str, agent_version: str | None) -> None:
        self._agent, self._runs = agent, Runs(ledger, agent, agent_version)
        self._store, self._tools = self._runs.executor.gate.store, self._runs.executor.registry.tools

    def definitions(self) -> list[Callable[..., Any]]:
        # Temporal would retry for ever an argument that does not fit its hint, so we check them ourselves.
        @activity.defn(name=FINISH_RUN)
        async def finish_run(status: Any = "completed") -> str:
            with _activity():
                run = await asyncio.to_thread(self._run)
                await asyncio.to_thread(run.finish, status)
                return run.id

        return [*map(self._definition, self._tools.values()), finish_run]

    def _definition(self, tool: ToolSpec) -> Callable[..., Awaitable[Any]]:
        @activity.defn(name=tool.id)
        async def call(input: Any = None, idempotency_key: Any = None) -> Any:
            with _activity():
                return await self._attempt(tool, input, idempotency_key)

        return call

    def _run(self) -> Run:
        info = activity.info()
        execution = _execution(info)
        run_id = self._store.derive("temporal", self._agent, *execution)
        task = f"{info.workflow_type} {info.workflow_id}"
        scope = dict(zip(("namespace", "workflow_id", "workflow_run_id"), execution, strict=True))
        return self._runs.find(run_id, None) or self._runs.start(
            None, None, self._tools.values(), run_id, task=task, scope=scope
        )

    async def _attempt(self, tool: ToolSpec, input: Any, key: str | None) -> Any:
        info = activity.info()
        if info.is_local:
            raise ConfigurationError("a tool cannot be a local activity, which comes back as new if its worker dies")
        # A workflow may use an activity id again once the earlier activity has ended.
        call_id = label(f"{info.activity_id}@{info.scheduled_time.isoformat(timespec='microseconds')}")
        origin = Origin(key=f"temporal:{derived_id('activity', *_execution(info), call_id)}")
        run = await asyncio.to_thread(self._run)
        tries = await asyncio.to_thread(self._tries, run, call_id)
        if tries and _stands(tries[-1], tool):
            result = await run_async(self._runs.executor.resume(tries[-1].id, ToolRequest(tool.id, input), origin))
        else:
            intent = ActionIntent(tool=ToolRequest(tool.id, input, idempotency_key=key, tool_call_id=call_id))
            result = await run_async(self._runs.executor.execute(run.id, intent, origin))
        if result.ok:
            # Temporal would take an output that it cannot encode for a failure, and retry.
            with suppress(ValueError, TypeError):
                return to_jsonable_python(result.output, fallback=dict)
            return converted(result.output, max_bytes=2**30).value()
        cancelled = result.status == "cancelled" and is_cancelled(await asyncio.to_thread(self._store.lineage, run.id))
        raise _failure(result, await asyncio.to_thread(self._tries, run, call_id), run_cancelled=cancelled)

    def _tries(self, run: Run, call_id: str) -> list[Action]:
        """This activity's actions that ran or asked for approval, oldest first."""
        filed = self._store.filed(call_key(run.id, call_id), content=False)
        calls = (self._store.action(started.originator_id) for started in filed)
        return [call for call in calls if call.ran or call.asked]


def _execution(info: activity.Info) -> tuple[str, str, str]:
    if not info.workflow_id or not info.workflow_run_id:
        raise ConfigurationError("a governed activity must be started by a workflow")
    return info.namespace, info.workflow_id, info.workflow_run_id


def _stands(call: Action, tool: ToolSpec) -> bool:
    """Whether it answers for a retry. A new action would ask again after a rejection, or be denied after an effect."""
    if call.status(clock.now()) in ("pending", "denied", "running", "succeeded"):
        return True
    return not may_repeat(call.effect, tool.idempotent or tool.reconcile is not None)


def _failure(result: Result, tries: list[Action], run_cancelled: bool) -> ApplicationError:
    failure, effect = result.error, result.effect
    code = failure.code if failure else "pending"
    message = failure.message if failure else f"action {result.action_id} waits for `ledger approve`"
    passing = code in _PASSING or (failure is not None and failure.layer in ("tool", "timeout"))
    # Temporal itself cancels a try that outlasts its activity or its worker. That leaves a doubt like any other.
    passing |= code == "cancelled" and effect == "unknown" and not run_cancelled
    doubt = next((call for call in tries if call.in_doubt(clock.now())), None)
    if doubt and effect != "applied" and code != "in_doubt":
        effect = "unknown"  # The workflow sees one call, whichever try it was that may have changed something.
        message += f"; action {doubt.id} may have taken effect, which `ledger resolve` settles"
    details = {"action_id": result.action_id, "status": result.status, "effect": effect}
    return ApplicationError(message, details, type=code, non_retryable=effect == "applied" or not passing)


@contextmanager
def _activity() -> Iterator[None]:
    """Sends heartbeats, and ends the retries on a misuse."""
    heart = asyncio.create_task(_beat())
    try:
        yield
    except ConfigurationError as error:
        raise ApplicationError(str(error), type="ConfigurationError", non_retryable=True) from None
    finally:
        heart.cancel()


async def _beat() -> None:
    """Heartbeats let Temporal notice a dead worker early, and deliver a cancellation."""
    limit = activity.info().heartbeat_timeout
    while True:
        activity.heartbeat()
        await asyncio.sleep(limit.total_seconds() / 3 if limit else 5)
