"""What a receipt says in words, the same on a terminal and in Markdown. None of it is escaped yet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from ledger._domain.measurement import UNDO
from projections._cost import usage_words
from projections._display.inert import counted
from projections._history.measured import common_folder, relative
from projections._history.people import who
from projections._query.ids import short
from projections._receipt.model import Check, DoubtedClaim, ReceiptFields, Recovered, StateChange, ToolCall, Unsettled
from projections._receipt.watching import some

BETWEEN_CALLS = "between calls, by no call"
INTERVENTIONS = {
    "cancel.requested": "cancelled",
    "hold.placed": "put on hold",
    "hold.lifted": "hold lifted",
    "erasure.recorded": "erased",
    "evaluation.recorded": "evaluated",
    "approval.revoked": "session's approval ended",
}
_NEEDS = {
    "resolve": "may or may not have taken effect: ledger resolve {}",
    "approve": "awaits an answer: ledger approve {}",
    "resume": "is approved, and runs when action {} is resumed",
    "wait": "is still running as action {}",
}
_HOW = {
    "retried": "succeeded when retried",
    "repeated": "did not succeed, and a later call did",
    "compensated": "was undone",
    "resolved": "was in doubt, and has been resolved",
}


def spelled(value: object) -> str | None:
    """Text as it is, and any other recorded value as JSON."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def notice_of(provenances: Iterable[str], rows: list[ToolCall]) -> str | None:
    kinds = {*provenances, *(row.provenance for row in rows)}
    notices = {
        "Imported: the source reported these calls, decisions and outcomes. The ledger did not see or govern them, "
        "and this receipt is no proof that they happened.": "imported" in kinds,
        "Observed: another program ran these calls and reported their outcomes.": "observed" in kinds,
        "Observe-only: calls went ahead whatever the policy said.": any(row.observe_only for row in rows),
    }
    return " ".join(notice for notice, applies in notices.items() if applies) or None


def intervention_words(*receipts: ReceiptFields) -> list[str]:
    """Each distinct intervention once, unless the name of whoever made it is erased."""
    named = (one for receipt in receipts for one in receipt.interventions if one.authenticated is not None)
    return list(dict.fromkeys(f"{INTERVENTIONS[one.type]} by {who(one.by, one.authenticated)}" for one in named))


def setting_facts(receipt: ReceiptFields) -> dict[str, str | None]:
    """Where it ran, and what it and its children used."""
    said = spelled(receipt.task.scope) or ""
    folder = (
        receipt.cwd if receipt.cwd and receipt.cwd not in said else None,
        receipt.branch and f"on {receipt.branch}",
    )
    return {
        "Folder": " ".join(filter(None, folder)),
        "Labels": ", ".join(f"{name}={value}" for name, value in receipt.labels.items()),
        "Usage": usage_words(receipt.total_usage),
        "Answer": receipt.closing_answer and " ".join(receipt.closing_answer.split()),
        "Doubted": claim_words(receipt.doubted_claims[-1]) if receipt.doubted_claims else None,
    }


def claim_words(claim: DoubtedClaim) -> str:
    problem = "no test had run" if claim.problem == "no_test_ran" else f"the last check had failed ({claim.check})"
    return f'{problem}, but it said "{claim.words}"'


def effect_word(call: ToolCall) -> str:
    if call.same_as:
        return "linked"
    if call.effect == "unknown":
        return "in doubt" if call.in_doubt else "may change" if call.status == "running" else "unknown"
    if call.effect == "applied":
        return "changed"
    if call.action_class == "read":
        return "read" if call.status == "succeeded" else "no change"
    return "inferred read" if "looks" in call.inferred and call.status not in ("denied", "pending") else "no change"


def tally(calls: list[ToolCall]) -> list[str]:
    effects = [effect_word(call) for call in calls]
    calls = [call for call in calls if not call.same_as]
    counts = {
        "only read": effects.count("read"),
        "inferred to only read": effects.count("inferred read"),
        "changed state": effects.count("changed"),
        "in doubt": effects.count("in doubt"),
        "blocked": sum(call.status == "denied" for call in calls),
        "failed": sum(call.status == "failed" for call in calls),
        "timed out": sum(call.status == "timed_out" for call in calls),
        "cancelled": sum(call.status == "cancelled" for call in calls),
        "escalated": sum(call.decision == "escalated" for call in calls),
        "retried": sum(len(call.attempts) > 1 for call in calls),
        "counted elsewhere": effects.count("linked"),
    }
    return [f"{count:,} {words}" for words, count in counts.items() if count]


def undeclared(calls: list[ToolCall]) -> str | None:
    """A caveat, without which a lookup of no declared class would seem known to have changed something."""
    count = sum(call.action_class is None and call.effect != "none" and not call.same_as for call in calls)
    return f"A call of no declared class counts as a write ({count:,} here)." if count else None


def notes(call: ToolCall) -> list[str]:
    """Whatever is out of the ordinary about a call."""
    code = None if call.error_code == call.status else call.error_code
    problem = ": ".join(filter(None, (code, call.error_message)))
    if call.status == "denied":
        told = (
            "the source reported a refusal" if call.provenance != "enforced" and not call.policy_decision_id else None
        )
        why = told or (f"rule {call.rule}" if call.rule else call.reason)
        problem = ": ".join(filter(None, (why, call.error_message)))
    given_for = f", who was shown {short(call.approval_given_for)}" if call.approval_given_for else ""
    found = (
        call.same_as and f"counted as action {short(call.same_as)}",
        problem,
        call.approved_by and f"approved by {who(call.approved_by, call.approval_authenticated)}{given_for}",
        call.rejected_by and f"rejected by {who(call.rejected_by, call.rejection_authenticated)}",
        len(call.attempts) > 1 and counted(len(call.attempts), "attempt"),
        call.late_status and f"{call.late_status.replace('_', ' ')} after the caller stopped waiting",
        contradiction(call)
        or (call.resolved_by and f"resolved by {who(call.resolved_by, call.resolution_authenticated)}"),
        call.replay_of and f"replayed the result of {short(call.replay_of)}",
        call.compensates and call.name != UNDO and f"compensates {short(call.compensates)}",
        call.compensated_by and f"undone by {short(call.compensated_by)}",
        *measurement_notes(call),
        call.corrected and "its outcome was corrected",
        "network" in call.inferred and "network (inferred)",
        call.observe_only and "observe-only",
        call.unenforced_verdict in ("ask", "deny") and f"the policy would {call.unenforced_verdict}",
    )
    return [note for note in found if note]


def contradiction(call: ToolCall) -> str | None:
    """What a person said of the effect, if it has since proved wrong."""
    if not call.resolution_contradicted:
        return None
    said, found = ("had no effect", "took effect") if call.resolved_as == "none" else ("took effect", "had no effect")
    name = who(call.resolved_by, call.resolution_authenticated)
    return f"contradicted: {name} resolved that it {said}, but it {found}"


def measurement_notes(call: ToolCall) -> Iterator[str]:
    if not (found := call.measurement):
        return
    if found.trouble:
        yield f"not measured: {found.trouble}"
    if found.late:
        yield "measured some time after it ended"
    if found.conclusive and call.status != "succeeded":
        yield "its effect is known from the measurement"
    if found.subfolders:
        names = (relative(path, common_folder(found.folders)) for path in found.subfolders)
        yield f"folders changed: {some(names, found.subfolders_count)}"


def shared_words(others: Sequence[str]) -> str:
    return f"shared with overlapping call{'s' * (len(others) > 1)} {some(map(short, others))}" if others else ""


def change_note(change: StateChange) -> str:
    found = (
        "inferred" * change.inferred,
        "measured" * change.measured,
        change.measured and not change.action_id and BETWEEN_CALLS,
        shared_words(change.shared_with),
        change.effect == "unknown" and "may not have happened",
        change.compensated_by and "undone",
    )
    return ", ".join(note for note in found if note)


def check_note(check: Check) -> str:
    """An inferred check's detail says what it was inferred by."""
    words = ("inferred" * check.inferred, spelled(check.detail))
    return ", ".join(filter(None, (" ".join(filter(None, words)), "superseded" * check.superseded)))


def surface_words(*receipts: ReceiptFields) -> list[str]:
    known = {name for one in receipts for name in one.surfaces if name not in one.inferred_surfaces}
    names = sorted({name for one in receipts for name in one.surfaces})
    return [name if name in known else f"{name} (inferred)" for name in names]


def score_words(score: float | None) -> str | None:
    return None if score is None else f"score {score:g}"


def verdict_word(achieved: bool | None) -> Literal["achieved", "missed"] | None:
    return None if achieved is None else "achieved" if achieved else "missed"


def recovery_lines(receipt: ReceiptFields) -> Iterator[str]:
    if recovery := receipt.outcome.recovery:
        yield recovery.summary
        yield from map(_unsettled, recovery.settle_first)
        yield from map(_recovered, recovery.recovered)


def _unsettled(item: Unsettled) -> str:
    return f"{item.tool} {_NEEDS[item.needs].format(short(item.action_id))}"


def _recovered(item: Recovered) -> str:
    by = f" ({short(item.by_action_id)})" if item.by_action_id else ""
    return f"{item.tool} ({short(item.action_id)}) {_HOW[item.how]}{by}."
