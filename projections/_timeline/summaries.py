"""One line of words for each event of a run."""

from ledger._domain.action import Action, ActionCompleted, ActionFailed, ActionStarted
from ledger._domain.approvals import ApprovalExtended, ApprovalRevoked
from ledger._domain.causes import CauseRecorded, EvaluationRecorded, GoalJudged, StepMoved
from ledger._domain.conversation import DetailsRecorded, MessageRecorded, UsageRecorded
from ledger._domain.deciders import DeciderNamed
from ledger._domain.erasure import ErasureRecorded
from ledger._domain.event import Event
from ledger._domain.findings import ArtifactRecorded, ChangeRecorded, CheckRecorded
from ledger._domain.invocation import (
    ToolApproved,
    ToolCorrected,
    ToolDecision,
    ToolDenied,
    ToolEvent,
    ToolLinked,
    ToolMeasured,
    ToolOutcome,
    ToolRequested,
    ToolStarted,
)
from ledger._domain.run import RunFinished, RunStarted
from projections._cost import responses, usage_of, usage_words
from projections._display.inert import shortened, span
from projections._history.conversation import text_of
from projections._history.fold import ERASED, History, predates_correction, text
from projections._history.measured import relative
from projections._history.people import actor_of, authenticated, who
from projections._query.ids import short
from projections._receipt.words import BETWEEN_CALLS, score_words, shared_words, verdict_word

_LENGTH = 300
_FOUND = {
    "changed": "files changed",
    "unchanged": "nothing changed",
    "unsure": "not all that it could write was measured",
}


def is_routine(event: Event, call: Action | None) -> bool:
    match event:
        case MessageRecorded():  # Its cause or its call has the text.
            return not (event.said("text") or event.erased)
        case UsageRecorded() | DetailsRecorded():
            return True
        case DeciderNamed():  # Its step has the name, until that is erased.
            return event.erased or not (call and call.started.erased)
        case ToolRequested():
            return event.attempt == 1
        case ToolStarted():
            return event.unenforced_verdict in (None, "allow")
        case ToolMeasured():
            return not (event.found or event.late or event.said("trouble"))
        case ActionCompleted() | ActionFailed():
            return bool(call and call.attempts) and event.content_digest is None
    return event.type in ("key.claimed", "call.counted", "source.claimed")


def is_outdated(event: Event, history: History) -> bool:
    """It tells of an outcome that has since been corrected."""
    call = history.source_of(event) if isinstance(event, CheckRecorded) else None
    if isinstance(event, ToolOutcome | ToolDenied | ToolCorrected | ActionCompleted | ActionFailed):
        call = history.calls.get(event.action_id)
    return call is not None and predates_correction(event, call)


def summary(event: Event, history: History) -> str:
    """A head and, after a colon, what was said. Long text is cut, with a mark."""
    head, *said = _tool_words(event) if isinstance(event, ToolEvent) else _words(event, history)
    head = f"{head} (since corrected)" if is_outdated(event, history) else head
    tail = "; ".join(dict.fromkeys(" ".join(part[: 2 * _LENGTH].split()) for part in said if part))
    return shortened(f"{head}: {tail}" if tail else str(head), _LENGTH)


def _tool_words(event: ToolEvent) -> tuple[str | None, ...]:
    head = f"{event.tool_id} {event.type.removeprefix('tool.').replace('_', ' ')}"
    match event:
        case ToolRequested():
            return head, f"attempt {event.attempt}"
        case ToolDecision():
            head += "" if event.decision_id else ", as the source reports"
            return head, f"rule {event.rule}" if event.rule else event.reason, _by(event), text(event, "message")
        case ToolStarted():
            return head, event.unenforced_verdict and f"the policy would have said {event.unenforced_verdict}"
        case ToolOutcome():
            head += "" if event.effect == "none" else f", effect {event.effect}"
            return head, event.error_code, event.error_code and text(event, "message")
        case ToolCorrected():
            head += f" to {event.status.replace('_', ' ')}, effect {event.effect}"
            return head, event.error_code, event.error_code and text(event, "message")
        case ToolMeasured():
            head += " late" * bool(event.late)
            return head, _FOUND.get(event.found or ""), event.said("trouble"), ", ".join(event.said("folders", ()))
        case ToolLinked():
            return head, f"action {short(event.same_as)} is the record of this call, and only that one counts"
        case ToolApproved() if event.given_for:
            return head, _by(event), f"carried over from action {short(event.given_for)}"
    effect = getattr(event, "effect", None)
    return head, getattr(event, "status", None), effect and f"effect {effect}", _by(event), text(event, "message")


def _words(event: Event, history: History) -> tuple[str | None, ...]:
    match event:
        case RunStarted():
            return f"{who(event.agent, event.authenticated)} started a run", text(event, "task")
        case RunFinished():
            return f"{history.started.agent}'s run ended as {event.status}", text(event, "message")
        case ActionStarted() if event.tool_id is None:
            return "action", text(event, "description")
        case ActionStarted():
            head = f"call {event.tool_id}" + (f" (inferred {', '.join(event.inferred)})" if event.inferred else "")
            head += f" in a sandbox ({event.sandbox})" if event.sandbox else ""
            return head, ERASED if event.erased else ", ".join(map(str, event.said("targets") or ()))
        case ActionCompleted():
            return (f"{event.tool_id or 'action'} completed",)
        case ActionFailed():
            return f"{event.tool_id or 'action'} {event.status}", event.error_code, text(event, "message")
        case CauseRecorded():
            return event.kind.replace("_", " "), text(event, "summary")
        case MessageRecorded():
            return event.role + " thinks" * bool(event.thinking), text_of(event, history)
        case UsageRecorded():
            took = event.duration_us is not None and f"took {span(event.duration_us / 1000)}"
            return "usage", usage_words(usage_of(responses([event]))), took or None
        case DetailsRecorded():
            labels = (f"{name}={value}" for name, value in (event.labels or {}).items())
            return "details", *labels, *(text(event, key) for key in ("cwd", "branch", "outside_id"))
        case StepMoved():
            return f"plan step {event.status}", text(history.causes.get(event.originator_id), "summary")
        case GoalJudged():
            outcome = verdict_word(event.achieved) or "judged"
            goal = text(history.causes.get(event.goal_id or ""), "summary")
            return (
                f"{'goal' if event.goal_id else 'task'} {outcome}",
                goal,
                score_words(event.score),
                text(event, "note"),
            )
        case EvaluationRecorded():
            return (
                f"evaluated by {who(actor_of(event), authenticated(event))}",
                score_words(event.score),
                text(event, "note"),
            )
        case CheckRecorded():
            return f"{'inferred ' * bool(event.inferred)}check {event.status}", text(event, "name")
        case ApprovalExtended():
            what = "the same call" if event.extent == "command" else "all that its rule asks about"
            return "approved for the session", what
        case DeciderNamed():
            return "decided", _by(event)
        case ErasureRecorded() if event.only or event.overrode_retention:
            head = "a person's name erased" if event.only else "erasure recorded"
            head += ", overriding the minimum retention" * bool(event.overrode_retention)
            return head, _by(event), text(event, "reason"), text(event, "override")
        case ApprovalRevoked():
            return "approval for the session ended", _by(event)
        case ChangeRecorded() if event.measured:
            head = f"{event.change_type} (measured)" + ("" if event.action_id else f" {BETWEEN_CALLS}")
            path = relative(text(event, "target") or "", event.said("folder"))
            return head, path, shared_words(event.shared_with or ())
        case ChangeRecorded():
            return f"state change, {event.change_type}", text(event, "target")
        case ArtifactRecorded():
            return "artifact", text(event, "name"), text(event, "uri")
    return event.type.replace(".", " "), _by(event), text(event, "reason")


def _by(event: Event) -> str | None:
    return f"by {who(name, authenticated(event))}" if (name := event.said("by")) else None
