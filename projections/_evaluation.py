"""An evaluator's view, as chains and episodes show it."""

from ledger._domain.causes import EvaluationRecorded
from projections._history.fold import text
from projections._history.people import authenticated
from projections._view import View


class Evaluation(View):
    evaluation_id: str
    evaluator: str | None
    score: float | None
    note: str | None
    attributed_to: str | None
    """The id of the cause that the evaluator blames for a missed goal."""
    authenticated: bool | None
    """Whether a server took `evaluator` from a credential. Null if it is erased."""


def evaluation(event: EvaluationRecorded) -> Evaluation:
    return Evaluation(
        evaluation_id=event.originator_id,
        evaluator=text(event, "evaluator"),
        score=event.score,
        note=text(event, "note"),
        attributed_to=event.attributed_to,
        authenticated=authenticated(event),
    )
