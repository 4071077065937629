"""Which events belong to a selection. It goes by envelopes alone, so the verifier can apply it as the exporter did."""

from typing import Any, NamedTuple

Envelope = dict[str, Any]

_FRAME = ("run.started", "run.finished", "erasure.recorded")


class Scope(NamedTuple):
    """Every condition that is set must hold. A run or an agent takes in descendants."""

    run_id: str | None = None
    agent: str | None = None
    since: str | None = None
    until: str | None = None

    def holds(self, time: str) -> bool:
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)

    def contains(self, other: "Scope") -> bool:
        """By the conditions alone, without looking at which events meet them."""
        return (
            self.run_id in (None, other.run_id)
            and self.agent in (None, other.agent)
            and (self.since or "") <= (other.since or "")
            and (self.until or "~") >= (other.until or "~")
        )


def call_of(envelope: Envelope) -> str | None:
    """The call of which this event is a step."""
    kind = envelope["type"].partition(".")[0]
    return envelope["originator_id"] if kind == "action" else envelope["action_id"] if kind == "tool" else None


class Rule:
    """Give `meet` the runs' starts in order, and then `choose` the events that it `wants`."""

    def __init__(self, scope: Scope, content: bool) -> None:
        self.scope = scope
        self.by_run, self.by_time = bool(scope.run_id or scope.agent), bool(scope.since or scope.until)
        self._hides_tokens = content and self.by_time
        self._family: set[str | None] = set()
        self._agents: set[str | None] = set()
        self._calls: set[str | None] = set()
        self._named: set[tuple[str, str]] = set()
        self.runs: set[str] = set()
        """Those that have a chosen event."""
        self.ancestors: set[str] = set()
        """The ancestors of `runs`. Without their starts, a reader could not tell whose work a child's was."""

    def meet(self, started: Envelope) -> None:
        run_id, parent = started["run_id"], started.get("parent_run_id")
        if run_id == self.scope.run_id or parent in self._family:
            self._family.add(run_id)
        if started["agent"] == self.scope.agent or parent in self._agents:
            self._agents.add(run_id)

    def covers(self, run_id: str | None) -> bool:
        scope = self.scope
        return (not scope.run_id or run_id in self._family) and (not scope.agent or run_id in self._agents)

    def wants(self, envelope: Envelope) -> bool:
        """It meets the conditions. A period leaves out tokens, whose names and digests its reader has no use for."""
        return (
            self.covers(envelope.get("run_id"))
            and self.scope.holds(envelope.get("source_time") or envelope["timestamp"])
            and not (self._hides_tokens and envelope["type"].startswith("token."))
        )

    def choose(self, envelope: Envelope) -> None:
        if run_id := envelope.get("run_id"):
            self.runs.add(run_id)
        if run_id and self.by_time:
            self._calls.update(filter(None, [call_of(envelope)]))
            own = envelope["originator_version"] > 1 and envelope["originator_id"]
            self._named.update((run_id, one) for one in (own, envelope.get("goal_id"), envelope.get("said_in")) if one)

    def takes(self, envelope: Envelope) -> bool:
        """It is wanted, or without it a wanted one could not be understood."""
        run_id, stream = envelope.get("run_id", ""), envelope["originator_id"]
        if self.wants(envelope):
            return True
        if envelope["type"] in _FRAME:
            return run_id in self.runs or (run_id in self.ancestors and self.covers(run_id))
        return run_id in self.runs and (
            not self._calls.isdisjoint((stream, envelope.get("action_id")))
            or (envelope["originator_version"] == 1 and (run_id, stream) in self._named)
        )
