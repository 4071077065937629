"""Recorded calls, as the requests that a policy would get for them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ledger._content.redaction import MASK
from ledger._domain.action import Action, ActionStarted, evolve
from ledger._domain.event import Event
from ledger._domain.invocation import (
    ToolAuthorized,
    ToolCorrected,
    ToolDecision,
    ToolDenied,
    ToolEscalated,
    ToolEvent,
    ToolLinked,
    ToolStarted,
)
from ledger._domain.limits import counts
from ledger._domain.run import RunStarted
from ledger._policy.caution import as_token_asks
from ledger._policy.judging import FieldPath, Gaps
from ledger._policy.protocol import PolicyRequest, Verdict
from projections._history.fold import time_of
from projections._query.log import head_of, stretch
from projections._query.source import Source

VERDICTS: dict[type[Event], Verdict] = {ToolAuthorized: "allow", ToolEscalated: "ask", ToolDenied: "deny"}
_FATE = ("tool.authorized", "tool.escalated", "tool.denied", "tool.started", "tool.corrected")

_EFFECTS = (
    *("action.started", "tool.succeeded", "tool.failed", "tool.timed_out", "tool.cancelled"),
    *("tool.late_outcome", "tool.resolved"),
)


class Moment(NamedTuple):
    """A point at which a call met the gate, began to count against limits, ceased to, or counted after all."""

    time: str
    position: int
    kind: Literal["judged", "charged", "freed", "recounted"]


@dataclass(slots=True)
class Fate:
    """What became of a call at the gate."""

    verdict: Verdict = "allow"
    """The first one given. Where no policy had a say, whether the call went ahead."""
    decided: bool = False
    """A policy of this ledger gave that verdict."""
    rule: str | None = None
    replayed: bool = False
    """It got an earlier call's result, for which nobody is asked even if a rule says so."""
    starts: int = 0
    refused: bool = False
    repeat: bool = False
    """It was asked about only because it repeats a call in doubt."""
    doubtful: bool = False
    """Its effect was unknown at some time after it had stopped, or it never reported."""
    moments: list[Moment] = field(default_factory=list)

    def note(self, event: ToolEvent) -> None:
        self.starts += isinstance(event, ToolStarted)
        # A source may report a refusal only after the start.
        self.refused |= isinstance(event, ToolDenied) and (self.starts == 0 or event.decision_id is None)
        if isinstance(event, ToolCorrected):
            self.starts, self.refused = self.starts or 1, event.status == "denied"
            if not self.decided:
                self.verdict = "deny" if self.refused else "allow"
        if isinstance(event, ToolDecision) and not self.decided:
            self.verdict, self.rule = VERDICTS[type(event)], event.rule
            self.decided, self.replayed = event.decision_id is not None, event.reason == "replay"
            self.repeat = event.reason == "repeat_in_doubt"

    def follow(self, action: Action, event: ToolEvent) -> None:
        """`action` is as the event left it."""
        at = event.source_time or action.started.source_time or event.timestamp, event.position or 0
        if not self.moments:
            self.moments.append(Moment(*at, "judged"))
        if not action.ran or isinstance(event, ToolAuthorized | ToolEscalated):
            return
        last, started = self.moments[-1], isinstance(event, ToolStarted)
        self.doubtful |= not started and action.declared_effect == "unknown"
        if counts(action) != (counted := last.kind in ("charged", "recounted")):
            kind: Any = "freed" if counted else "charged" if started else "recounted"
            self.moments.append(Moment(max(at[0], last.time), at[1], kind))

    @property
    def ran(self) -> bool:
        return self.starts > 0 and not self.refused


class PastCall(NamedTuple):
    started: ActionStarted
    request: PolicyRequest
    gaps: Gaps
    fate: Fate
    claimed: PolicyRequest | None = None
    """Behind a server, the same call under the name of the sub-agent that made it."""

    @property
    def agent(self) -> str:
        """As recorded."""
        return (self.claimed or self.request).agent

    @property
    def timed(self) -> bool:
        """An imported call may lack a time."""
        return time_of(self.started, self.started.provenance) is not None

    def within(self, agent: str | None, since: str | None, until: str | None) -> bool:
        time = time_of(self.started, self.started.provenance) or self.started.timestamp
        named = agent in (None, self.agent, self.request.agent)
        return named and (since or "") <= time and (until is None or time < until)


def past_calls(store: Source, *, cwd: str | None = None, effects: bool = False) -> Iterator[PastCall]:
    """Every call that got as far as authorization or was reported to us, in the order that they started.

    Only with `effects` do their fates have `moments` and `doubtful`.
    """
    head = head_of(store)
    fates: dict[str, Fate] = {}
    lineages: dict[str | None, tuple[str, ...]] = {}
    authenticated: set[str | None] = set()
    unsettled: dict[str, Action] = {}
    amendments = list(stretch(store, 0, head, ["tool.corrected", "tool.linked"]))
    corrected = {event.action_id for event in amendments if isinstance(event, ToolCorrected)}
    linked = {event.action_id for event in amendments if isinstance(event, ToolLinked)}
    for event in stretch(store, 0, head, ("run.started", *_FATE, *(_EFFECTS if effects else ()))):
        if isinstance(event, RunStarted):
            lineages[event.run_id] = (event.agent, *lineages.get(event.parent_run_id, ()))
            authenticated.update([event.run_id] * bool(event.authenticated))
        elif isinstance(event, ActionStarted) and event.tool_id is not None:
            unsettled[event.action_id] = Action(event)
        elif isinstance(event, ToolEvent):
            if event.type in _FATE:
                fates.setdefault(event.action_id, Fate()).note(event)
            if (fate := fates.get(event.action_id)) and (action := unsettled.pop(event.action_id, None)):
                fate.follow(action := evolve(action, event), event)
                # A long history must fit in memory, and only a correction follows these.
                over = event.type in ("tool.succeeded", "tool.denied") and action.declared_effect != "unknown"
                if not over or action.id in corrected:
                    unsettled[action.id] = action
    for action in unsettled.values():
        if action.ran and action.declared_effect == "unknown":
            fates[action.id].doubtful = True
    for event in stretch(store, 0, head, ("action.started",), content=True):
        # A call that met two gates was judged and charged at both. A log's second record of one was not.
        if not isinstance(event, ActionStarted) or (event.action_id in linked and event.provenance == "imported"):
            continue
        if fate := fates.pop(event.action_id, None):
            request, gaps = request_of(event, lineages[event.run_id], cwd)
            request, claimed = as_judged(request, event.run_id in authenticated)
            yield PastCall(event, request, gaps, fate, claimed)


def as_judged(request: PolicyRequest, authenticated: bool) -> tuple[PolicyRequest, PolicyRequest | None]:
    """A server judges a call as its token's. If a sub-agent made it, the call under that name comes second."""
    if not authenticated:
        return request, None
    judged = as_token_asks(request)
    return judged, None if judged.agent == request.agent else request


def request_of(started: ActionStarted, agents: Sequence[str], cwd: str | None = None) -> tuple[PolicyRequest, Gaps]:
    """`agents` are those of the run and its ancestors. `cwd` stands in where the record has none."""
    arguments = Action(started).arguments
    targets = tuple(started.said("targets", ()))
    recorded = started.said("cwd")
    request = PolicyRequest(
        agent=agents[0],
        tool_id=started.tool_id or "",
        input=arguments if isinstance(arguments, dict) else {},
        action_class=started.judged_as or started.action_class or "write",
        surface=started.surface,
        server=started.server,
        targets=targets,
        ancestors=tuple(agents[1:]),
        run_id=started.run_id,
        cwd=recorded if recorded and MASK not in recorded else cwd,
        sandbox=started.sandbox,
    )
    redacted = bool(started.said("redacted"))
    return request, Gaps(
        field=lambda path: not isinstance(arguments, dict) or (redacted and _is_masked(arguments, path)),
        targets=started.erased or any(MASK in target for target in targets),
        cwd=request.cwd is None,
    )


def _is_masked(value: Any, path: FieldPath) -> bool:
    for name in path:
        if not isinstance(value, dict):
            break
        if name not in value:
            return any(MASK in key for key in value)
        value = value[name]
    return MASK in json.dumps(value)
