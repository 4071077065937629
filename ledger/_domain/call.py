"""An action together with its attempts. The executor and every reader judge a call by this one view."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from ledger._domain.action import ActionCompleted, ActionFailed, ActionStarted
from ledger._domain.event import Event
from ledger._domain.invocation import (
    Invocation,
    ToolApproved,
    ToolAuthorized,
    ToolDecision,
    ToolDenied,
    ToolEscalated,
    ToolEvent,
    ToolLateOutcome,
    ToolOutcome,
    ToolReplayed,
    ToolResolved,
    evolve,
)
from ledger._domain.result import Effect, Failure, Status
from ledger._domain.times import shifted

EXPIRED = "approval_expired"
SILENCE_SECONDS = 24 * 3600
"""How long what has no deadline, a run or an action without a tool, may say nothing and still read as running."""


class Call(NamedTuple):
    started: ActionStarted
    attempts: tuple[Invocation, ...] = ()
    ended: ActionCompleted | ActionFailed | None = None

    @property
    def id(self) -> str:
        return self.started.originator_id

    @property
    def run_id(self) -> str:
        return self.started.run_id

    @property
    def latest(self) -> Invocation | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def arguments(self) -> Any:
        """The input as the policy and the tool saw it, less its secrets."""
        return self.started.said("arguments", self.started.said("input"))

    @property
    def replay_of(self) -> str | None:
        replay = self.latest.find(ToolReplayed) if self.latest else None
        return replay.replay_of if replay else None

    def status(self, now: str) -> Status:
        if self.ended:
            return self.ended.status if isinstance(self.ended, ActionFailed) else "succeeded"
        if self.latest:
            return self.latest.status(now)
        return "running" if now <= shifted(self.started.timestamp, SILENCE_SECONDS) else "unknown"

    @property
    def effect(self) -> Effect:
        """Over all attempts. A read has none, and a tool of no declared class counts as a write."""
        if self.started.action_class == "read":
            return "none"
        effects = {attempt.effect for attempt in self.attempts}
        return "applied" if "applied" in effects else "unknown" if "unknown" in effects else "none"

    def in_doubt(self, now: str) -> bool:
        """It is over, and nobody knows whether it changed anything."""
        return self.effect == "unknown" and self.status(now) != "running"

    @property
    def decision(self) -> Literal["allowed", "denied", "escalated"] | None:
        """What the policy said of the latest attempt. A call that needed approval stays `escalated` once it runs."""
        if self.latest is None:
            return None
        if self.latest.find(ToolDenied):
            return "denied"
        if self.latest.find(ToolEscalated):
            return "escalated"
        return "allowed" if self.latest.find(ToolAuthorized) else None

    def unspent_approval(self, now: str) -> ToolEscalated | None:
        """The request whose approval still stands, because each attempt since died and was found to have no effect."""
        for attempt in () if self.ended else reversed(self.attempts):
            if attempt.find(ToolOutcome) or not attempt.find(ToolResolved) or attempt.effect != "none":
                break
            if (asked := attempt.find(ToolEscalated)) and attempt.find(ToolApproved):
                return asked if asked.expires_at and now < asked.expires_at else None
        return None

    @property
    def answer(self) -> Event | None:
        """The event whose content holds the output, if there is one."""
        if self.latest is None:
            return self.ended
        return self.latest.find(ToolLateOutcome) or self.latest.find(ToolOutcome)

    def failure(self, now: str) -> Failure | None:
        """Why it did not succeed, if it is known that it did not."""
        latest = self.latest
        # An action can be refused after its last attempt, and then only its own event says why.
        if latest and not (isinstance(self.ended, ActionFailed) and (self.ended.content or self.ended.erased)):
            if latest.expired(now):
                return Failure("authorization_denied", "the approval expired", "authorization", reason=EXPIRED)
            if denial := latest.find(ToolDenied):
                return denial_of(denial)
            if (outcome := latest.find(ToolOutcome)) and outcome.ending != "succeeded":
                code = outcome.error_code or "execution_failed"
                return Failure(code, outcome.said("message", ""), outcome.layer or "tool")
        if isinstance(self.ended, ActionFailed):
            return Failure(self.ended.error_code, self.ended.said("message", ""), self.ended.layer)
        return None

    def end(self, now: str, status: Status, failure: Failure | None, **fields: Any) -> ActionCompleted | ActionFailed:
        """Decide the action's last event."""
        started = self.started
        fields.update(originator_id=started.originator_id, run_id=started.run_id, tool_id=started.tool_id)
        if failure is None:
            return ActionCompleted(timestamp=now, **fields)
        fields.update(status=status, error_code=failure.code, layer=failure.layer)
        return ActionFailed(timestamp=now, **fields)

    def with_attempt(self, attempt: Invocation) -> "Call":
        """The call with this attempt added, or brought up to date."""
        attempts = self.attempts
        for index, known in enumerate(attempts):
            if known.id == attempt.id:
                return Call(self.started, (*attempts[:index], attempt, *attempts[index + 1 :]), self.ended)
        return Call(self.started, (*attempts, attempt), self.ended)


def denial_of(denial: ToolDecision) -> Failure:
    message = denial.said("message", "")
    return Failure("authorization_denied", message, "authorization", reason=denial.reason, rule=denial.rule)


def fold_calls(events: Iterable[Event]) -> dict[str, Call]:
    """The calls among these events, by action id, in the order that they started."""
    calls: dict[str, Call] = {}
    for event in events:
        if isinstance(event, ToolEvent):
            if call := calls.get(event.action_id):
                known = next((attempt for attempt in call.attempts if attempt.id == event.originator_id), None)
                calls[call.id] = call.with_attempt(evolve(known, event))
        elif isinstance(event, ActionStarted):
            calls[event.originator_id] = Call(event)
        elif isinstance(event, ActionCompleted | ActionFailed) and (call := calls.get(event.originator_id)):
            calls[call.id] = call._replace(ended=event)
    return calls
