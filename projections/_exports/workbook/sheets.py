"""The rows of each sheet but the summary."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from ledger._domain.action import EXPIRED, Action
from ledger._domain.invocation import Invocation
from ledger._domain.policy_text import policy_id
from projections._exports import call_row as calls
from projections._exports.call_row import Row, when
from projections._exports.cells import pieces, visible
from projections._extract import Extract
from projections._history.people import authenticated

_CALL = ("position", "started_at", "agent", "tool", "target")
_IDS = ("provenance", "input", "run_id", "action_id", "cut")
COLUMNS = {
    "calls": calls.COLUMNS,
    "approvals": (
        *_CALL,
        *("rule", "asked_at", "expires_at", "answer", "answered_by", "authenticated", "answered_at", "answer_reason"),
        *("ran_at", "status", "effect", "approval_given_for", "policy_digest", *_IDS),
    ),
    "denials": (
        *_CALL,
        *("denied_at", "reason", "rule", "error_message", "rejected_by", "rejection_authenticated", "policy_digest"),
        *_IDS,
    ),
    "doubts": (
        *_CALL,
        *("ran_at", "status", "error_message", "in_doubt", "resolved_as", "resolved_by", "resolution_authenticated"),
        *("resolved_at", "resolution_evidence", *_IDS),
    ),
    "policies": ("policy_digest", "recorded_at", "calls", "part", "text"),
    "erasures": (
        *("position", "erased_at", "agent", "basis", "erased_by", "authenticated", "erasure_reason", "contents"),
        *("scheduled", "overrode_retention", "override_reason", "run_id", "request_id", "cut"),
    ),
}
NO_TEXT = "[not on record]"
_END_OF_TIME = "9999-12-31T23:59:59.999999Z"


def row_of(extract: Extract, call: Action) -> Row:
    """With no clock, a request stays pending until the record says more, and a call with no outcome is unknown."""
    return calls.call_row(extract, call, "" if call.waiting else _END_OF_TIME)


def approvals(extract: Extract, call: Action, row: Row) -> Iterator[Row]:
    """One for each answer, and for each request that has none. An approval can be followed by a rejection."""
    for attempt in call.attempts:
        if not (asked := attempt.escalated):
            continue
        own = _of_attempt(extract, call, attempt, row)
        request = own | {"asked_at": when(call, asked), "expires_at": asked.expires_at}
        request |= {"rule": asked.rule, "policy_digest": asked.policy_digest}
        rejected = attempt.denied is not None and attempt.denied.reason == "rejected"
        if attempt.approved:
            yield request | _answer(own, "approved", "approval")
        if rejected:
            yield request | _answer(own, "rejected", "rejection")
        if not (attempt.approved or rejected):
            yield request | {"answer": "expired" if attempt.denied and attempt.denied.reason == EXPIRED else "none"}


def _answer(row: Row, verb: str, noun: str) -> Row:
    return {
        "answer": verb,
        "answered_by": row[f"{verb}_by"],
        "answered_at": row[f"{verb}_at"],
        "answer_reason": row[f"{noun}_reason"],
        "authenticated": row[f"{noun}_authenticated"],
    }


def denials(call: Action, row: Row) -> Iterator[Row]:
    if row["status"] == "denied":
        yield row | {"denied_at": when(call, (call.latest and call.latest.denied) or call.ended), "cut": None}


def doubts(extract: Extract, call: Action, row: Row) -> Iterator[Row]:
    """One for each attempt that is in doubt, or was until someone resolved it."""
    for attempt in call.attempts:
        if attempt.resolved or (row["in_doubt"] and attempt.effect == "unknown"):
            yield _of_attempt(extract, call, attempt, row) | {"in_doubt": attempt.resolved is None}


def _of_attempt(extract: Extract, call: Action, attempt: Invocation, row: Row) -> Row:
    """The call's row as if this were its only attempt, since a row names only one approval and one resolution."""
    if len(call.attempts) > 1:
        row = row_of(extract, call._replace(attempts=(attempt,), ended=call.ended if attempt is call.latest else None))
    return row | {"cut": None}


def cited(call: Action) -> Iterable[str]:
    digests = (decision.policy_digest for attempt in call.attempts for decision in attempt.decisions)
    return dict.fromkeys(filter(None, digests)).keys()


def policies(extract: Extract, citations: Mapping[str, int]) -> Iterator[Row]:
    """A long text goes on in further rows, because a cut policy would explain nothing."""
    for digest, count in citations.items():
        envelope = extract.first(policy_id(digest))
        text = extract.said(extract.whole(envelope), "text") if envelope else NO_TEXT
        shared = {"policy_digest": digest, "recorded_at": envelope and envelope.timestamp, "calls": count}
        for part, piece in enumerate([*pieces(visible(text or ""))] or [""], 1):
            yield shared | {"part": part, "text": piece}


def erasures(extract: Extract, runs: Collection[str]) -> Iterator[Row]:
    """Those of the selected runs in the period, and whenever they were, those of `runs`, which have listed calls."""
    for envelope in extract.envelopes("erasure.recorded"):
        in_period = extract.period.holds(envelope.timestamp) and extract.covers_run(envelope.run_id)
        if in_period or envelope.run_id in runs:
            event, run = extract.whole(envelope), extract.run(envelope.run_id)
            yield dict(event) | {
                "erased_at": event.timestamp,
                "agent": run and run.agent,
                "erased_by": extract.said(event, "by"),
                "authenticated": authenticated(event),
                "erasure_reason": extract.said(event, "reason"),
                "override_reason": extract.said(event, "override") if dict(event).get("overrode_retention") else None,
            }
