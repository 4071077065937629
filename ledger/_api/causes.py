"""Recording why an agent acts. Each method records one link of the chain, and returns it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ledger._domain.causes import CauseKind, StepStatus
from ledger._executor.intent import ids_of
from ledger._gate.commands import RecordCause
from ledger._runtime import run_sync

if TYPE_CHECKING:
    from ledger._remote.gate import AnyRuns


class Reasons(ABC):
    """What both a run and a cause can be followed by. `causes` adds further ones, from any run."""

    _runs: "AnyRuns"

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
    ) -> tuple[str, CauseKind, str, "AnyRuns"]:
        run_id, own = self._origin()
        command = RecordCause(run_id, kind, summary, tuple(dict.fromkeys(own + ids_of(causes, "causes"))), status)
        return run_sync(self._runs.cause(command)).originator_id, kind, run_id, self._runs


@dataclass(frozen=True)
class Cause(Reasons):
    id: str
    kind: CauseKind
    run_id: str
    _runs: "AnyRuns" = field(repr=False, compare=False)

    def _origin(self) -> tuple[str, tuple[str, ...]]:
        return self.run_id, (self.id,)


class Goal(Cause):
    def achieved(self, note: str | None = None, *, score: float | None = None) -> None:
        run_sync(self._runs.judge(self.run_id, self.id, True, note, score))

    def missed(self, note: str | None = None, *, score: float | None = None) -> None:
        run_sync(self._runs.judge(self.run_id, self.id, False, note, score))


class PlanStep(Cause):
    def activate(self) -> None:
        self._move("active")

    def complete(self) -> None:
        self._move("done")

    def skip(self) -> None:
        self._move("skipped")

    def _move(self, status: StepStatus) -> None:
        run_sync(self._runs.move_step(self.run_id, self.id, status))
