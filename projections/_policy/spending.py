"""How much of each budget is used now."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cache
from heapq import nlargest
from typing import NamedTuple

from ledger import _clock as clock
from ledger._domain.limits import Demand, LimitCharged
from ledger._domain.lookups import RUNS, agent_key
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError
from ledger._policy.judging import CannotTell
from ledger._policy.limit import Limit, seconds_of
from ledger._policy.protocol import Policy
from ledger._policy.rules import Rules, contents, restore
from ledger._store import Store
from ledger._store.budgets import budget_of
from projections._history.fold import ERASED
from projections._policy.explanation import policy_text
from projections._policy.history import as_judged, request_of

_SHOWN = 20


class Spent(NamedTuple):
    used: Decimal
    whose: object
    """What the limit's `per` gave. That is never stored, so it is worked out from the last call."""
    last: LimitCharged


class Spending(NamedTuple):
    limit: Limit
    fullest: list[Spent]
    budgets: int
    """How many have any use in the window."""


def spending(store: Store, in_force: Policy | None = None) -> list[Spending]:
    """The limits are those of a server's policy file. Without one, the record says which still hold."""
    latest: dict[str, dict[str, LimitCharged]] = defaultdict(dict)
    for charge in store.read(topics=["limit.charged"]):
        assert isinstance(charge, LimitCharged)
        latest[charge.limit][charge.originator_id] = charge
    limits = _limits_of(in_force) if isinstance(in_force, Rules) else _recorded_limits(store, latest)
    return [_spending(store, limits[name], list(latest[name].values())) for name in sorted(limits)]


def _limits_of(rules: Rules) -> dict[str, Limit]:
    return {limit.rule.id: limit for limit in contents(rules).limits}


def _recorded_limits(store: Store, latest: dict[str, dict[str, LimitCharged]]) -> dict[str, Limit]:
    """Those of the newest run's policy, and each that was charged, unless that agent has since run without it."""

    @cache
    def of_policy(digest: str | None) -> dict[str, Limit]:
        with suppress(ConfigurationError):
            if digest and (text := policy_text(store, digest)):
                return _limits_of(restore(text, digest[:12]))
        return {}

    def newest_run(key: str) -> RunStarted | None:
        found = store.search.events(positions=store.search.last_filed(key, 1))
        return next((one for one in found if isinstance(one, RunStarted)), None)

    limits: dict[str, Limit] = {}
    for name, charges in latest.items():
        last = max(charges.values(), key=lambda one: one.position or 0)
        call = store.action(last.action_id)
        digests = [attempt.decision.policy_digest for attempt in call.attempts if attempt.decision]
        run = newest_run(agent_key(store.run(call.run_id).started.agent))
        if run and run.policy_digest and (run.position or 0) > (last.position or 0):
            digests = [run.policy_digest]
        for digest in digests:
            limits |= {name: limit} if (limit := of_policy(digest).get(name)) else {}
    return limits | (of_policy(run.policy_digest) if (run := newest_run(RUNS)) else {})


def _spending(store: Store, limit: Limit, charges: list[LimitCharged]) -> Spending:
    window, now = seconds_of(limit.window) if limit.window else None, clock.now()
    # With no amount nothing fits, and only then is the use worked out exactly.
    demands = (Demand(one.limit, one.originator_id, None, limit.max, window, "deny", "") for one in charges)
    uses = [
        (used, one)
        for one, demand in zip(charges, demands, strict=True)
        if (used := budget_of(store, demand, now).used)
    ]
    fullest = nlargest(_SHOWN, uses, key=lambda use: use[0])
    return Spending(limit, [Spent(used, _whose(store, limit, last), last) for used, last in fullest], len(uses))


def _whose(store: Store, limit: Limit, charge: LimitCharged) -> object:
    started = store.action(charge.action_id).started
    if limit.per is None or started.erased:
        return limit.per and ERASED
    run = store.run(started.run_id).started
    request, gaps = request_of(started, [run.agent])
    with suppress(CannotTell):
        if not limit.per.needs(request, gaps):
            return limit.per.value(as_judged(request, bool(run.authenticated))[0])
    return "not known"
