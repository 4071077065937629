"""A run as an episode: what was wanted, what was thought and done, and how it came out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from ledger._domain.action import Action
from ledger._domain.measurement import Confinement
from ledger._domain.result import ActionClass, Effect, Layer, Provenance, Status
from ledger._store import Store
from projections._evaluation import Evaluation, evaluation
from projections._extract import Extract, select
from projections._history.chat import chat_of
from projections._history.fold import History, RunStatus, text
from projections._history.motives import MotiveFinder, Motives
from projections._learning.misses import Misses, MissFinding
from projections._query.choice import Choice
from projections._query.ids import RunId
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.build import checks_of, goals_of
from projections._receipt.call_detail import call_detail
from projections._receipt.measuring import measured_change
from projections._receipt.model import Check, GoalOutcome, MeasuredChange, Measurement
from projections._receipt.words import verdict_word
from projections._view import View


class StepAction(View):
    action_id: str
    tool: str | None
    """Null for an action that needed no tool."""
    description: str | None
    input: Any
    action_class: ActionClass | None
    surface: str | None
    targets: list[str]
    policy_decision: Literal["allowed", "denied", "escalated"] | None
    rule: str | None
    started_at: str | None
    inferred: list[str]
    """As on a receipt's row. With `looks`, the result's `effect` is inferred."""
    sandbox: Confinement | None


class StepResult(View):
    status: Status
    effect: Effect
    output: Any
    output_cut: bool
    """The output was too large to keep, and this is the start of its JSON text."""
    error_code: str | None
    error_message: str | None
    attempts: int
    duration_ms: float | None
    in_doubt: bool
    measurement: Measurement | None
    """Null if it was not watched."""
    measured_changes: list[MeasuredChange]


class EpisodeStep(View):
    goal: str | None
    reasoning: str | None
    decision: str | None
    """The agent's own. What the policy said is in `action`."""
    behavior: str | None
    cause_ids: dict[str, str]
    """The ids of the four above, by kind, for `Ledger.evaluate(attributed_to=)`."""
    action: StepAction
    result: StepResult
    failure_layer: Layer | None
    evaluations: list[Evaluation]


class Episode(View):
    run_id: str
    parent_run_id: str | None
    parent_action_id: str | None
    task_key: str | None
    agent: str
    agent_version: str | None
    provenance: Provenance
    started_at: str | None
    task: str | None
    goal: str | None
    """The first goal that was recorded, or else the task."""
    outcome: Literal["achieved", "missed"] | None
    """Only ever what someone judged. No failure of a call or of the run makes it `missed`."""
    score: float | None
    status: RunStatus
    operational_failures: int
    """How many steps have a failure layer."""
    erased: bool
    goals: list[GoalOutcome]
    steps: list[EpisodeStep]
    checks: list[Check]
    evaluations: list[Evaluation]
    """Those of the run as a whole."""
    agent_authenticated: bool
    """A server checked that whoever started the run holds this agent's token."""
    trial: str | None
    """As its source numbered it."""
    labels: dict[str, str]
    messages: list[dict[str, Any]]
    """The run as a chat in OpenAI's shape."""
    findings: list[MissFinding]
    """Why it may have missed its goal, the likeliest first. They are inferred."""


@served
def episodes(
    source: Source,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    tool: str | None = None,
    since: Time = None,
    until: Time = None,
    labels: Labels = None,
    outcome: str | None = None,
    min_score: float | None = None,
    max_score: float | None = None,
    split: str | None = None,
    test_share: float | None = None,
) -> Iterator[Episode]:
    """Every run, finished or not, in the order that they were recorded. A child run is an episode of its own.

    `run` takes in that run's descendants. `tool` keeps whole runs that called it.
    """
    with opened(source) as store:
        choice = Choice(outcome, min_score, max_score, split, test_share)
        chosen = select(store, run=run, agent=agent, tool=tool, since=since, until=until, labels=labels, choice=choice)
        yield from episodes_in(Extract(store, chosen))


def episodes_in(extract: Extract) -> Iterator[Episode]:
    misses = Misses(extract.store, extract.head)
    return (episode(extract.store, history, extract.now, misses) for history in extract.histories())


def episode(store: Store, history: History, now: str, misses: Misses) -> Episode:
    started, finder = history.started, MotiveFinder(store, history)
    evaluations: dict[str | None, list[Evaluation]] = defaultdict(list)
    for event in history.evaluations:
        evaluations[event.action_id].append(evaluation(event))
    changes: dict[str | None, list[MeasuredChange]] = defaultdict(list)
    for change in history.changes:
        if change.measured:
            changes[change.action_id].append(measured_change(change))
    calls = (call for call in history.calls.values() if not call.same_as)
    steps = [_step(call, now, finder.behind(call.started), evaluations[call.id], changes[call.id]) for call in calls]
    goals = goals_of(history)
    return Episode(
        run_id=history.id,
        parent_run_id=started.parent_run_id,
        parent_action_id=started.parent_action_id,
        task_key=started.task_key,
        agent=started.agent,
        agent_version=started.agent_version,
        provenance=started.provenance,
        started_at=history.time(started),
        task=text(started, "task"),
        goal=goals[0].summary if goals else text(started, "task"),
        outcome=verdict_word(history.achieved),
        score=history.score,
        status=history.status(now),
        operational_failures=sum(step.failure_layer is not None for step in steps),
        erased=history.erased,
        goals=goals,
        steps=steps,
        checks=checks_of(history),
        evaluations=evaluations[None],
        agent_authenticated=bool(started.authenticated),
        trial=history.details.get("trial"),
        labels=history.labels,
        messages=chat_of(history, now),
        findings=misses.findings(history),
    )


def _step(
    call: Action, now: str, motives: Motives, evaluations: list[Evaluation], changes: list[MeasuredChange]
) -> EpisodeStep:
    row = call_detail(call, now)
    return EpisodeStep(
        goal=text(motives.get("goal"), "summary"),
        reasoning=text(motives.get("reasoning"), "summary"),
        decision=text(motives.get("decision"), "summary"),
        behavior=text(motives.get("behavior"), "summary"),
        cause_ids={kind: cause.originator_id for kind, cause in motives.items() if kind != "plan_step"},
        action=StepAction.model_validate({**dict(row), "tool": call.started.tool_id, "policy_decision": row.decision}),
        result=StepResult.model_validate({**dict(row), "attempts": len(row.attempts), "measured_changes": changes}),
        failure_layer=row.failure_layer,
        evaluations=evaluations,
    )
