"""One limit of a policy file: a budget over the calls that its conditions match."""

import json
import math
import re
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from ledger._domain.limits import Demand
from ledger._errors import ConfigurationError
from ledger._policy.judging import CannotTell
from ledger._policy.protocol import PolicyRequest
from ledger._policy.rule import Rule

if TYPE_CHECKING:
    from ledger._policy.condition import Expression

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST_WINDOW = 100 * 365 * 86400


class Limit(NamedTuple):
    rule: Rule
    """Its id, its conditions, and the decision for a call that does not fit."""
    max: Decimal
    sum: "Expression | None" = None
    per: "Expression | None" = None
    window: str | None = None

    def covers(self, request: PolicyRequest) -> bool:
        """A read changes nothing, so only a limit that names tools or classes is meant for it."""
        return request.action_class != "read" or not self.rule.globs.keys().isdisjoint(("tools", "classes"))

    def demand(self, request: PolicyRequest) -> Demand:
        """Of a call that it applies to. What cannot be computed fails closed."""
        span = f" in {self.window}" if self.window else ""
        amount: Decimal | None = None
        whose, words = "", self.rule.message or f"the most is {self.max:f}{'' if self.sum else ' calls'}{span}"
        try:
            whose = _owner(self.per.value(request)) if self.per else ""
            amount = _amount(self.sum.value(request)) if self.sum else Decimal(1)
        except CannotTell as trouble:
            words = f"its `{'per' if self.per and not whose else 'sum'}` cannot be computed, as {trouble}"
        budget = json.dumps([self.rule.id, "sum" if self.sum else "count", whose])
        verdict = self.rule.decision
        assert verdict != "allow"
        return Demand(
            self.rule.id, budget, amount, self.max, seconds_of(self.window) if self.window else None, verdict, words
        )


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
