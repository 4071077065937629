"""Reading where a budget stands, for the gate and for whoever explains its decisions."""

from bisect import bisect_left
from functools import cache
from math import inf

from ledger._domain import limits
from ledger._domain.limits import Budget, Demand, LimitCharged, LimitCorrected, corrections_key
from ledger._errors import StoreError
from ledger._store.application import Store


def budget_of(store: Store, demand: Demand, now: str, before: int | None = None) -> Budget:
    """With `before`, as it stood before that position."""

    @cache
    def charge_at(version: int) -> LimitCharged:
        found = next(store.events.get(demand.budget, gt=version - 1, lte=version), None)
        if not isinstance(found, LimitCharged):
            raise StoreError(f"a charge of limit {demand.limit!r} cannot be read; run `ledger verify`")
        return found

    def corrections_after(position: int) -> list[LimitCorrected]:
        filed = store.filed(corrections_key(demand.budget), after=position, content=False)
        return [one for one in filed if isinstance(one, LimitCorrected) and (one.position or 0) < (before or inf)]

    version = store.version(demand.budget)
    if before is not None:
        version = bisect_left(range(1, version + 1), before, key=lambda version: charge_at(version).position or 0)
    return limits.budget(demand, now, charge_at(version) if version else None, charge_at, corrections_after)
