"""A call as it will be once the next commit is in, and the events of that commit."""

from typing import Any

from ledger import _clock as clock
from ledger._domain.call import Call
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.invocation import Invocation, ToolEvent, ToolOutcome, ToolRequested, ToolResolved
from ledger._domain.result import Failure, Result, Status


class Draft:
    __slots__ = ("call", "events", "now")

    def __init__(self, call: Call, events: list[Event] | None = None) -> None:
        self.call = call
        self.events = events or []
        self.now = clock.now()

    def copy(self) -> "Draft":
        return Draft(self.call, list(self.events))

    @property
    def attempt(self) -> Invocation:
        return self.call.attempts[-1]

    def reprise_id(self) -> str | None:
        """Any process may follow up a dead attempt, so rivals must meet in the stream of the next one."""
        latest = self.call.latest
        dead = latest is not None and isinstance(latest.last, ToolResolved) and not latest.find(ToolOutcome)
        return derived_id("attempt", latest.id) if latest and dead else None

    def request(self) -> None:
        """Begin an attempt."""
        started, attempts, _ = self.call
        requested = ToolRequested(
            originator_id=self.reprise_id() or clock.new_id(),
            timestamp=self.now,
            run_id=started.run_id,
            action_id=started.originator_id,
            tool_id=started.tool_id or "",
            attempt=len(attempts) + 1,
            provenance=started.provenance,
        )
        self.call = Call(started, (*attempts, Invocation((requested,))))
        self.events.append(requested)

    def add(self, kind: type[ToolEvent], **fields: Any) -> None:
        """Take the latest attempt one step on."""
        started, attempts, ended = self.call
        attempt = attempts[-1].then(kind, self.now, **fields)
        self.call = Call(started, (*attempts[:-1], attempt), ended)
        self.events.append(attempt.events[-1])

    def end(self, status: Status, failure: Failure | None, **fields: Any) -> None:
        ended = self.call.end(self.now, status, failure, **fields)
        self.call = Call(self.call.started, self.call.attempts, ended)
        self.events.append(ended)

    def result(self, status: Status, failure: Failure | None = None, **fields: Any) -> Result:
        call = self.call
        if "effect" not in fields:
            fields["effect"] = call.effect
        invocation_id = call.attempts[-1].id if call.attempts else None
        return Result(status=status, action_id=call.id, invocation_id=invocation_id, error=failure, **fields)
