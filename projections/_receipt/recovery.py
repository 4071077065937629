"""Where a run had to recover, and what must be settled before it goes on."""

from collections import Counter
from collections.abc import Iterator

from ledger._domain.invocation import ToolApproved
from projections._history.fold import History, RunStatus
from projections._receipt.model import Receipt, Recovered, Recovery, ToolCall, Unsettled

_SETBACKS = ("failed", "timed_out", "cancelled", "unknown")
_NEEDS = {
    "resolve": "in doubt",
    "approve": "awaiting approval",
    "wait": "still running",
    "resume": "approved and not yet resumed",
}


def recovery(
    history: History, status: RunStatus, rows: list[ToolCall], children: list[Receipt], now: str
) -> Recovery | None:
    """None for a clean run. A denial is the policy at work, so it alone leaves a run clean."""
    unsettled = list(_unsettled(history, now))
    for child in children:
        unsettled += child.outcome.recovery.settle_first if child.outcome.recovery else ()
    recovered = _recovered(rows)
    troubled = any(row.status in _SETBACKS for row in rows) or status not in ("completed", "running")
    if not (unsettled or recovered or troubled):
        return None
    safe = all(item.needs == "resume" for item in unsettled)
    counts = Counter[str](item.needs for item in unsettled)
    open_calls = ", ".join(
        f"{counts[need]} call{'s' * (counts[need] > 1)} {words}" for need, words in _NEEDS.items() if counts[need]
    )
    summary = f"{'Safe' if safe else 'Not safe'} to resume: {open_calls or 'nothing is left to settle'}."
    return Recovery(safe_to_resume=safe, summary=summary, settle_first=unsettled, recovered=recovered)


def _unsettled(history: History, now: str) -> Iterator[Unsettled]:
    for call in history.tool_calls:
        status, where = call.status(now), {"action_id": call.id, "run_id": call.run_id}
        name = call.started.tool_id or ""
        if status == "pending":
            approved = call.latest and call.latest.find(ToolApproved)
            yield Unsettled(name=name, needs="resume" if approved else "approve", **where)
        elif status == "running":
            yield Unsettled(name=name, needs="wait", **where)
        elif call.in_doubt(now):
            yield Unsettled(name=name, needs="resolve", **where)


def _recovered(rows: list[ToolCall]) -> list[Recovered]:
    found: list[Recovered] = []
    next_success: dict[tuple[str, str | None], str] = {}
    for row in reversed(rows):
        which = {"action_id": row.action_id, "name": row.name}
        if row.compensated_by:
            found.append(Recovered(how="compensated", by_action_id=row.compensated_by, **which))
        if row.resolved_by:
            found.append(Recovered(how="resolved", by_action_id=None, **which))
        if row.status == "succeeded":
            if len(row.attempts) > 1:
                found.append(Recovered(how="retried", by_action_id=None, **which))
            # Erased targets all look alike, so they cannot show that one call made up for another.
            if not row.erased:
                next_success[row.name, row.target] = row.action_id
        elif row.status in _SETBACKS and (later := next_success.get((row.name, row.target))):
            found.append(Recovered(how="repeated", by_action_id=later, **which))
    return found[::-1]
