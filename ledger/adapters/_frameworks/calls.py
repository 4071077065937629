"""A model's tool call on its way through the pipeline, however often its framework presents it."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ledger import _clock as clock
from ledger._api.driving import Work, run_async, run_sync
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._content.values import NotStorableError, snapshot
from ledger._domain import approval
from ledger._domain.call import Call
from ledger._domain.event import Event
from ledger._domain.invocation import ToolApproved
from ledger._domain.result import Failure, Result
from ledger._errors import IllegalTransitionError
from ledger._executor import approvals, pipeline
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.plan import ActionPlan, Via
from ledger._executor.recorded import recorded_result
from ledger._executor.steps import Interruption
from ledger._executor.tool_spec import ToolSpec
from ledger.adapters._frameworks.bodies import PAUSED, Body, told
from ledger.adapters._frameworks.runs import Runs, inside
from ledger.adapters._frameworks.tools import Catalogue, Declarations


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    run: Run
    turn: str
    """Names the model's response among all others, since models use a call's id again in later turns."""
    id: str
    name: str
    input: Any
    tool: ToolSpec | None
    """None if the framework has no tool of this name."""
    causes: tuple[str, ...] = ()


class Answer(NamedTuple):
    """What a person said in the framework."""

    approved: bool
    by: str | None = None
    reason: str | None = None


class Governor:
    def __init__(
        self, ledger: Ledger, framework: str, agent: str | None, agent_version: str | None, tools: Declarations | None
    ) -> None:
        self.runs = Runs(ledger, agent, agent_version)
        self._ledger, self._services, self._framework = ledger, self.runs.services, framework
        self.store = self._services.store
        self.catalogue = Catalogue(self._services.registry, tools)

    def under(self, turn: str, call_id: str) -> list[Call]:
        """Every action recorded for this id in this turn, whatever its input."""
        filed = self.store.filed(self._source_key(turn, call_id), content=False)
        return [self.store.call(event.originator_id) for event in filed]

    def history(self, call: ModelCall) -> list[Call]:
        key_id = self.store.blind("key", call.run.agent, self._key(call))
        return [known for known in self.under(call.turn, call.id) if known.started.key_id == key_id]

    def earlier(self, call: ModelCall) -> Call | None:
        """The action that already stands for this call."""
        # A later one that is not its successor lost a race for the key, and did nothing.
        return next((known for known in self.history(call) if not self._undone(known)), None)

    def _undone(self, call: Call) -> bool:
        """It was broken off and changed nothing, so its next presentation is a new action."""
        failure = call.failure(clock.now())
        if failure is None or failure.code not in (PAUSED, "cancelled") or call.effect != "none":
            return False
        # Once a cancelled run has finished, the new action would start in a new run, which nobody has cancelled.
        return failure.code == PAUSED or not approvals.scope_of(self._services, call.run_id).was_cancelled()

    def execute(self, call: ModelCall, body: Body) -> Result:
        """Run the call, go on with it if it waited, or else say how it ended."""
        action_id, work = self._prepare(call, lambda **_: self._run_body(body, action_id))
        return run_sync(self._services, work)

    def _run_body(self, body: Body, action_id: str) -> Any:
        with inside(self._services, action_id):
            return body.call()

    async def aexecute(self, call: ModelCall, body: Body) -> Result:
        async def function(**_: Any) -> Any:
            with inside(self._services, action_id):
                return await body.acall()

        action_id, work = await asyncio.to_thread(self._prepare, call, function)
        return await run_async(self._services, work)

    def _prepare(self, call: ModelCall, function: Callable[..., Any | Awaitable[Any]]) -> tuple[str, Work[Result]]:
        intent, via = self._intent(call)
        via = replace(via, tool=call.tool and call.tool._replace(function=function))
        if known := self.earlier(call):
            return known.id, lambda stop: approvals.resume(self._services, known.id, intent.tool, stop, via=via)
        if call.tool is None:
            return intent.id, self._refusing(call, unknown_tool(call.name))
        return intent.id, call.run._work(intent, None, via)

    def refuse(self, call: ModelCall, failure: Failure) -> None:
        """Record a call that the framework turned away before it reached us."""
        if not self.under(call.turn, call.id):
            run_sync(self._services, self._refusing(call, failure))

    def _refusing(self, call: ModelCall, failure: Failure) -> Work[Result]:
        def work(stop: Interruption) -> Any:
            plan = self._plan(call, stop)
            plan.refusal = replace(failure, message=plan.clean(failure.message))
            return pipeline.perform(plan)

        return work

    def would_ask(self, call: ModelCall) -> bool:
        """For a framework that must know before it calls. Nothing is recorded, and nothing is granted."""
        plan = self._plan(call, Interruption())
        return plan.refusal is None and self._services.authority.decide(plan.policy_request()).verdict == "ask"

    def _plan(self, call: ModelCall, stop: Interruption) -> ActionPlan:
        intent, via = self._intent(call)
        return ActionPlan(self._services, call.run._scope, intent, stop, via).prepare()

    def _intent(self, call: ModelCall) -> tuple[ActionIntent, Via]:
        # The key keeps two processes that resume at once from both running the body.
        request = ToolRequest(call.name, call.input, idempotency_key=self._key(call), tool_call_id=call.id)
        via = Via(tool=call.tool, source_key=self._source_key(call.turn, call.id))
        return ActionIntent(causes=call.causes, tool=request), via

    def _source_key(self, turn: str, call_id: str) -> str:
        return self.store.blind("model call", turn, call_id)

    def _key(self, call: ModelCall) -> str:
        try:
            given = json.dumps(snapshot(call.input).value(), sort_keys=True)
        except NotStorableError:
            given = ""
        return self.store.blind("model input", call.turn, call.id, call.name, given)

    def answer(self, action_id: str, answer: Answer) -> None:
        """Record a person's word. It cannot revive a call that was refused, but can withdraw an unused approval."""
        by = answer.by or f"unnamed, through {self._framework}"
        if answer.approved:
            try:
                self._ledger.approve(action_id, by=by, reason=answer.reason)
            except IllegalTransitionError:
                if unanswered(self.store.call(action_id)):
                    raise
            return
        content = self._ledger._signed(by, message=answer.reason or "the request was rejected")

        def withdraw(call: Call) -> list[Event]:
            return approval.withdraw(call, clock.now(), clock.new_id(), "rejected", content)

        with suppress(IllegalTransitionError):  # It no longer waits.
            self._ledger._amend(action_id, withdraw)


def unanswered(call: Call) -> bool:
    return call.status(clock.now()) == "pending" and not call.attempts[-1].find(ToolApproved)


def standing(call: Call) -> Answer | None:
    """The ledger's answer to a call that asked, in terms that a framework can be resumed with."""
    if unanswered(call):
        return None
    if any(attempt.find(ToolApproved) for attempt in call.attempts) and call.status(clock.now()) != "denied":
        return Answer(True)
    return Answer(False, None, told(recorded_result(call, None, clock.now())))


def unknown_tool(name: str) -> Failure:
    return Failure("tool_not_registered", f"the agent has no tool named {name!r:.200}", "registry")
