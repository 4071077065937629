"""Why a call is decided as it is: by a policy file, or by the policy text that the ledger kept."""

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ledger._domain.action import Action
from ledger._domain.policy_text import policy_id
from ledger._errors import ConfigurationError, LedgerError
from ledger._policy.authority import text_digest
from ledger._policy.judging import NO_GAPS, Gaps
from ledger._policy.protocol import PolicyRequest, Verdict
from ledger._policy.rules import Rules, findings, restore
from ledger._store import Store
from projections._history.fold import said
from projections._policy.history import VERDICTS, request_of
from projections._policy.replay import outcome
from projections._query.ids import resolve
from projections._query.source import Source, opened


class RuleResult(BaseModel, frozen=True):
    rule: str
    decision: Verdict
    agent: str
    """The call's own, or an ancestor that confines it."""
    applies: bool | None
    """None if that depends on something that is not on record."""
    why: str


class Explanation(BaseModel, frozen=True):
    """What one policy makes of one call. Only a policy file can be judged again."""

    policy_digest: str
    text: str | None
    verdict: Verdict | None = None
    rule: str | None = None
    why: str
    rules: list[RuleResult] = []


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


def explain(rules: Rules, request: PolicyRequest, gaps: Gaps = NO_GAPS) -> Explanation:
    found = findings(rules, request, gaps)
    verdicts, rule, why = outcome(found)
    return Explanation(
        policy_digest=text_digest(rules.text),
        text=rules.text,
        verdict=verdicts.pop() if len(verdicts) == 1 else None,
        rule=rule,
        why=why,
        rules=[
            RuleResult(rule=one.rule.id, decision=one.rule.decision, agent=agent, applies=one.applies, why=one.why)
            for agent, own in found.items()
            for one in own
        ],
    )


def explain_recorded(
    source: Source, action_id: str, *, rules: Rules | None = None, cwd: str | None = None
) -> PastDecision:
    """A call's decisions as recorded, and what `rules`, or else the policies of that time, make of it."""
    with opened(source) as store:
        call = store.action(resolve(store, action_id, "action"))
        if call.started.tool_id is None:
            raise LedgerError(f"action {call.id} called no tool, so no policy has a say in it")
        lineage = [run.started for run in store.lineage(call.run_id)]
        request, gaps = request_of(call.started, [run.agent for run in lineage], cwd)
        decisions = _decisions(call)
        digests = [decision.policy_digest for decision in decisions]
        if call.started.observe_only:
            digests.append(lineage[0].policy_digest)
        texts = {} if rules else _texts(store, list(filter(None, digests)))
    kept = [_explain_text(digest, text, request, gaps) for digest, text in texts.items()]
    return PastDecision(
        action_id=call.id,
        agent=request.agent,
        tool=request.tool_id,
        targets=list(request.targets),
        decisions=decisions,
        policies=[explain(rules, request, gaps)] if rules else kept,
    )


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


def _texts(store: Store, digests: list[str]) -> dict[str, str | None]:
    """By digest, with the members of a composed policy in its place. Text that does not fit its digest is None."""
    texts: dict[str, str | None] = {}
    for digest in digests:
        event = store.latest(policy_id(digest))
        text = event.said("text") if event else None
        text = text if isinstance(text, str) and text_digest(text) == digest else None
        members = _as_json(text).get("all_of")
        texts.update(_texts(store, list(map(str, members))) if isinstance(members, list) else {digest: text})
    return texts


def _explain_text(digest: str, text: str | None, request: PolicyRequest, gaps: Gaps) -> Explanation:
    if text is None:
        return Explanation(policy_digest=digest, text=None, why="the ledger no longer holds this policy's text")
    if isinstance(grants := _as_json(text).get("grants"), dict):
        granted = request.tool_id in grants.get(request.agent, ())
        why = f"the agent is {'' if granted else 'not '}granted this tool"
        return Explanation(policy_digest=digest, text=text, verdict="allow" if granted else "deny", why=why)
    with suppress(ConfigurationError):
        return explain(restore(text, digest[:12]), request, gaps)
    return Explanation(policy_digest=digest, text=text, why="this is not a policy file, so it cannot be judged again")


def _as_json(text: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text or ""), dict):
            return value
    return {}
