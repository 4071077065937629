"""Why an agent acted: goals, reasoning, decisions, behaviors and plan steps, and how the goal came out."""

from typing import Literal

from ledger._domain.event import RunEvent
from ledger._domain.ids import derived_id

CauseKind = Literal["goal", "reasoning", "decision", "behavior", "plan_step"]
StepStatus = Literal["planned", "active", "done", "skipped"]


class CauseRecorded(RunEvent):
    """Content: `summary`, and for a prompt that a hook heard, the agent's id of its `turn`."""

    type: Literal["cause.recorded"] = "cause.recorded"
    kind: CauseKind
    causes: tuple[str, ...] | None = None
    """Other causes or actions, of any run."""
    status: StepStatus | None = None
    """Only a plan step has one."""
    prompted: bool | None = None
    """A goal that an adapter made from a prompt, so that no program holds it to judge it."""


class StepMoved(RunEvent):
    """A later event of a plan step's own stream."""

    type: Literal["cause.step_moved"] = "cause.step_moved"
    status: StepStatus


class GoalJudged(RunEvent):
    """Whether a goal was reached, which the success of its calls does not say. The latest counts. Content: `note`."""

    type: Literal["goal.judged"] = "goal.judged"
    goal_id: str | None = None
    """None for the run's task as a whole."""
    achieved: bool | None = None
    """None where a score lies between a miss and an achievement."""
    score: float | None = None


class EvaluationRecorded(RunEvent):
    """An evaluator's view of a run, or of one action in it. Content: `evaluator`, `note`."""

    type: Literal["evaluation.recorded"] = "evaluation.recorded"
    action_id: str | None = None
    score: float | None = None
    attributed_to: str | None = None
    """The reasoning, decision or behavior that the evaluator blames for a missed goal."""


def goal_id(run_id: str, number: int) -> str:
    """Of a run's prompts, numbered as they come. One derived from the text would confirm a guess after an erasure."""
    return derived_id("goal", run_id, str(number))
