"""Why a call is decided as it is: by a policy file, or by the policy text that the ledger kept."""

import json
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from ledger import _clock as clock
from ledger._domain.action import Action
from ledger._domain.limits import EXACT, Demand
from ledger._domain.policy_text import policy_id
from ledger._errors import ConfigurationError, LedgerError, NoLedgerError
from ledger._policy.authority import text_digest
from ledger._policy.judging import NO_GAPS, Gaps
from ledger._policy.limit import Limit, Share
from ledger._policy.protocol import PolicyRequest, Verdict
from ledger._policy.rules import Rules, contents, restore
from ledger._store.budgets import budget_of
from projections._history.fold import said
from projections._policy.budgets import Usage, limited
from projections._policy.history import VERDICTS, as_judged, request_of
from projections._policy.replay import REPEAT, judged
from projections._query.log import Position, id_of
from projections._query.period import period
from projections._query.served import reached, served
from projections._query.source import Source, opened

Seconds = Annotated[int, Field(ge=0)]


class RuleResult(BaseModel, frozen=True):
    rule: str
    decision: Verdict
    agent: str
    """The call's own, or an ancestor that confines it."""
    applies: bool | None
    """None if that depends on something that is not on record."""
    why: str


class LimitResult(BaseModel, frozen=True):
    """Amounts are decimal text. What does not apply, cannot be computed or is not on record is None."""

    limit: str
    decision: Verdict
    applies: bool | None
    amount: str | None = None
    used: str | None = None
    max: str
    window: str | None
    fits: bool | None = None
    why: str


class Explanation(BaseModel, frozen=True):
    """What one policy makes of one call. Only a policy file can be judged again."""

    policy_digest: str
    text: str | None
    verdict: Verdict | None = None
    rule: str | None = None
    why: str
    rules: list[RuleResult] = []
    limits: list[LimitResult] = []
    """A limit has a row for each budget that the call would spend from, which is one unless it is confined."""
    budgets_at: str | None = None
    """When the budgets stood so. None if the policy has no limits, or there is no ledger and so nothing is used."""


class RecordedDecision(BaseModel, frozen=True):
    policy_decision_id: str | None
    verdict: Verdict
    reason: str
    rule: str | None
    message: str | None
    policy_digest: str | None
    time: str


class PastDecision(BaseModel, frozen=True):
    action_id: str
    agent: str
    tool: str
    targets: list[str]
    decisions: list[RecordedDecision]
    policies: list[Explanation]


class _Then(NamedTuple):
    """The point in a ledger's history at which a call is judged."""

    store: Source
    time: str
    position: int | None = None
    told: tuple[str, ...] | None = None
    """For a call that was resumed, the limits that its approver knew of."""
    repeat: bool = False
    replayed: bool = False
    """The call got an earlier one's result, so no limit had a say."""
    claimed: PolicyRequest | None = None
    """As on a `PastCall`."""


def explain(rules: Rules, request: PolicyRequest, source: Source) -> Explanation:
    """Of a call that is made now. The ledger is opened only for limits, and need not exist."""
    with suppress(NoLedgerError):
        if contents(rules).limits:
            with reached(source) as store:
                return _explain(rules, request, NO_GAPS, _Then(store, clock.now()))
    return _explain(rules, request, NO_GAPS, None)


def _explain(rules: Rules, request: PolicyRequest, gaps: Gaps, then: _Then | None) -> Explanation:
    file, (ruled, found, asked) = contents(rules), judged(rules, request, gaps, then.claimed if then else None)
    usages = [_usage(share, then) for share in asked]
    result = limited(ruled, () if then and then.replayed else usages, then.told if then else None)
    if file.ask_on_repeat and then and then.repeat:
        result = result.or_stricter(["ask"], None, REPEAT)
    return Explanation(
        policy_digest=text_digest(rules.text),
        text=rules.text,
        verdict=min(result.verdicts) if len(result.verdicts) == 1 else None,
        rule=result.rule,
        why=result.why,
        rules=[
            RuleResult(rule=one.rule.id, decision=one.rule.decision, agent=agent, applies=one.applies, why=one.why)
            for agent, own in found.items()
            for one in own
        ],
        limits=[row for limit in file.limits for row in _limit_rows(limit, usages, request, gaps)],
        budgets_at=then.time if then and file.limits else None,
    )


def _usage(share: Share, then: _Then | None) -> Usage:
    if not share.owner_known:
        return Usage(share, Decimal(0), EXACT.add(share.demand.max, 1))
    if then is None:
        return Usage(share, Decimal(0), Decimal(0))
    demand = share.demand
    used = Decimal(
        budget_used(then.store, demand.limit, demand.budget, demand.window_seconds, then.time, then.position)
    )
    return Usage(share, used, used)


@served
def budget_used(
    source: Source, limit: str, budget: str, window_seconds: Seconds | None, time: str, before: Position | None
) -> str:
    with opened(source) as store:
        # The gate works out the exact use only for a call that does not fit, and one with no amount never does.
        demand = Demand(limit, store.blind("limit", budget), None, Decimal(0), window_seconds, "deny", "")
        return str(budget_of(store, demand, period(time, None).since or time, before).used)


def _limit_rows(limit: Limit, usages: list[Usage], request: PolicyRequest, gaps: Gaps) -> list[LimitResult]:
    rule = limit.rule
    row = partial(LimitResult, limit=rule.id, decision=rule.decision, max=f"{limit.max:f}", window=limit.window)
    return [
        row(
            applies=usage.share.applies,
            amount=None if usage.share.demand.amount is None else f"{usage.share.demand.amount:f}",
            used=f"{usage.least:f}" if usage.share.owner_known else None,
            fits=usage.fits,
            why="the call fits" if usage.fits else usage.why,
        )
        for usage in usages
        if usage.share.demand.limit == rule.id
    ] or [row(applies=False, why=limit.judge(request, gaps).why)]


def explain_recorded(
    source: Source, action_id: str, *, rules: Rules | None = None, cwd: str | None = None
) -> PastDecision:
    """A call's decisions as recorded, and what `rules`, or else the policies of that time, make of it."""
    with reached(source) as store:
        call = store.action(id_of(store, action_id, "action"))
        if call.started.tool_id is None:
            raise LedgerError(f"action {call.id} called no tool, so no policy has a say in it")
        lineage = [run.started for run in store.lineage(call.run_id)]
        request, gaps = request_of(call.started, [run.agent for run in lineage], cwd)
        request, claimed = as_judged(request, bool(lineage[0].authenticated))
        decisions = _decisions(call)
        digests = [decision.policy_digest for decision in decisions]
        if call.started.observe_only:
            digests.append(lineage[0].policy_digest)
        texts = {} if rules else _texts(store, list(filter(None, digests)))
        then = _when_judged(store, call)._replace(claimed=claimed)
        kept = [_explain_text(digest, text, request, gaps, then) for digest, text in texts.items()]
        policies = [_explain(rules, request, gaps, then)] if rules else kept
    return PastDecision(
        action_id=call.id,
        agent=lineage[0].agent,
        tool=request.tool_id,
        targets=list(request.targets),
        decisions=decisions,
        policies=policies,
    )


def _when_judged(store: Source, call: Action) -> _Then:
    """When a limit refused the call, even if that was after an approval or an attempt. Otherwise, when it was made."""
    decisions = [decision for attempt in call.attempts for decision in attempt.decisions]
    if (last := call.latest) and (denied := last.denied) and denied.reason == "limit_reached":
        told = (last.escalated.limits or ()) if last.escalated else None
        return _Then(store, denied.timestamp, denied.position, told)
    first = decisions[0] if decisions else call.started
    repeat = bool(decisions) and decisions[0].reason == "repeat_in_doubt"
    return _Then(store, first.timestamp, first.position, repeat=repeat, replayed=call.replay_of is not None)


def _decisions(call: Action) -> list[RecordedDecision]:
    return [
        RecordedDecision(
            policy_decision_id=event.decision_id,
            verdict=VERDICTS[type(event)],
            reason=event.reason,
            rule=event.rule,
            message=said(event, "message"),
            policy_digest=event.policy_digest,
            time=event.timestamp,
        )
        for attempt in call.attempts
        for event in attempt.decisions
    ]


def _texts(store: Source, digests: list[str]) -> dict[str, str | None]:
    """By digest, with the members of a composed policy in its place. Text that does not fit its digest is None."""
    texts: dict[str, str | None] = {}
    for digest in digests:
        text = policy_text(store, digest)
        members = _as_json(text).get("all_of")
        texts.update(_texts(store, list(map(str, members))) if isinstance(members, list) else {digest: text})
    return texts


@served
def policy_text(source: Source, digest: str) -> str | None:
    with opened(source) as store:
        event = store.latest(policy_id(digest))
    text = event.said("text") if event else None
    return text if isinstance(text, str) and text_digest(text) == digest else None


def _explain_text(digest: str, text: str | None, request: PolicyRequest, gaps: Gaps, then: _Then) -> Explanation:
    if text is None:
        return Explanation(policy_digest=digest, text=None, why="the ledger no longer holds this policy's text")
    if isinstance(grants := _as_json(text).get("grants"), dict):
        granted = request.tool_id in grants.get(request.agent, ())
        why = f"the agent is {'' if granted else 'not '}granted this tool"
        return Explanation(policy_digest=digest, text=text, verdict="allow" if granted else "deny", why=why)
    with suppress(ConfigurationError):
        return _explain(restore(text, digest[:12]), request, gaps, then)
    return Explanation(policy_digest=digest, text=text, why="this is not a policy file, so it cannot be judged again")


def _as_json(text: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text or ""), dict):
            return value
    return {}
