"""Budgets: what the calls under one limit have used within its window.

A budget is a stream of charges. Each goes into the commit that starts its call, so rivals cannot both take the last
of it. Each says how much was then used, so the next call reads only what has happened since. If that seems to leave no
room, the window is summed anew, by subtracting two running totals. Amounts are decimal text, and exact.
"""

from collections.abc import Callable, Iterable, Sequence
from decimal import Context, Decimal
from typing import Literal, NamedTuple

from ledger._domain.action import Action, after
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.times import shifted

EXACT = Context(prec=2000)
"""Wide enough for any sum of numbers that JSON can hold."""


class LimitCharged(Event):
    """A call that started, in the stream of its budget. It has no run and no content, so an erasure frees no budget."""

    type: Literal["limit.charged"] = "limit.charged"
    limit: str
    action_id: str
    amount: str
    total: str
    """Of the whole stream, this charge included."""
    counted_at: str
    """Its time, but never before that of the charge before, whatever the hosts' clocks say."""
    since: int
    """The first version that lay within the window when it was last summed."""
    used: str
    """By the charges from `since` to this one, less those that were corrected up to the position `seen`."""
    seen: int


class LimitCorrected(Event):
    """A charge no longer counts, because its call had no effect, or counts again, because it had one after all."""

    type: Literal["limit.corrected"] = "limit.corrected"
    source_key: str
    """`corrections_key(budget_id)`, under which it is filed."""
    action_id: str
    charge: int
    """The version of the charge."""
    amount: str
    counts: bool


def corrections_key(budget_id: str) -> str:
    return derived_id("corrections", budget_id)


class Demand(NamedTuple):
    """What one call asks of one limit."""

    limit: str
    budget: str
    """The policy says whose budget it is, in words that the gate turns into the stream's id."""
    amount: Decimal | None
    """None if it could not be computed."""
    max: Decimal
    window_seconds: int | None
    verdict: Literal["ask", "deny"]
    """For a call that does not fit."""
    words: str
    """For the message: the limit, or why there is no amount."""


class Budget(NamedTuple):
    demand: Demand
    latest: LimitCharged | None = None
    since: int = 1
    used: Decimal = Decimal(0)
    """Exact whenever the demand does not fit. Otherwise it may be too high."""
    seen: int = 0

    @property
    def fits(self) -> bool:
        return self.demand.amount is not None and EXACT.add(self.used, self.demand.amount) <= self.demand.max

    @property
    def complaint(self) -> str:
        limit, _, amount, _, _, _, words = self.demand
        if amount is None:
            return f"limit {limit!r} cannot be applied: {words}"
        return f"limit {limit!r} is reached: {self.used:f} is used and this call adds {amount:f}; {words}"


def objections(
    budgets: Iterable[Budget], told: Sequence[str] | None = None
) -> tuple[Literal["allow", "ask", "deny"], list[Budget]]:
    """What the limits say of a call, and which say so. `told` are those that its approver knew of, if it has one."""
    over = [budget for budget in budgets if not budget.fits]
    for budget in over:
        # Whoever approved the call was not told of a limit that has filled up since.
        if budget.demand.verdict == "deny" or (told is not None and budget.demand.limit not in told):
            return "deny", [budget]
    return "ask" if over else "allow", over


def budget(
    demand: Demand,
    now: str,
    latest: LimitCharged | None,
    charge_at: Callable[[int], LimitCharged],
    corrections_after: Callable[[int], Iterable[LimitCorrected]],
) -> Budget:
    """Where a budget stands, from a few of its charges, by version, and its corrections after a position."""
    if latest is None:
        return Budget(demand)
    start = "" if demand.window_seconds is None else shifted(now, -demand.window_seconds)
    # The window was made longer, or this clock is behind.
    widened = latest.since > 1 and charge_at(latest.since - 1).counted_at > start
    found = _less(Budget(demand, latest, latest.since, Decimal(latest.used), latest.seen), corrections_after)
    if found.fits and not widened:
        return found
    low, high = (0, latest.since - 1) if widened else (latest.since - 1, latest.originator_version + 1)
    if (since := _first_after(start, low, high, charge_at)) == found.since:
        return found
    if since > latest.originator_version:
        return found._replace(since=since, used=Decimal(0))
    first = charge_at(since)
    used = EXACT.add(EXACT.subtract(Decimal(latest.total), Decimal(first.total)), Decimal(first.amount))
    return _less(Budget(demand, latest, since, used, first.position or 0), corrections_after)


def _less(budget: Budget, corrections_after: Callable[[int], Iterable[LimitCorrected]]) -> Budget:
    """With the corrections that it has not seen. Those of one charge take turns in freeing it and taking it back."""
    _, latest, since, used, seen = budget
    for correction in corrections_after(seen):
        seen = correction.position or seen
        if latest and since <= correction.charge <= latest.originator_version:
            used = (EXACT.add if correction.counts else EXACT.subtract)(used, Decimal(correction.amount))
    return budget._replace(used=used, seen=seen)


def _first_after(start: str, low: int, high: int, charge_at: Callable[[int], LimitCharged]) -> int:
    """The window has mostly moved by a charge or two, so look near where it was, in steps that double."""
    step = 1
    while high - low > 1:
        probe = min(low + step, (low + high) // 2)
        low, high = (low, probe) if charge_at(probe).counted_at > start else (probe, high)
        step *= 2
    return high


def charges(action: Action, now: str, budgets: Sequence[Budget]) -> list[LimitCharged]:
    """For an attempt that starts. A budget that two policies name is charged once, with the larger amount."""
    made: dict[str, LimitCharged] = {}
    for demand, latest, since, used, seen in sorted(budgets, key=lambda budget: budget.demand.amount or 0):
        if demand.amount is not None:
            made[demand.budget] = LimitCharged(
                originator_id=demand.budget,
                originator_version=latest.originator_version + 1 if latest else 1,
                timestamp=now,
                limit=demand.limit,
                action_id=action.id,
                amount=f"{demand.amount:f}",
                total=f"{EXACT.add(Decimal(latest.total if latest else 0), demand.amount):f}",
                counted_at=max(now, latest.counted_at) if latest else now,
                since=since,
                used=f"{EXACT.add(used, demand.amount):f}",
                seen=seen,
            )
    return list(made.values())


def counts(action: Action) -> bool:
    """An effect in doubt counts, and one known to be none does not. A read has no effect, so it counts if it ran."""
    if action.started.action_class == "read":
        return any(attempt.started and not attempt.denied for attempt in action.attempts)
    return action.declared_effect != "none"


def corrected(action: Action, now: str, events: list[Event]) -> list[Event]:
    """The events, and the corrections that they call for if they change whether the action counts."""
    if not (action.charges and events) or (counting := counts(after(action, events))) == counts(action):
        return events
    cause = f"{events[0].originator_id} {events[0].originator_version}"
    return events + [
        LimitCorrected(
            originator_id=derived_id("correction", budget_id, cause),
            timestamp=now,
            source_key=corrections_key(budget_id),
            action_id=action.id,
            charge=version,
            amount=amount,
            counts=counting,
        )
        for budget_id, version, amount in action.charges
    ]
