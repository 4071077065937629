"""Where a run had to recover, and what must be settled before it goes on."""

from collections import Counter
from collections.abc import Hashable, Iterator

import orjson

from ledger._domain.action import Action
from projections._display.inert import counted
from projections._history.fold import History, RunStatus
from projections._receipt.family import family, standing_checks
from projections._receipt.model import Check, Recovered, Recovery, ToolCall, Unsettled
from projections._receipt.view import Receipt

_FAILURES = ("failed", "timed_out", "cancelled")
_NEEDS = {
    "resolve": "in doubt",
    "approve": "awaiting approval",
    "wait": "still running",
    "resume": "approved and not yet resumed",
}


def recovery(
    history: History, status: RunStatus, rows: list[ToolCall], checks: list[Check], children: list[Receipt], now: str
) -> Recovery | None:
    """None for a clean run. A denial is the policy at work, so it alone leaves a run clean."""
    unsettled = list(_unsettled(history, now))
    for child in children:
        unsettled += child.outcome.recovery.settle_first if child.outcome.recovery else ()
    elsewhere = sum(row.effect == "unknown" and row.same_as not in history.calls for row in rows if row.same_as)
    rows = [row for row in rows if not row.same_as]
    recovered = _recovered(history, rows, checks)
    failing = [check for check in standing_checks(checks, children) if check.status == "failed"]
    troubled = any(row.status in (*_FAILURES, "unknown") for row in rows) or status not in ("completed", "running")
    below = (row for child in children for member in family(child) for row in member.tools)
    contradicted = sum(row.resolution_contradicted for row in (*rows, *below))
    # A pipe can hide a test's failure from the status of its call.
    if not (
        unsettled or recovered or troubled or elsewhere or contradicted or any(check.inferred for check in failing)
    ):
        return None
    safe = all(item.needs == "resume" for item in unsettled)
    counts = Counter[str](item.needs for item in unsettled)
    open_calls = ", ".join(f"{counted(counts[need], 'call')} {words}" for need, words in _NEEDS.items() if counts[need])
    summary = f"{'Safe' if safe else 'Not safe'} to resume: {open_calls or 'nothing is left to settle'}."
    if contradicted:
        summary += f" {counted(contradicted, 'resolution')} proved wrong, so check what was done on that word."
    if failing:
        summary += f" {counted(len(failing), 'check')} failed last time."
    if elsewhere:
        summary += f" That leaves out {counted(elsewhere, 'call')} of unknown effect, counted in another run."
    return Recovery(safe_to_resume=safe, summary=summary, settle_first=unsettled, recovered=recovered)


def _unsettled(history: History, now: str) -> Iterator[Unsettled]:
    for call in history.tool_calls:
        if call.same_as:
            continue
        status = call.status(now)
        which = {"action_id": call.id, "run_id": call.run_id, "tool": call.started.tool_id or ""}
        if status == "pending":
            approved = call.latest and call.latest.approved
            yield Unsettled(needs="resume" if approved else "approve", **which)
        elif status == "running":
            yield Unsettled(needs="wait", **which)
        elif call.in_doubt(now):
            yield Unsettled(needs="resolve", **which)


def _recovered(history: History, rows: list[ToolCall], checks: list[Check]) -> list[Recovered]:
    found, passed = list[Recovered](), _passed_later(checks)
    failed = {row.name for row in rows if row.status in _FAILURES}
    next_success: dict[Hashable, str] = {}
    for row in reversed(rows):
        aim = _aim(history.calls[row.action_id]) if row.name in failed else None
        which = {"action_id": row.action_id, "tool": row.name}
        if row.compensated_by:
            found.append(Recovered(how="compensated", by_action_id=row.compensated_by, **which))
        if row.resolved_by and not row.resolution_contradicted:
            found.append(Recovered(how="resolved", by_action_id=None, **which))
        if row.status == "succeeded":
            if len(row.attempts) > 1:
                found.append(Recovered(how="retried", by_action_id=None, **which))
            if aim:
                next_success[aim] = row.action_id
        elif row.status in _FAILURES and (later := next_success.get(aim) or passed.get(row.action_id)):
            found.append(Recovered(how="repeated", by_action_id=later, **which))
    return found[::-1]


def _passed_later(checks: list[Check]) -> dict[str | None, str | None]:
    """For each call whose failed checks all passed in the end, a call in which one did."""
    last = {check.name: check for check in checks if not check.superseded}
    mends = [(check.action_id, last.get(check.name, check)) for check in checks if check.status == "failed"]
    unmended = {action_id for action_id, later in mends if later.status != "passed"}
    return {action_id: later.action_id for action_id, later in mends if action_id not in unmended}


def _aim(call: Action) -> Hashable:
    """What two calls must share for one to make up for the other: the tool, and its targets or else its input."""
    aim = call.started.said("targets") or call.arguments
    return None if aim is None else (call.started.tool_id, orjson.dumps(aim, option=orjson.OPT_SORT_KEYS))
