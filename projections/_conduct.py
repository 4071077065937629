"""Whether a run behaved, as a gate for CI. It judges conduct, and not whether the task was done."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, get_args

from ledger import _clock as clock
from ledger._errors import ConfigurationError
from projections._history.fold import History, load, text
from projections._query import ids
from projections._query.arguments import several
from projections._query.ids import RunId
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.calls import tool_calls
from projections._stray_writes import stray_writes
from projections._view import View

Rule = Literal["denials", "skipped_checks", "unknown_effects", "writes"]


class Finding(View):
    rule: Rule
    run_id: str
    action_id: str | None
    message: str


class Conduct(View):
    run_id: str
    verdict: Literal["passed", "failed", "unproven"]
    checked: list[Rule]
    calls: int
    findings: list[Finding]
    unproven: list[str]
    """Why the run cannot pass, even with no findings."""


@served
def conduct(source: Source, run: RunId, *, allow: Collection[str] = (), writes: Sequence[str] | None = None) -> Conduct:
    """Check a run and its descendants. `allow` waives rules by name. Each write must fit a glob of `writes`."""
    allow = several(allow, "allow")
    if unknown := set(allow) - set(get_args(Rule)):
        raise ConfigurationError(
            f"cannot allow {', '.join(sorted(unknown))}: the rules are {', '.join(get_args(Rule))}"
        )
    globs = None if writes is None else several(writes, "writes")
    checked = [rule for rule in get_args(Rule) if rule not in allow and (rule != "writes" or globs is not None)]
    with opened(source) as store:
        root, now = load(store, ids.resolve(store, run, "run")), clock.now()
        calls = {call.id: call for member in root.family() for call in member.tool_calls}
        # What another run has on record for a call of this one is still this one's conduct.
        outside = {call.same_as for call in calls.values() if call.same_as and call.same_as not in calls}
        doubted = {action_id for action_id in outside if store.action(action_id).in_doubt(now)}
    findings, unproven = [], []
    for member in root.family():
        for rule, action_id, message in _faults(member, now, doubted):
            findings.append(Finding(rule=rule, run_id=member.id, action_id=action_id, message=message))
        for action_id, fault in stray_writes(member, globs or ()) if "writes" in checked else ():
            if fault is None:
                unproven.append(f"the targets of run {member.id} are erased")
            else:
                findings.append(Finding(rule="writes", run_id=member.id, action_id=action_id, message=fault))
        if {"running", "pending"} & {member.status(now), *(call.status(now) for call in member.tool_calls)}:
            unproven.append(f"run {member.id} is not over")
        elif not (member.finished or member.cancellation or member.started.provenance == "imported"):
            unproven.append(f"run {member.id} has no recorded end")
    findings = [finding for finding in findings if finding.rule in checked]
    return Conduct(
        run_id=root.id,
        verdict="failed" if findings else "unproven" if unproven else "passed",
        checked=checked,
        calls=sum(call.same_as not in calls for call in calls.values()),
        findings=findings,
        unproven=list(dict.fromkeys(unproven)),
    )


def _faults(history: History, now: str, doubted: set[str]) -> Iterator[tuple[Rule, str | None, str]]:
    for row in tool_calls(history, now):
        call = f"{row.name} on {row.target}" if row.target else row.name
        if row.status == "denied":
            yield "denials", row.action_id, f"{call} was denied ({row.rule or row.reason})"
        elif row.unenforced_verdict == "deny":
            yield "denials", row.action_id, f"{call} went ahead, but the policy would have denied it"
        if row.in_doubt or row.same_as in doubted:
            yield "unknown_effects", row.action_id, f"{call} may or may not have taken effect ({row.status})"
    for check in history.checks:
        if check.status == "skipped" and not check.inferred:
            yield "skipped_checks", None, f"the check {text(check, 'name')!r} was skipped"
