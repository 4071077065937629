"""A run's events, folded into what happened. The fold is pure, so it needs no store and no clock."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ledger._domain.action import SILENCE_SECONDS, Action, fold_actions
from ledger._domain.causes import CauseRecorded, EvaluationRecorded, GoalJudged, StepMoved, StepStatus
from ledger._domain.conversation import DetailsRecorded, MessageRecorded, UsageRecorded
from ledger._domain.event import Event
from ledger._domain.findings import ArtifactRecorded, ChangeRecorded, CheckRecorded
from ledger._domain.lease import NEWS, LeaseLapsed, heard_at
from ledger._domain.result import Status
from ledger._domain.run import CancelRequested, Run, RunEnding, RunFinished, RunStarted, fold_run
from ledger._domain.times import shifted
from ledger._errors import UnknownIdError
from ledger._store import Store
from projections._history.presence import is_deserted
from projections._history.times import happened

RunStatus = Literal["running", "pending", "completed", "failed", "cancelled", "unknown"]

ERASED = "[erased]"
"""What readers show in place of content that is gone."""


def said(event: Event, key: str) -> Any:
    """One value of the content, as readers show it."""
    return ERASED if event.erased else event.said(key)


def text(event: Event | None, key: str) -> str | None:
    value = said(event, key) if event else None
    return None if value is None else str(value)


def output_of(answer: Event) -> Any:
    """Of one that was too large to keep, the start of its JSON text."""
    return ERASED if answer.erased else answer.said("truncated", {}).get("head", answer.said("output"))


def time_of(event: Event, provenance: str) -> str | None:
    return happened(event.type, event.source_time, event.timestamp, provenance)


def predates_correction(event: Event, call: Action) -> bool:
    correction = call.latest.corrected if call.latest else None
    return correction is not None and (event.position or 0) < (correction.position or 0)


def standing(checks: Sequence[CheckRecorded], call_of: Callable[[str], Action | None]) -> list[CheckRecorded]:
    """The last of each name, not counting those read from an outcome that is outdated or counted elsewhere."""
    last: dict[object, CheckRecorded] = {}
    for check in reversed(checks):
        # An erased name is like no other.
        if (name := check.said("name", check.originator_id)) not in last:
            call = call_of(check.causes[0]) if check.inferred and check.causes else None
            if not (call and (call.same_as or predates_correction(check, call))):
                last[name] = check
    return list(reversed(last.values()))


def is_main_goal(cause: CauseRecorded) -> bool:
    """The program's own goal that serves no other. Until it is judged, the task is not known to be done."""
    return cause.kind == "goal" and not (cause.causes or cause.prompted)


def run_status(
    now: str,
    *,
    ending: RunEnding | None,
    cancelled: bool,
    imported: bool,
    active_at: str,
    calls: Collection[Status],
    lapsed: bool,
) -> RunStatus:
    """The one rule for a run's status. `calls` are the statuses of its own tool calls."""
    if ending:
        # An approved call can still be resumed into a run that has finished.
        return "pending" if "pending" in calls and ending == "completed" else ending
    if "running" in calls and not lapsed:
        return "running"
    if cancelled:
        return "cancelled"
    if "pending" in calls:
        return "pending"
    silent = lapsed or now > shifted(active_at, SILENCE_SECONDS)
    return "unknown" if imported or "unknown" in calls or silent else "running"


@dataclass
class History:
    """Everything is in the order of the log."""

    run: Run
    events: list[Event]
    """The run's own, without its children's."""
    calls: dict[str, Action]
    """By action id. Actions without a tool are here too."""
    causes: dict[str, CauseRecorded] = field(default_factory=dict)
    steps: dict[str, StepStatus] = field(default_factory=dict)
    """Where each plan step stands."""
    checks: list[CheckRecorded] = field(default_factory=list)
    changes: list[ChangeRecorded] = field(default_factory=list)
    artifacts: list[ArtifactRecorded] = field(default_factory=list)
    judgements: dict[str | None, GoalJudged] = field(default_factory=dict)
    """The latest for each goal id, and under None for the task as a whole."""
    evaluations: list[EvaluationRecorded] = field(default_factory=list)
    messages: list[MessageRecorded] = field(default_factory=list)
    usage: dict[str, UsageRecorded] = field(default_factory=dict)
    """The latest for each response."""
    labels: dict[str, str] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """The content of `details.recorded`, as far as it is not erased."""
    children: list["History"] = field(default_factory=list)
    present: bool = False
    """It is the run as it stands now, so this host's processes bear on it."""

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def started(self) -> RunStarted:
        return self.run.started

    @property
    def finished(self) -> RunFinished | None:
        return self.run.finished

    @property
    def cancellation(self) -> CancelRequested | None:
        return self.run.cancellation

    @property
    def tool_calls(self) -> list[Action]:
        return [call for call in self.calls.values() if call.started.tool_id is not None]

    @property
    def erased(self) -> bool:
        """Any of its own content is gone."""
        return any(event.erased for event in self.events)

    @property
    def standing_checks(self) -> list[CheckRecorded]:
        return standing(self.checks, self.calls.get)

    def source_of(self, check: CheckRecorded) -> Action | None:
        """The call that a check was inferred from."""
        return self.calls.get(check.causes[0]) if check.inferred and check.causes else None

    @property
    def main_goals(self) -> list[str | None]:
        return [goal_id for goal_id, cause in self.causes.items() if is_main_goal(cause)]

    @property
    def achieved(self) -> bool | None:
        judged = {goal_id: judged.achieved for goal_id, judged in self.judgements.items()}
        return verdict(dict.fromkeys(self.main_goals) | judged)

    @property
    def score(self) -> float | None:
        """That of the task as a whole, or else of the only goal. Of several goals, none speaks for the run."""
        goals = self.main_goals or list(self.judgements)
        judged = self.judgements.get(None) or (self.judgements.get(goals[0]) if len(goals) == 1 else None)
        return judged.score if judged else None

    @property
    def _news(self) -> Event:
        return next((event for event in reversed(self.events) if event.type in NEWS), self.started)

    @property
    def lapsed(self) -> bool:
        """It has not finished, and nobody holds it any more."""
        if self.finished:
            return False
        return isinstance(self._news, LeaseLapsed) or (self.present and is_deserted(self.started, self.events))

    @property
    def last_heard_at(self) -> str | None:
        return None if self.finished or self.started.provenance == "imported" else heard_at(self._news)

    def as_present(self) -> "History":
        for member in self.family():
            member.present = True
        return self

    def time(self, event: Event) -> str | None:
        return time_of(event, self.started.provenance)

    def status(self, now: str) -> RunStatus:
        return run_status(
            now,
            ending=self.finished.status if self.finished else None,
            cancelled=self.cancellation is not None,
            imported=self.started.provenance == "imported",
            active_at=max(event.timestamp for event in (self.started, *(c.started for c in self.calls.values()))),
            calls={call.status(now) for call in self.tool_calls},
            lapsed=self.lapsed,
        )

    def family(self) -> Iterator["History"]:
        """This run and all its descendants, each parent before its children."""
        waiting = [self]
        while waiting:
            yield (member := waiting.pop())
            waiting += reversed(member.children)


def verdict(goals: dict[str | None, bool | None]) -> bool | None:
    """Whether a run did its task: as judged for the whole, under None, or else if each of the goals was achieved."""
    if None in goals:
        return goals[None]
    outcomes = set(goals.values())
    return False if False in outcomes else True if outcomes == {True} else None


def fold(events: Iterable[Event]) -> dict[str, History]:
    """Every run that starts among these events, by id, with children linked to their parents. Give them in order."""
    by_run: dict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        by_run[event.run_id].append(event)
    histories: dict[str, History] = {}
    for own in by_run.values():
        if run := fold_run(None, own):
            history = _gather(run, own)
            if parent := histories.get(run.started.parent_run_id or ""):
                parent.children.append(history)
            histories[history.id] = history
    return histories


def _gather(run: Run, events: list[Event]) -> History:
    """The run and its actions are the domain's. The rest are notes, which no aggregate holds."""
    history = History(run, events, fold_actions(events))
    for event in events:
        if event.type.startswith(("tool.", "action.")):
            continue
        match event:
            case CauseRecorded():
                history.causes[event.originator_id] = event
                if event.status:
                    history.steps[event.originator_id] = event.status
            case StepMoved():
                history.steps[event.originator_id] = event.status
            case MessageRecorded():
                history.messages.append(event)
            case UsageRecorded():
                history.usage[event.originator_id] = event
            case DetailsRecorded():
                history.labels |= event.labels or {}
                history.details |= event.content or {}
            case CheckRecorded():
                history.checks.append(event)
            case ChangeRecorded():
                history.changes.append(event)
            case ArtifactRecorded():
                history.artifacts.append(event)
            case GoalJudged():
                history.judgements.pop(event.goal_id, None)
                history.judgements[event.goal_id] = event
            case EvaluationRecorded():
                history.evaluations.append(event)
    return history


def load(
    store: Store, run_id: str, *, through: int | None = None, children: bool = True, present: bool = True
) -> History:
    """The run up to a position, by default the newest. Unless it is `present`, this host's processes have no say."""
    last = store.head() if through is None else through
    members = store.family(run_id) if children else [run_id]
    events = (event for member in members for event in store.run_events(member))
    if history := fold(event for event in events if (event.position or 0) <= last).get(run_id):
        return history.as_present() if present else history
    when = "" if through is None else f" at position {through}"
    raise UnknownIdError(f"there is no run with the id {run_id!r}{when}")
