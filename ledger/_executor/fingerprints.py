"""Telling whether two calls have the same tool and input, without keeping the input's secrets."""

from ledger._content.values import NotStorableError, snapshot
from ledger._domain.event import Event
from ledger._executor.contracts import BreachError
from ledger._executor.plan import ActionPlan


def of(plan: ActionPlan) -> dict[str, str]:
    """Content for a key's claim or a request for approval. The order of keys does not matter."""
    given = plan.given.canonical()
    validated = given if plan.validated.json == plan.given.json else plan.validated.canonical()
    # A validator may turn two inputs into objects that look alike as JSON.
    meaning = validated if given == validated or _is_whole(plan) else given + validated
    mark = plan.services.store.fingerprint
    tool_id = plan.tool.id.encode() + b" "
    return {"fingerprint": mark(tool_id + meaning), "given_fingerprint": mark(tool_id + given)}


def repeats(marks: dict[str, str], claim: Event) -> bool:
    """The same words, or the same meaning."""
    return any(claim.said(name) == mark for name, mark in marks.items())


def was_approved(plan: ActionPlan, request: Event) -> bool:
    """The same meaning. The same words will do only where no two validations agree, as with a fresh id by default."""
    marks = of(plan)
    if request.said("fingerprint") == marks["fingerprint"]:
        return True
    return repeats(marks, request) and _is_unstable(plan)


def _is_whole(plan: ActionPlan) -> bool:
    check = plan.tool.input.check
    try:
        return bool(check(plan.validated.value(), plan.validated) == check(plan.given.value(), plan.given))
    except Exception:  # Comparing runs the user's own code.
        return False


def _is_unstable(plan: ActionPlan) -> bool:
    try:
        return snapshot(plan.tool.input.check(plan.given.value(), plan.given), validated=True) != plan.validated
    except (BreachError, NotStorableError):
        return False
