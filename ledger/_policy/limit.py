"""One limit of a policy file: a budget over the calls that its conditions match."""

import json
import math
import re
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ledger._domain.limits import Demand
from ledger._errors import ConfigurationError
from ledger._policy.judging import NO_GAPS, CannotTell, Gaps
from ledger._policy.protocol import PolicyRequest
from ledger._policy.rule import Finding, Rule

if TYPE_CHECKING:
    from ledger._policy.condition import Expression

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST_WINDOW = 100 * 365 * 86400


class Share(NamedTuple):
    """What a call asks of a limit, as far as its record tells. Of a live call all is known."""

    demand: Demand
    applies: Literal[True] | None
    """None if that depends on a gap in the record."""
    amount_known: bool
    owner_known: bool


class Limit(NamedTuple):
    rule: Rule
    """Its id, its conditions, and the decision for a call that does not fit."""
    max: Decimal
    sum: "Expression | None" = None
    per: "Expression | None" = None
    window: str | None = None

    def covers(self, action_class: str) -> bool:
        """A read changes nothing, so only a limit that names tools or classes is meant for it."""
        return action_class != "read" or not self.rule.globs.keys().isdisjoint(("tools", "classes"))

    def judge(self, request: PolicyRequest, gaps: Gaps = NO_GAPS) -> Finding:
        if self.covers(request.action_class):
            return self.rule.judge(request, gaps)
        return Finding(self.rule, False, "a read counts only under a limit that names `tools` or `classes`")

    def share(self, request: PolicyRequest, gaps: Gaps = NO_GAPS) -> Share | None:
        """None if it does not apply. What cannot be computed fails closed."""
        if (applies := self.judge(request, gaps).applies) is False:
            return None
        amount_known, owner_known = (not (one and one.needs(request, gaps)) for one in (self.sum, self.per))
        span = f" in {self.window}" if self.window else ""
        amount: Decimal | None = None
        whose, words = "", self.rule.message or f"the most is {self.max:f}{'' if self.sum else ' calls'}{span}"
        key = "per"
        try:
            whose = _owner(self.per.value(request)) if self.per and owner_known else ""
            key = "sum"
            if amount_known:
                amount = _amount(self.sum.value(request)) if self.sum else Decimal(1)
        except CannotTell as trouble:
            amount_known, words = True, f"its `{key}` cannot be computed, as {trouble}"
        budget = json.dumps([self.rule.id, "sum" if self.sum else "count", whose])
        verdict, seconds = self.rule.decision, seconds_of(self.window) if self.window else None
        assert verdict != "allow"
        demand = Demand(self.rule.id, budget, amount, self.max, seconds, verdict, words)
        return Share(demand, applies, amount_known, owner_known)


def seconds_of(window: object) -> int:
    found = re.fullmatch(r"\s*([0-9]{1,10})\s*([smhdw])\s*", window) if isinstance(window, str) else None
    if not found or not 0 < (seconds := int(found[1]) * _SECONDS[found[2]]) <= _LONGEST_WINDOW:
        raise ConfigurationError(
            f'window must be a whole number of s, m (minutes), h, d or w, as in "1d", up to 100 years; not {window!r}'
        )
    return seconds


def most_of(value: object) -> Decimal:
    try:
        return _amount(value)
    except CannotTell:
        raise ConfigurationError(
            f"max must be a number that is not negative, without quotes; it is {value!r}"
        ) from None


def _amount(value: Any) -> Decimal:
    if type(value) not in (int, float) or not (type(value) is int or math.isfinite(value)):
        raise CannotTell("it gave no number")
    if value < 0:
        raise CannotTell("it is negative")
    # By its shortest spelling, so that 0.1 and 0.2 make 0.3.
    return abs(Decimal(repr(value)))


def _owner(value: Any) -> str:
    """7, 7.0 and "7" are one customer, or spelling an id another way would open another budget."""
    if isinstance(value, list) and value:
        return json.dumps([_owner(part) for part in value])
    if type(value) not in (str, int, float, bool):
        raise CannotTell("it gave neither text, a number nor a list of those")
    return json.dumps(str(int(value) if type(value) is float and value.is_integer() else value))
