"""Recording why an agent acts. Each method records one link of the chain, and returns it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from ledger import _clock as clock
from ledger._domain.arguments import required_text
from ledger._domain.causes import CauseKind, CauseRecorded, GoalJudged, StepMoved, StepStatus
from ledger._errors import ConfigurationError, ConflictError, IllegalTransitionError
from ledger._executor.intent import ids_of
from ledger._executor.services import Services


class Reasons(ABC):
    """What both a run and a cause can be followed by. `causes` adds further ones, from any run."""

    _services: Services

    @abstractmethod
    def _origin(self) -> tuple[str, tuple[str, ...]]:
        """The run to record into, and the causes that go without saying."""

    def goal(self, summary: str, *, causes: Any = ()) -> "Goal":
        return Goal(*self._record("goal", summary, causes))

    def reasoning(self, summary: str, *, causes: Any = ()) -> "Cause":
        return Cause(*self._record("reasoning", summary, causes))

    def decision(self, summary: str, *, causes: Any = ()) -> "Cause":
        return Cause(*self._record("decision", summary, causes))

    def behavior(self, summary: str, *, causes: Any = ()) -> "Cause":
        return Cause(*self._record("behavior", summary, causes))

    def plan_step(self, summary: str, *, active: bool = False, causes: Any = ()) -> "PlanStep":
        """An action that names a step as its cause is actionable only while the step is active."""
        return PlanStep(*self._record("plan_step", summary, causes, "active" if active else "planned"))

    def _record(
        self, kind: CauseKind, summary: str, causes: Any, status: StepStatus | None = None
    ) -> tuple[str, CauseKind, str, Services]:
        run_id, own = self._origin()
        event = CauseRecorded(
            originator_id=clock.new_id(),
            timestamp=clock.now(),
            run_id=run_id,
            kind=kind,
            causes=tuple(dict.fromkeys(own + known_causes(self._services, causes))) or None,
            status=status,
            content=self._services.redaction.content(summary=required_text(summary, f"a {kind}'s summary")),
        )
        self._services.journal.append([event])
        return event.originator_id, kind, run_id, self._services


@dataclass(frozen=True)
class Cause(Reasons):
    id: str
    kind: CauseKind
    run_id: str
    _services: Services = field(repr=False, compare=False)

    def _origin(self) -> tuple[str, tuple[str, ...]]:
        return self.run_id, (self.id,)


class Goal(Cause):
    def achieved(self, note: str | None = None, *, score: float | None = None) -> None:
        judge(self._services, self.run_id, self.id, True, note, score)

    def missed(self, note: str | None = None, *, score: float | None = None) -> None:
        judge(self._services, self.run_id, self.id, False, note, score)


class PlanStep(Cause):
    def activate(self) -> None:
        self._move("active")

    def complete(self) -> None:
        self._move("done")

    def skip(self) -> None:
        self._move("skipped")

    def _move(self, status: StepStatus) -> None:
        latest = self._services.store.latest(self.id)
        assert latest
        moved = StepMoved(
            originator_id=self.id,
            originator_version=latest.originator_version + 1,
            timestamp=clock.now(),
            run_id=self.run_id,
            status=status,
        )
        try:
            self._services.journal.append([moved])
        except ConflictError:
            raise IllegalTransitionError(f"plan step {self.id} was moved by someone else at the same time") from None


def known_causes(services: Services, causes: Any) -> tuple[str, ...]:
    ids = ids_of(causes, "causes")
    for cause_id in ids:
        if services.store.latest(cause_id) is None:
            raise ConfigurationError(f"the cause {cause_id} is not in this ledger")
    return ids


def judge(
    services: Services, run_id: str, goal_id: str | None, achieved: bool, note: str | None, score: float | None
) -> None:
    event = GoalJudged(
        originator_id=clock.new_id(),
        timestamp=clock.now(),
        run_id=run_id,
        goal_id=goal_id,
        achieved=achieved,
        score=checked_score(score),
        content=services.redaction.content(note=note),
    )
    services.journal.append([event])


def checked_score(score: object) -> float | None:
    if score is None:
        return None
    if not isinstance(score, int | float) or not abs(score) < 1e308:
        raise ConfigurationError(f"a score must be a finite number, not {score!r}")
    return float(score)
