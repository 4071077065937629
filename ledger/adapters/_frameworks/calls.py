"""A model's tool call on its way through the pipeline, however often its framework presents it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple

from ledger import _clock as clock
from ledger._api.ledger import Ledger
from ledger._api.run import Run
from ledger._content.values import NotStorableError, snapshot
from ledger._domain.action import Action
from ledger._domain.claims import KeyClaimed
from ledger._domain.result import Failure, Result
from ledger._domain.run import is_cancelled
from ledger._errors import IllegalTransitionError, NotPermittedError
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import Prepared, Refused, prepare
from ledger._gate.commands import Origin, Withdraw
from ledger._runtime import run_async, run_sync
from ledger._tools.spec import ToolSpec
from ledger.adapters._approving import approve_command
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
        self._executor, self._gate, self._framework = self.runs.executor, self.runs.executor.gate, framework
        self.store = self._gate.store
        self.catalogue = Catalogue(self._executor.registry, tools)

    def under(self, turn: str, call_id: str) -> list[Action]:
        """Every action that stands for this id in this turn, whatever its input."""
        return [self._answering(known) for known in self._filed(turn, call_id)]

    def history(self, call: ModelCall) -> list[Action]:
        return [self._answering(known) for known in self._filed(call.turn, call.id) if self._is_for(call, known)]

    def _filed(self, turn: str, call_id: str) -> list[Action]:
        filed = self.store.filed(self._source_key(turn, call_id), content=False)
        return [self.store.action(event.originator_id) for event in filed]

    def _is_for(self, call: ModelCall, known: Action) -> bool:
        """Our own key is made of the input. A tool's key may leave parts of it out."""
        started = known.started
        if started.key_id == self.store.key_id(call.run.agent, self._key(call)):
            return True
        given = self._prepared(call).command.call if call.tool and call.tool.key else None
        return bool(
            given and (started.erased or started.said("input") == self._gate.records.input(given, set()).get("input"))
        )

    def _answering(self, known: Action) -> Action:
        """A call that found its key held by one that waited or ran is answered by that one."""
        if known.attempts or not known.started.key_id or getattr(known.ended, "error_code", None) != "in_progress":
            return known
        claims = [one for one in self.store.stream(known.started.key_id) if isinstance(one, KeyClaimed)]
        before = [claim for claim in claims if (claim.position or 0) < (known.started.position or 0)]
        return self.store.action(before[-1].action_id) if before else known

    def earlier(self, call: ModelCall) -> Action | None:
        """The action that already stands for this call."""
        return next((known for known in self.history(call) if not self._undone(known)), None)

    def _undone(self, call: Action) -> bool:
        """It was broken off and changed nothing, so its next presentation is a new action."""
        failure = call.failure(clock.now())
        if failure is None or failure.code not in (PAUSED, "cancelled") or call.effect != "none":
            return False
        # Once a cancelled run has finished, the new action would start in a new run, which nobody has cancelled.
        return failure.code == PAUSED or not is_cancelled(self.store.lineage(call.run_id))

    def execute(self, call: ModelCall, body: Body) -> Result:
        """Run the call, go on with it if it waited, or else say how it ended."""
        action_id, work = self._prepare(call, lambda **_: self._run_body(body, action_id))
        return run_sync(work())

    def _run_body(self, body: Body, action_id: str) -> Any:
        with inside(self.store.ledger_id, action_id):
            return body.call()

    async def aexecute(self, call: ModelCall, body: Body) -> Result:
        async def function(**_: Any) -> Any:
            with inside(self.store.ledger_id, action_id):
                return await body.acall()

        action_id, work = await asyncio.to_thread(self._prepare, call, function)
        return await run_async(work())

    def _prepare(
        self, call: ModelCall, function: Callable[..., Any | Awaitable[Any]]
    ) -> tuple[str, Callable[[], Coroutine[Any, Any, Result]]]:
        (intent, origin), tool = self._intent(call), call.tool and call.tool._replace(function=function)
        if known := self.earlier(call):
            return known.id, lambda: self._executor.resume(known.id, intent.tool, origin, tool)
        if tool is None:
            return intent.id, lambda: self._refuse(call, unknown_tool(call.name))
        return intent.id, lambda: self._executor.execute(call.run.id, intent, origin, tool)

    def refuse(self, call: ModelCall, failure: Failure) -> None:
        """Record a call that the framework turned away before it reached us."""
        if not self.under(call.turn, call.id):
            run_sync(self._refuse(call, failure))

    async def _refuse(self, call: ModelCall, failure: Failure) -> Result:
        result = await self._gate.begin(self._prepared(call).command._replace(refusal=failure))
        assert isinstance(result, Result)
        return result

    def would_ask(self, call: ModelCall) -> bool:
        """For a framework that must know before it calls."""
        return run_sync(self._gate.would_ask(self._prepared(call).command))

    def _prepared(self, call: ModelCall) -> Prepared | Refused:
        return prepare(self._executor.registry, call.run.id, *self._intent(call), call.tool)

    def _intent(self, call: ModelCall) -> tuple[ActionIntent, Origin]:
        # The key keeps two processes that resume at once from both running the body.
        origin = Origin(source_key=self._source_key(call.turn, call.id), key=self._key(call))
        return ActionIntent(causes=call.causes, tool=ToolRequest(call.name, call.input, tool_call_id=call.id)), origin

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
        if not answer.approved:
            run_sync(self._gate.withdraw(Withdraw(action_id, by, answer.reason)))
            return
        try:
            run_sync(self._gate.approve(action_id, by, answer.reason))
        except IllegalTransitionError:
            if unanswered(self.store.action(action_id)):
                raise
        except NotPermittedError as refusal:
            if unanswered(self.store.action(action_id)):
                command = approve_command(self.store.location, action_id)
                raise NotPermittedError(f"{refusal}; a person must first run `{command}`, or use the viewer") from None


def unanswered(call: Action) -> bool:
    return call.awaits_approval(clock.now())


def standing(call: Action) -> Answer | None:
    """The ledger's answer to a call that asked, in terms that a framework can be resumed with."""
    if unanswered(call):
        return None
    if any(attempt.approved for attempt in call.attempts) and call.status(clock.now()) != "denied":
        return Answer(True)
    return Answer(False, None, told(call.recorded_result(clock.now())))


def unknown_tool(name: str) -> Failure:
    return Failure("tool_not_registered", f"the agent has no tool named {name!r:.200}", "registry")
