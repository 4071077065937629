"""Where a call stands under its limits, when gaps in the record may leave only bounds on what was used."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from ledger._domain.limits import EXACT, Budget, objections
from ledger._domain.times import shifted
from ledger._policy.limit import Share
from ledger._policy.protocol import STRICTEST_FIRST, Verdict

_ZERO = Decimal(0)


class Outcome(NamedTuple):
    verdicts: frozenset[Verdict]
    """Each that the gaps in a record leave possible."""
    rule: str | None
    why: str

    def or_stricter(self, verdicts: Iterable[Verdict], rule: str | None, why: str) -> "Outcome":
        """After another check, which gives one of `verdicts`."""
        both = frozenset(min(one, other, key=STRICTEST_FIRST.index) for one in verdicts for other in self.verdicts)
        return self if both == self.verdicts else Outcome(both, rule, why)


class Usage(NamedTuple):
    """What the calls before it had used of a share's budget."""

    share: Share
    least: Decimal
    most: Decimal

    @property
    def at_best(self) -> Budget | None:
        """None if the limit may not apply at all."""
        demand = self.share.demand if self.share.amount_known else self.share.demand._replace(amount=_ZERO)
        return Budget(demand, used=self.least) if self.share.applies else None

    @property
    def at_worst(self) -> Budget:
        return Budget(self.share.demand, used=self.most)

    @property
    def fits(self) -> bool | None:
        return self.at_worst.fits or (False if self.at_best and not self.at_best.fits else None)

    @property
    def why(self) -> str:
        if self.fits is None:
            own = self.share.applies and self.share.amount_known and self.share.owner_known
            return f"{'what earlier calls used' if own else 'what this call asks of the limit'} is not on record"
        if self.at_best and not self.fits:
            exact = self.least == self.most and self.share.amount_known
            return self.at_best.complaint if exact else f"limit {self.share.demand.limit!r} is reached in any case"
        return self.share.demand.words


def limited(outcome: Outcome, usages: Sequence[Usage], told: Sequence[str] | None = None) -> Outcome:
    """The rules' outcome, made stricter by the limits. `told` is as for `objections`."""
    mildest, sure = objections([budget for usage in usages if (budget := usage.at_best)], told)
    harshest, feared = objections([usage.at_worst for usage in usages], told)
    if not feared:
        return outcome
    # Name a limit that surely objects if that settles it, and otherwise one that is in question.
    settled = mildest == harshest
    names = [budget.demand.limit for budget in (sure if settled else feared)]
    named = [usage for usage in usages if usage.share.demand.limit in names and not usage.fits]
    usage = min(named, key=lambda usage: (usage.fits is None) == settled)
    return outcome.or_stricter((mildest, harshest), usage.share.demand.limit, usage.why)


@dataclass(slots=True)
class Charge:
    time: str
    least: Decimal
    most: Decimal
    window: "_Window"
    counts: bool = False
    expired: bool = False

    def count(self, counts: bool) -> None:
        if counts != self.counts and not self.expired:
            change, window = EXACT.add if counts else EXACT.subtract, self.window
            window.least, window.most = change(window.least, self.least), change(window.most, self.most)
            self.counts = counts


class _Window:
    def __init__(self) -> None:
        self.charges = deque[Charge]()
        self.least = self.most = _ZERO

    def after(self, start: str) -> "_Window":
        while self.charges and self.charges[0].time <= start:
            (charge := self.charges.popleft()).count(False)
            charge.expired = True
        return self


class Budgets:
    """Budgets in a replay. Times must not go back, so that each charge enters and leaves its window once."""

    def __init__(self) -> None:
        self._windows = defaultdict[tuple[str, str], _Window](_Window)
        """By limit and budget, or `all` for all of its budgets, or `any` for the calls whose budget is not known."""
        self._ever = defaultdict[tuple[str, str], Decimal](Decimal)
        """The most that all calls together could spend, which bounds what one of unknown time may have met."""
        self._untimed = defaultdict[tuple[str, str], Decimal](Decimal)

    def expect(self, shares: Iterable[Share], *, timed: bool) -> None:
        """Before the replay starts, for each call that may spend."""
        for share in shares:
            for key in _charged(share) if share.demand.window_seconds else ():
                for totals in (self._ever,) if timed else (self._ever, self._untimed):
                    totals[key] = EXACT.add(totals[key], _most(share))

    def usage(self, share: Share, time: str, *, timed: bool) -> Usage:
        seconds, keys = share.demand.window_seconds, _read(share)
        if seconds and not timed:
            others = EXACT.subtract(_sum(self._ever[key] for key in keys), _most(share))
            return Usage(share, _ZERO, others)
        windows = [self._windows[key].after(shifted(time, -seconds) if seconds else "") for key in keys]
        most = _sum((*(window.most for window in windows), *(self._untimed[key] for key in keys)))
        return Usage(share, windows[0].least if share.owner_known else _ZERO, most)

    def charge(self, shares: Iterable[Share], time: str, *, timed: bool, sure: bool) -> list[Charge]:
        charges = []
        for share in shares:
            least = share.demand.amount if sure and share.applies and share.demand.amount else _ZERO
            for key in _charged(share) if timed or not share.demand.window_seconds else ():
                charges.append(charge := Charge(time, least, _most(share), self._windows[key]))
                charge.window.charges.append(charge)
                charge.count(True)
        return charges


def _charged(share: Share) -> list[tuple[str, str]]:
    return [(share.demand.limit, share.demand.budget if share.owner_known else "any"), (share.demand.limit, "all")]


def _read(share: Share) -> list[tuple[str, str]]:
    return [(share.demand.limit, name) for name in ((share.demand.budget, "any") if share.owner_known else ("all",))]


def _most(share: Share) -> Decimal:
    """An unknown amount may be more than the limit allows, and how much more makes no difference."""
    return share.demand.amount or _ZERO if share.amount_known else EXACT.add(share.demand.max, 1)


def _sum(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, _ZERO)
