"""What a policy file would have decided over recorded history. No tool runs, and nothing is written."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

from ledger._policy.protocol import Verdict
from ledger._policy.rule import Finding
from ledger._policy.rules import STRICTEST_FIRST, Rules, contents, findings
from projections._policy.history import PastCall, past_calls
from projections._query.source import Source, opened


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
    calls, used = 0, set[str]()
    changes: list[Replayed] = []
    undecidable: list[Replayed] = []
    # By run: the fewest and the most calls that would have counted against the cap.
    fewest, most = Counter[str](), Counter[str]()
    with opened(source) as store:
        for past in past_calls(store, cwd=cwd):
            found = findings(rules, past.request, past.gaps)
            verdicts, rule, why = outcome(found)
            if file.max_calls and not past.fate.replayed:
                run_id = past.started.run_id
                if verdicts != {"deny"} and most[run_id] >= file.max_calls:
                    sure = fewest[run_id] >= file.max_calls
                    verdicts, rule = {"deny"} if sure else verdicts | {"deny"}, None
                    why = f"the run {'has' if sure else 'may have'} used its {file.max_calls} calls"
                starts = [_starts(past, verdict) for verdict in verdicts]
                fewest[run_id] += min(starts)
                most[run_id] += max(starts)
            if not past.within(agent, since, until):
                continue
            calls += 1
            used.update(one.rule.id for own in found.values() for one in own if one.applies is not False)
            if past.fate.replayed:
                verdicts = {"allow" if verdict == "ask" else verdict for verdict in verdicts}
            if len(verdicts) > 1:
                undecidable.append(_row(past, None, rule, why))
            elif verdicts != {past.fate.verdict}:
                changes.append(_row(past, verdicts.pop(), rule, why))
    return Replay(
        calls=calls,
        unchanged=calls - len(changes) - len(undecidable),
        changed=len(changes),
        undecidable=len(undecidable),
        changes=changes,
        undecidable_calls=undecidable,
        unused_rules=[rule.id for rule in file.rules if rule.id not in used],
    )


def outcome(found: dict[str, list[Finding]]) -> tuple[set[Verdict], str | None, str]:
    """Each verdict that the gaps in a record leave possible, with the rule that decides and why."""
    verdicts: set[Verdict] = {"allow"}
    for own in found.values():
        verdicts = {_strictest((one, other)) for one in verdicts for other in _possible(own)}
    for depth, (agent, own) in enumerate(found.items()):
        whose = f"for the ancestor {agent!r}, " if depth else ""
        if len(verdicts) > 1:
            if finding := next((one for one in own if one.applies is None), None):
                return verdicts, finding.rule.id, whose + finding.why
        elif _possible(own) == verdicts:
            if finding := next((one for one in own if one.applies and one.rule.decision in verdicts), None):
                return verdicts, finding.rule.id, whose + finding.why
            return verdicts, None, f"{whose}no rule allows it"
    raise AssertionError("some agent's rules decide")


def _possible(found: list[Finding]) -> set[Verdict]:
    sure = {finding.rule.decision for finding in found if finding.applies}
    maybe = {finding.rule.decision for finding in found if finding.applies is None}
    return {_strictest(sure), *(_strictest((*sure, verdict)) for verdict in maybe)}


def _strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=STRICTEST_FIRST.index, default="deny")


def _starts(past: PastCall, verdict: Verdict) -> int:
    """Whoever would have been asked is taken to answer as the record shows."""
    return 0 if verdict == "deny" else past.fate.starts or int(verdict == "allow")


def _row(past: PastCall, would: Verdict | None, rule: str | None, why: str) -> Replayed:
    return Replayed(
        action_id=past.started.action_id,
        run_id=past.started.run_id,
        agent=past.request.agent,
        tool=past.request.tool_id,
        targets=list(past.request.targets),
        recorded=past.fate.verdict,
        by_policy=past.fate.decided,
        would=would,
        rule=rule,
        why=why,
    )
