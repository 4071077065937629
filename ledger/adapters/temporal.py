"""Governed tools as Temporal activities. Temporal retries; the activity's idempotency key keeps that safe."""

import asyncio
from collections.abc import Callable
from typing import Any

from ledger._domain.ids import derived_id
from ledger._domain.lookups import call_key
from ledger._domain.result import Result
from ledger._domain.run import RunEnding
from ledger._domain.text import label
from ledger._errors import ConfigurationError, MissingExtraError
from ledger._executor.context import required_text
from ledger._facade.ledger import Ledger
from ledger._facade.run import Run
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
_PASSING = frozenset({"pending", "in_progress", "in_doubt", "not_actionable", "tool_not_registered"})


def activities(ledger: Ledger, *, agent: str, agent_version: str | None = None) -> list[Callable[..., Any]]:
    """An activity for each of the ledger's tools, named by its id, and `FINISH_RUN`. Pass them to a `Worker`.

    Each takes the tool's input and, optionally, an idempotency key of your own. A workflow execution is one run.
    """
    tools = ledger._services.registry.tools
    runs = Runs(ledger._services, required_text(agent, "agent"), agent_version)

    def workflow_run() -> Run:
        info = activity.info()
        run_id = derived_id("temporal", agent, *_execution(info))
        task = f"{info.workflow_type} {info.workflow_id}"
        return runs.find(run_id, None) or runs.start(None, task, tools.values(), run_id)

    def governed(tool_id: str) -> Callable[..., Any]:
        @activity.defn(name=tool_id)
        async def call(input: Any = None, idempotency_key: Any = None) -> Any:
            heart = asyncio.create_task(_beat())
            try:
                run = await asyncio.to_thread(workflow_run)
                return _answer(await _attempt(ledger, run, tool_id, input, idempotency_key))
            except ConfigurationError as error:
                raise ApplicationError(str(error), type="ConfigurationError", non_retryable=True) from None
            finally:
                heart.cancel()

        return call

    @activity.defn(name=FINISH_RUN)
    async def finish_run(status: RunEnding = "completed") -> str:
        run = await asyncio.to_thread(workflow_run)
        await asyncio.to_thread(run.finish, status)
        return run.id

    return [*map(governed, tools), finish_run]


def _execution(info: activity.Info) -> tuple[str, ...]:
    if not info.workflow_id or not info.workflow_run_id:
        raise ConfigurationError("a governed activity must be started by a workflow")
    return info.namespace, info.workflow_id, info.workflow_run_id


async def _attempt(ledger: Ledger, run: Run, tool_id: str, input: Any, key: str | None) -> Result:
    info = activity.info()
    # A workflow may use an activity id again once the earlier activity has ended.
    call_id = label(f"{info.activity_id}@{info.scheduled_time.isoformat()}")
    if info.attempt > 1 and (asked := await asyncio.to_thread(_question, ledger, run, call_id)):
        # A rejection gives the key back, so a fresh call would only ask again.
        return await ledger.aresume(asked, input=input)
    if key is None:
        key = f"temporal:{derived_id('activity', *_execution(info), call_id)}"
    return await run.aexecute(tool_id, input, idempotency_key=key, tool_call_id=call_id)


def _question(ledger: Ledger, run: Run, call_id: str) -> str | None:
    """The earlier attempt of this activity that asked for approval and has not run."""
    for started in ledger._store.filed(call_key(run.id, call_id), content=False)[-1:]:
        steps = {row.topic for row in ledger._store.owned(started.originator_id, content=False)}
        if "tool.escalated" in steps and "tool.started" not in steps:
            return started.originator_id
    return None


def _answer(result: Result) -> Any:
    if result.ok:
        return result.output
    failure = result.error
    code = failure.code if failure else "pending"
    message = failure.message if failure else f"action {result.action_id} waits for `ledger approve`"
    fault = failure is not None and failure.layer in ("tool", "timeout") and result.effect != "applied"
    details = {"action_id": result.action_id, "status": result.status, "effect": result.effect}
    raise ApplicationError(message, details, type=code, non_retryable=not (fault or code in _PASSING))


async def _beat() -> None:
    """Heartbeats let Temporal notice a dead worker early, and deliver a cancellation."""
    limit = activity.info().heartbeat_timeout
    while True:
        activity.heartbeat()
        await asyncio.sleep(limit.total_seconds() / 3 if limit else 5)
