"""The order of events within a stream, checked fast and in bounded memory."""

from typing import Any

import orjson

from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.invocation import Invocation, ToolEvent, ToolRequested, evolve
from ledger._proof.errors import ProofError
from ledger._proof.unknown_events import is_known
from ledger._store.search import Search

_CUSTODY = ("hold.placed", "hold.lifted", "erasure.recorded")
# For streams other than invocations, whose rules are the domain's. None is the start of a stream.
_FOLLOWS: dict[str, tuple[str | None, ...]] = {
    "run.started": (None,),
    "run.finished": ("run.started",),
    "action.started": (None,),
    "action.completed": ("action.started",),
    "action.failed": ("action.started",),
    "cause.step_moved": ("cause.recorded", "cause.step_moved"),
    "approval.extended": (None,),
    "approval.revoked": ("approval.extended",),
    "token.issued": (None, "token.issued", "token.revoked"),
    "token.revoked": ("token.issued", "token.revoked"),
    "lease.taken": (None, "lease.taken", "lease.lapsed"),
    "lease.lapsed": (None, "lease.taken", "lease.lapsed"),
    "hold.placed": (None, *_CUSTODY),
    "hold.lifted": ("hold.placed",),
    "erasure.recorded": (None, "hold.lifted", "erasure.recorded"),
}
_OWNERS = {"action.started": ("run_id", "run.started"), "tool.requested": ("action_id", "action.started")}
_REMEMBERED = 10_000
"""Open streams that are kept in memory. One that was forgotten is read again if it goes on."""


class _Phase:
    """A node of the tree of all legal histories, which grows as histories are met."""

    __slots__ = ("attempt", "next", "open", "owner", "topic")

    def __init__(self, topic: str | None = None, attempt: Invocation | None = None) -> None:
        self.topic, self.attempt = topic, attempt
        self.next: dict[object, _Phase] = {}
        self.owner = _OWNERS.get(topic or "")
        if attempt:
            self.open = not attempt.over
        else:
            self.open = topic in ("run.started", "action.started", "call.counted", "limit.charged")


class Lifecycle:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._start = _Phase()
        self._later = _Phase()
        """Where a stream stays once it has an unknown event: a later release wrote that, and knows its rules."""
        self._plain: dict[str, _Phase] = {}
        self._open: dict[str, tuple[int, _Phase]] = {}

    def step(self, position: int, stream: str, version: int, topic: str | None, envelope: dict[str, Any]) -> None:
        """Raise if this event may not come next in its stream. An unknown event has no `topic`."""
        streams = self._open
        known = streams.pop(stream, None)
        reached, phase = known or (self._recall(stream, position) if version > 1 else (0, self._start))
        if version != reached + 1:
            raise ProofError(f"it is version {version} of its stream, which had reached version {reached}")
        if topic is None or phase is self._later:
            return
        phase = self._after(phase, topic, envelope)
        if phase.owner and envelope[phase.owner[0]] not in streams:
            self._require(envelope[phase.owner[0]], phase.owner[1], position)
        if phase.open:
            streams[stream] = version, phase

    def trim(self) -> None:
        if len(self._open) > _REMEMBERED:
            self._open.clear()

    def _after(self, phase: _Phase, topic: str, envelope: dict[str, Any]) -> _Phase:
        key = (topic, envelope.get("effect") or envelope.get("provenance") or envelope.get("found"))
        return phase.next.get(key) or self._grow(phase, key)

    def _grow(self, phase: _Phase, key: tuple[str, Any]) -> _Phase:
        topic, detail = key
        kind = EVENT_TYPES[topic]
        if issubclass(kind, ToolEvent):
            legal = phase.attempt.admits(kind) if phase.attempt else kind is ToolRequested and not phase.topic
            facts: dict[str, Any] = {"effect": detail, "provenance": detail or "enforced"}
            if detail == "unsure":  # It takes back the tool's word, so a resolution may follow.
                facts |= {"found": detail, "confined": True}
            after = _Phase(topic, evolve(phase.attempt, kind.model_construct(**facts)))
        else:
            legal = phase.topic in _FOLLOWS.get(topic, (None, topic))
            after = self._plain.setdefault(topic, _Phase(topic))
        if not legal:
            raise ProofError(f"{topic} cannot follow {phase.topic}" if phase.topic else f"{topic} has no start")
        phase.next[key] = after
        return after

    def _recall(self, stream: str, position: int) -> tuple[int, _Phase]:
        # An invocation is mostly short, and for any other stream only the last event matters.
        rows = self._search.rows(streams=[stream], through=position - 1, newest_first=True, limit=16)
        if rows and rows[-1].originator_version > 1 and rows[-1].topic.startswith("tool."):
            rows = self._search.rows(streams=[stream], through=position - 1, newest_first=True)
        phase, envelopes = self._start, [orjson.loads(row.state) for row in reversed(rows)]
        if not all(map(is_known, envelopes)):
            return rows[0].originator_version, self._later
        for envelope in envelopes:
            if (topic := envelope["type"]).startswith("tool."):
                phase = self._after(phase, topic, envelope)
            else:
                phase = self._plain.setdefault(topic, _Phase(topic))
        return rows[0].originator_version if rows else 0, phase

    def _require(self, stream: str, topic: str, position: int) -> None:
        starts = self._search.rows(streams=[stream], versions=(1, 1), through=position - 1)
        if not any(row.topic == topic or row.topic not in EVENT_TYPES for row in starts):
            raise ProofError(f"no {topic} of {stream} comes before it")
