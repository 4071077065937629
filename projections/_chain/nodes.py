"""One run's links of the causal chain."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from ledger._domain.action import Action
from ledger._domain.causes import CauseKind
from ledger._domain.event import Event
from ledger._domain.result import Effect, Layer, Provenance
from projections._evaluation import Evaluation, evaluation
from projections._history.fold import History, predates_correction, text
from projections._history.people import who
from projections._learning.misses import MissFinding
from projections._query.ids import short
from projections._receipt.calls import tool_call
from projections._receipt.model import ToolCall
from projections._receipt.words import effect_word, verdict_word
from projections._view import View

NodeKind = Literal["run", CauseKind, "action", "invocation", "result", "check"]


class ChainNode(View):
    id: str
    """A result has no id of its own, so it has its invocation's or its action's, followed by `:result`."""
    kind: NodeKind
    causes: list[str]
    summary: str | None
    run_id: str
    agent: str
    provenance: Provenance
    position: int
    time: str | None
    status: str | None = None
    """Of a run, a plan step, a check or a result. A judged goal is `achieved` or `missed`."""
    achieved: bool | None = None
    tool: str | None = None
    target: str | None = None
    decision: Literal["allowed", "denied", "escalated"] | None = None
    rule: str | None = None
    effect: Effect | None = None
    error_code: str | None = None
    failure_layer: Layer | None = None
    inferred: bool = False
    """A check, or a result's lack of effect, that was read from a command and not reported."""
    same_as: str | None = None
    """Of an action: the one that is the record of the same call, and counts in its place."""
    evaluations: list[Evaluation] = []  # noqa: RUF012 - pydantic copies it
    blamed_by: list[Evaluation] = []  # noqa: RUF012
    """The evaluations that attribute a missed goal to this."""
    findings: list[MissFinding] = []  # noqa: RUF012
    """Why its run may have missed its goal. A run has them all, and an action those about itself."""


def nodes_of(history: History, now: str) -> Iterator[ChainNode]:
    return _Links(history, now).all()


class _Links:
    def __init__(self, history: History, now: str) -> None:
        self.history, self.now = history, now
        self.own = {event.originator_id for event in history.events}
        self.evaluations: dict[str, list[Evaluation]] = defaultdict(list)
        for event in history.evaluations:
            self.evaluations[event.action_id or history.id].append(evaluation(event))

    def all(self) -> Iterator[ChainNode]:
        history, started = self.history, self.history.started
        parent, status = started.parent_action_id or started.parent_run_id, history.status(self.now)
        causes = [parent] if parent else []
        yield self._node(started, "run", causes, text(started, "task"), status=status, achieved=history.achieved)
        for cause_id, cause in history.causes.items():
            achieved = judged.achieved if (judged := history.judgements.get(cause_id)) else None
            facts = {"status": history.steps.get(cause_id) or verdict_word(achieved), "achieved": achieved}
            yield self._node(cause, cause.kind, self._rooted(cause.causes), text(cause, "summary"), **facts)
        for check in history.checks:
            call, name = history.source_of(check), text(check, "name")
            name = f"{name} (since corrected)" if call and predates_correction(check, call) else name
            causes = self._rooted(check.causes)
            yield self._node(check, "check", causes, name, status=check.status, inferred=bool(check.inferred))
        for call in history.calls.values():
            yield from self._call(call)

    def _rooted(self, causes: tuple[str, ...] | None) -> list[str]:
        """What has no cause in its own run hangs from the run."""
        named = list(causes or ())
        return named if self.own.intersection(named) else [*named, self.history.id]

    def _call(self, call: Action) -> Iterator[ChainNode]:
        started, whole = call.started, tool_call(call, self.now)
        causes = self._rooted((*(started.causes or ()), *filter(None, [started.compensates])))
        facts = {"tool": started.tool_id, "target": whole.target if started.tool_id else None, "same_as": call.same_as}
        yield self._node(started, "action", causes, text(started, "description"), **facts)
        for number, attempt in enumerate(call.attempts, 1):
            alone = tool_call(Action(started, (attempt,)), self.now)
            facts = {"tool": started.tool_id, "decision": alone.decision, "rule": alone.rule}
            summary = _authority(alone, f"attempt {number}" if len(call.attempts) > 1 else None)
            yield self._node(attempt.requested or attempt.last, "invocation", [call.id], summary, **facts)
            # A link or a measurement says nothing of how it ended.
            steps = (
                s for s in attempt if isinstance(s, Event) and s is not attempt.linked and s is not attempt.measured
            )
            yield self._result(
                max(steps, key=lambda step: step.position or 0), whole if attempt is call.latest else alone
            )
        if not call.attempts:
            yield self._result(call.ended or started, whole)

    def _result(self, event: Event, row: ToolCall) -> ChainNode:
        facts = row.model_dump(include={"status", "effect", "error_code", "failure_layer"})
        owner, facts["inferred"] = event.originator_id, effect_word(row) == "inferred read"
        return self._node(event, "result", [owner], row.error_message, id=f"{owner}:result", **facts)

    def _node(self, event: Event, kind: NodeKind, causes: list[str], summary: str | None, **facts: Any) -> ChainNode:
        facts.setdefault("id", event.originator_id)
        return ChainNode(
            kind=kind,
            causes=causes,
            summary=summary,
            run_id=self.history.id,
            agent=self.history.started.agent,
            provenance=self.history.started.provenance,
            position=event.position or 0,
            time=self.history.time(event),
            evaluations=self.evaluations.get(facts["id"], []),
            **facts,
        )


def _authority(row: ToolCall, attempt: str | None) -> str:
    said = f"{row.decision} by rule {row.rule}" if row.decision and row.rule else row.decision
    if row.provenance == "imported":
        said = f"{said}, as the source reported" if said else "imported with no decision"
    parts = (
        attempt,
        said or "no policy decided",
        row.observe_only and "observe-only",
        row.approved_by and f"approved by {who(row.approved_by, row.approval_authenticated)}",
        row.rejected_by and f"rejected by {who(row.rejected_by, row.rejection_authenticated)}",
        row.approval_given_for and f"who was shown action {short(row.approval_given_for)}",
        row.replay_of and "replayed",
        row.corrected and "its outcome was corrected",
        row.same_as and f"counted as action {short(row.same_as)}",
    )
    return ", ".join(part for part in parts if part)
