"""The ToolInvocation aggregate: one attempt to run a tool for an action."""

from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from ledger._domain.event import RunEvent
from ledger._domain.result import Effect, Ending, Layer, Provenance, Status
from ledger._domain.times import shifted
from ledger._errors import IllegalTransitionError

GRACE_SECONDS = 5
"""How long after its deadline a call with no outcome still reads as running."""


class ToolEvent(RunEvent):
    action_id: str
    tool_id: str

    @property
    def invocation_id(self) -> str:
        return self.originator_id


class ToolRequested(ToolEvent):
    type: Literal["tool.requested"] = "tool.requested"
    attempt: int = 1
    provenance: Provenance = "enforced"


class ToolDecision(ToolEvent):
    """Content: `message`."""

    decision_id: str | None = None
    """None where no decision was ours: a source only reported it."""
    reason: str
    rule: str | None = None
    policy_digest: str | None = None


class ToolEscalated(ToolDecision):
    """Content: `message`, and fingerprints as in `key.claimed`, which bind the approval to the input."""

    type: Literal["tool.escalated"] = "tool.escalated"
    expires_at: str | None = None


class ToolApproved(ToolEvent):
    """Content: `by`, `message`."""

    type: Literal["tool.approved"] = "tool.approved"


class ToolAuthorized(ToolDecision):
    type: Literal["tool.authorized"] = "tool.authorized"


class ToolDenied(ToolDecision):
    """Content: `message`, and `by` for the reason `rejected`."""

    type: Literal["tool.denied"] = "tool.denied"


class ToolStarted(ToolEvent):
    type: Literal["tool.started"] = "tool.started"
    runner: str | None = None
    """`host:pid:birth` of the process that runs it. The birth tells it from a later one with the same number."""
    deadline: str | None = None
    unenforced_verdict: Literal["allow", "ask", "deny"] | None = None
    """What the policy would have said of a call that was only observed."""


class ToolReplayed(ToolEvent):
    """The tool did not run: the caller got the result of an earlier action with the same key."""

    type: Literal["tool.replayed"] = "tool.replayed"
    replay_of: str
    status: Ending


class ToolOutcome(ToolEvent):
    """Content: `output`, `redacted`, `truncated` (`sha256`, `bytes`, `head`: in place of a large output), `message`."""

    ending: ClassVar[Ending]
    effect: Effect
    duration_us: int | None = None
    error_code: str | None = None
    layer: Layer | None = None
    abandoned: bool | None = None
    """The tool was still running when we stopped waiting for it."""


class ToolSucceeded(ToolOutcome):
    ending: ClassVar[Ending] = "succeeded"
    type: Literal["tool.succeeded"] = "tool.succeeded"


class ToolFailed(ToolOutcome):
    ending: ClassVar[Ending] = "failed"
    type: Literal["tool.failed"] = "tool.failed"


class ToolTimedOut(ToolOutcome):
    ending: ClassVar[Ending] = "timed_out"
    type: Literal["tool.timed_out"] = "tool.timed_out"


class ToolCancelled(ToolOutcome):
    ending: ClassVar[Ending] = "cancelled"
    type: Literal["tool.cancelled"] = "tool.cancelled"


class ToolLateOutcome(ToolEvent):
    """How the tool ended after we had stopped waiting. Content: as for an outcome."""

    type: Literal["tool.late_outcome"] = "tool.late_outcome"
    status: Ending
    effect: Effect
    duration_us: int | None = None
    error_code: str | None = None


class ToolResolved(ToolEvent):
    """Someone found out what an unknown effect was. Content: `by`, `evidence`."""

    type: Literal["tool.resolved"] = "tool.resolved"
    effect: Literal["applied", "none"]


OUTCOMES: dict[Ending, type[ToolOutcome]] = {
    kind.ending: kind for kind in (ToolSucceeded, ToolFailed, ToolTimedOut, ToolCancelled)
}

_WAITING = (ToolEscalated, ToolApproved)
_FOLLOWS: dict[type[ToolEvent], tuple[type[ToolEvent], ...]] = {
    ToolEscalated: (ToolRequested,),
    ToolApproved: (ToolEscalated,),
    ToolAuthorized: (ToolRequested, ToolApproved),
    ToolDenied: (ToolRequested, *_WAITING),
    ToolStarted: (ToolAuthorized,),
    ToolReplayed: (ToolAuthorized,),
    ToolSucceeded: (ToolStarted,),
    ToolFailed: (ToolStarted,),
    ToolTimedOut: (ToolStarted,),
    ToolCancelled: (ToolStarted, *_WAITING),
    ToolLateOutcome: (ToolTimedOut, ToolCancelled),
}
# A call that someone else ran may lack our authorization, and its source may report a refusal only afterwards.
_FOLLOWS_IF_REPORTED: dict[type[ToolEvent], tuple[type[ToolEvent], ...]] = {
    ToolStarted: (ToolRequested, ToolEscalated),
    ToolDenied: (ToolStarted,),
    ToolCancelled: (ToolRequested,),
}

E = TypeVar("E", bound=ToolEvent)


class Invocation(NamedTuple):
    """An invocation's events in order, and what follows from them."""

    events: tuple[ToolEvent, ...]

    @property
    def id(self) -> str:
        return self.events[0].originator_id

    @property
    def last(self) -> ToolEvent:
        return self.events[-1]

    def find(self, kind: type[E]) -> E | None:
        """The latest event of this kind."""
        for event in reversed(self.events):
            # Much faster than isinstance, which goes through pydantic's metaclass.
            if kind in type(event).__mro__:
                return event  # type: ignore[return-value]
        return None

    @property
    def waiting(self) -> bool:
        """It was escalated, and has neither run nor been refused."""
        return type(self.events[-1]) in _WAITING

    def expired(self, now: str) -> bool:
        asked = self.find(ToolEscalated) if self.waiting else None
        return asked is not None and asked.expires_at is not None and now >= asked.expires_at

    def status(self, now: str) -> Status:
        """How it ended. Without an ending, what can be said at `now`."""
        if outcome := self.find(ToolOutcome):
            return outcome.ending
        if replay := self.find(ToolReplayed):
            return replay.status
        if self.find(ToolDenied) or self.expired(now):
            return "denied"
        if self.waiting:
            return "pending"
        started = self.find(ToolStarted)
        if started and started.deadline and now <= shifted(started.deadline, GRACE_SECONDS):
            # Whoever resolved it saw the deadline pass, even if this clock has not.
            return "unknown" if self.find(ToolResolved) else "running"
        return "unknown"

    @property
    def effect(self) -> Effect:
        """The effect if the tool writes. The tool's own word beats a resolution, which beats not knowing."""
        if self.find(ToolDenied) or self.find(ToolReplayed) or self.waiting:
            return "none"
        for event in (self.find(ToolLateOutcome), self.find(ToolOutcome), self.find(ToolResolved)):
            if event and event.effect != "unknown":
                return event.effect
        return "unknown"

    def admits(self, kind: type[ToolEvent]) -> bool:
        """Whether an event of this kind may come next."""
        if kind is ToolResolved:
            return self.effect == "unknown" and self.find(ToolStarted) is not None
        # A resolution does not end the attempt: a paused runner may still report.
        phase = type(self.events[-1])
        if phase is ToolResolved:
            phase = type(self.events[-2])
        if phase in _FOLLOWS.get(kind, ()):
            return True
        requested = self.find(ToolRequested)
        reported = requested is not None and requested.provenance != "enforced"
        return reported and phase in _FOLLOWS_IF_REPORTED.get(kind, ())

    def then(self, kind: type[ToolEvent], now: str, **fields: Any) -> "Invocation":
        """Decide the next event. It is `last` of the invocation that this returns."""
        last = self.events[-1]
        if not self.admits(kind):
            step = kind.model_fields["type"].default
            raise IllegalTransitionError(f"{step} cannot follow {last.type} in invocation {self.id}")
        fields["originator_id"], fields["originator_version"] = last.originator_id, last.originator_version + 1
        fields["run_id"], fields["action_id"], fields["tool_id"] = last.run_id, last.action_id, last.tool_id
        fields["timestamp"] = now
        # What the constructor does, without unpacking the fields twice more on every call's path.
        event = kind.__pydantic_validator__.validate_python(fields)
        return Invocation((*self.events, event))


def evolve(invocation: Invocation | None, event: ToolEvent) -> Invocation:
    return Invocation((*invocation.events, event) if invocation else (event,))
