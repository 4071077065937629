"""What a policy file would have decided over recorded history. No tool runs, and nothing is written."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from ledger._policy.judging import Gaps
from ledger._policy.limit import Share
from ledger._policy.protocol import STRICTEST_FIRST, PolicyRequest, Verdict
from ledger._policy.rule import Finding
from ledger._policy.rules import Rules, contents, findings, shares
from projections._policy.budgets import Budgets, Charge, Outcome, Usage, limited
from projections._policy.history import Fate, Moment, PastCall, past_calls
from projections._query.served import reached
from projections._query.source import Source

REPEAT = "it repeats a call whose effect was in doubt"


class Replayed(BaseModel, frozen=True):
    action_id: str
    run_id: str
    agent: str
    tool: str
    targets: list[str]
    recorded: Verdict
    """Where no policy had a say, `allow` if the call went ahead and `deny` if its source refused it."""
    by_policy: bool
    """Whether a policy of this ledger gave the recorded verdict."""
    would: Verdict | None
    """None if it is undecidable."""
    rule: str | None
    by_limit: bool
    """Whether `rule` is the id of a limit."""
    why: str


class Replay(BaseModel, frozen=True):
    calls: int
    unchanged: int
    changed: int
    undecidable: int
    changes: list[Replayed]
    undecidable_calls: list[Replayed]
    unused_rules: list[str]
    """The rules that could have applied to none of the calls."""
    unused_limits: list[str]
    """Likewise."""


@dataclass(slots=True)
class _Call:
    """What is kept of a call between the rules' word and the end. Its input is not."""

    fate: Fate
    timed: bool
    shown: bool
    action_id: str
    run_id: str
    agent: str
    tool: str
    targets: tuple[str, ...]
    outcome: Outcome
    shares: Sequence[Share]
    spends: bool
    """It may spend from its budgets, for all that the rules say."""
    told: Sequence[str] = ()
    """The limits that its approver may have been told of."""
    charges: Sequence[Charge] = ()


def replay(
    source: Source,
    rules: Rules,
    *,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    cwd: str | None = None,
) -> Replay:
    """`cwd` is where relative targets start for calls that recorded no working folder."""
    file = contents(rules)
    calls: list[_Call] = []
    used, in_doubt = set[str](), set[bytes]()
    with reached(source) as store:
        for past in past_calls(store, cwd=cwd, effects=bool(file.limits or file.ask_on_repeat)):
            request, fate = past.request, past.fate
            ruled, found, asked = judged(rules, request, past.gaps, past.claimed)
            if file.ask_on_repeat:
                ruled = _as_repeat(ruled, past, in_doubt)
            if shown := past.within(agent, since, until):
                used.update(one.rule.id for own in found.values() for one in own if one.applies is not False)
                used.update(share.demand.limit for share in asked)
            names = past.started.action_id, past.started.run_id, past.agent, request.tool_id, request.targets
            spends = not fate.replayed and ruled.verdicts != {"deny"}
            calls.append(_Call(fate, past.timed, shown, *names, ruled, asked, spends))
    _Simulation(file.max_calls).run(calls)
    changes: list[Replayed] = []
    undecidable: list[Replayed] = []
    for call in (calls := [call for call in calls if call.shown]):
        verdicts = {"allow" if one == "ask" and call.fate.replayed else one for one in call.outcome.verdicts}
        if len(verdicts) > 1:
            undecidable.append(_row(call, None))
        elif verdicts != {call.fate.verdict}:
            changes.append(_row(call, verdicts.pop()))
    return Replay(
        calls=len(calls),
        unchanged=len(calls) - len(changes) - len(undecidable),
        changed=len(changes),
        undecidable=len(undecidable),
        changes=changes,
        undecidable_calls=undecidable,
        unused_rules=[rule.id for rule in file.rules if rule.id not in used],
        unused_limits=[limit.rule.id for limit in file.limits if limit.rule.id not in used],
    )


def _as_repeat(ruled: Outcome, past: PastCall, in_doubt: set[bytes]) -> Outcome:
    """Whether a twin was at work or in doubt is on record only where that alone made the gate ask."""
    request, fate = past.request, past.fate
    twin = hashlib.sha256(json.dumps([past.agent, request.tool_id, request.input], sort_keys=True).encode()).digest()
    if fate.repeat:
        ruled = ruled.or_stricter(["ask"], None, REPEAT)
    elif fate.verdict == "ask" and twin in in_doubt:
        ruled = ruled.or_stricter(["allow", "ask"], None, "it may repeat a call whose effect was in doubt")
    if fate.doubtful:
        in_doubt.add(twin)
    return ruled


class _Simulation:
    """The cap and the limits, which depend on the calls before. Whoever is asked answers as the record shows."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls, self._budgets = max_calls, Budgets()
        # By run: the fewest and the most calls that would have counted against the cap.
        self._fewest, self._most = Counter[str](), Counter[str]()

    def run(self, calls: list[_Call]) -> None:
        steps: list[tuple[Moment, _Call]] = []
        for call in (call for call in calls if call.spends):
            self._budgets.expect(call.shares, timed=call.timed)
            steps += ((moment, call) for moment in call.fate.moments or [Moment("", 0, "judged")])
        # The log is in order of time but for imports, so this sort has little to do.
        for moment, call in sorted(steps, key=lambda step: step[0][:2]):
            if moment.kind == "judged":
                self._judge(call, moment.time)
            elif moment.kind == "charged":
                self._start(call, moment)
            else:
                for charge in call.charges:
                    charge.count(moment.kind == "recounted")

    def _judge(self, call: _Call, time: str) -> None:
        run_id, cap = call.run_id, self._max_calls
        if cap and self._most[run_id] >= cap:
            sure = self._fewest[run_id] >= cap
            why = f"the run {'has' if sure else 'may have'} used its {cap} calls"
            call.outcome = call.outcome.or_stricter(["deny"] if sure else ["allow", "deny"], None, why)
        if usages := self._usages(call, time):
            call.outcome = limited(call.outcome, usages)
            call.told = [usage.share.demand.limit for usage in usages if not usage.fits]
        starts = [_starts(call.fate, verdict) for verdict in call.outcome.verdicts]
        self._fewest[run_id] += min(starts)
        self._most[run_id] += max(starts)
        if max(starts) and not call.fate.ran:
            # It would have run, and nothing says that it would have had no effect.
            call.charges = self._budgets.charge(call.shares, time, timed=call.timed, sure=min(starts) > 0)

    def _start(self, call: _Call, moment: Moment) -> None:
        if not call.fate.ran:
            return
        # A call that waited for a person, or is tried again, meets the budgets as they are by then.
        first, outcome = moment is call.fate.moments[1], call.outcome
        if call.fate.verdict == "ask" or not first:
            outcome = limited(outcome, self._usages(call, moment.time), call.told)
            call.outcome = outcome if first else call.outcome
        call.charges = ()
        if outcome.verdicts != {"deny"}:
            sure = "deny" not in outcome.verdicts
            call.charges = self._budgets.charge(call.shares, moment.time, timed=call.timed, sure=sure)

    def _usages(self, call: _Call, time: str) -> list[Usage]:
        return [self._budgets.usage(share, time, timed=call.timed) for share in call.shares]


def judged(
    rules: Rules, request: PolicyRequest, gaps: Gaps, claimed: PolicyRequest | None
) -> tuple[Outcome, dict[str, list[Finding]], list[Share]]:
    """The rules' word, what each found, and the budgets. Under a `claimed` name, only a rule that objects counts."""
    found, asked = findings(rules, request, gaps), list(shares(rules, request, gaps))
    ruled = outcome(found)
    if claimed is None:
        return ruled, found, asked
    other = outcome(own := findings(rules, claimed, gaps))
    verdicts: Iterable[Verdict] = other.verdicts if other.rule else ["allow"]
    if len(other.verdicts) > 1:
        possible = (one.rule.decision for listed in own.values() for one in listed if one.applies is not False)
        verdicts = ["allow", *possible]
    if (stricter := ruled.or_stricter(verdicts, other.rule, other.why)) is not ruled:
        asked += [share for share in shares(rules, claimed, gaps) if share not in asked]
    return stricter, found | {claimed.agent: own[claimed.agent]}, asked


def outcome(found: dict[str, list[Finding]]) -> Outcome:
    """What the rules alone make of a call."""
    verdicts: set[Verdict] = {"allow"}
    for own in found.values():
        verdicts = {_strictest((one, other)) for one in verdicts for other in _possible(own)}
    for depth, (agent, own) in enumerate(found.items()):
        whose = f"for the ancestor {agent!r}, " if depth else ""
        if len(verdicts) > 1:
            if finding := next((one for one in own if one.applies is None), None):
                return Outcome(frozenset(verdicts), finding.rule.id, whose + finding.why)
        elif _possible(own) == verdicts:
            if finding := next((one for one in own if one.applies and one.rule.decision in verdicts), None):
                return Outcome(frozenset(verdicts), finding.rule.id, whose + finding.why)
            return Outcome(frozenset(verdicts), None, f"{whose}no rule allows it")
    raise AssertionError("some agent's rules decide")


def _possible(found: list[Finding]) -> set[Verdict]:
    sure = {finding.rule.decision for finding in found if finding.applies}
    maybe = {finding.rule.decision for finding in found if finding.applies is None}
    return {_strictest(sure), *(_strictest((*sure, verdict)) for verdict in maybe)}


def _strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=STRICTEST_FIRST.index, default="deny")


def _starts(fate: Fate, verdict: Verdict) -> int:
    return 0 if verdict == "deny" else fate.starts or int(verdict == "allow")


def _row(call: _Call, would: Verdict | None) -> Replayed:
    return Replayed(
        action_id=call.action_id,
        run_id=call.run_id,
        agent=call.agent,
        tool=call.tool,
        targets=list(call.targets),
        recorded=call.fate.verdict,
        by_policy=call.fate.decided,
        would=would,
        rule=call.outcome.rule,
        by_limit=any(share.demand.limit == call.outcome.rule for share in call.shares),
        why=call.outcome.why,
    )
