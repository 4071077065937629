"""Printing what the `policy` commands find."""

from collections import defaultdict

from ledger._cli.terminal import plain
from projections._display.inert import counted
from projections._policy.explanation import Explanation, LimitResult, PastDecision
from projections._policy.replay import Replay, Replayed
from projections._query.ids import short

_APPLIES = {True: "applies", False: "no", None: "unknown"}
_EXAMPLES = 5


def print_explanation(explanation: Explanation) -> None:
    kind = "limit" if any(row.limit == explanation.rule for row in explanation.limits) else "rule"
    rule = f" by {kind} {explanation.rule!r}" if explanation.rule else ""
    print(plain(f"{explanation.verdict or 'undecidable'}{rule}: {explanation.why}"))
    width = max((len(row.rule) for row in explanation.rules), default=0)
    agent = explanation.rules[0].agent if explanation.rules else None
    for row in explanation.rules:
        if row.agent != agent:
            kind = "sub-agent" if row.agent.startswith(f"{explanation.rules[0].agent}/") else "ancestor"
            print(plain(f"for the {kind} {(agent := row.agent)!r}:"))
        print(plain(f"  {_APPLIES[row.applies]:<7}  {row.decision:<5}  {row.rule:<{width}}  {row.why}"))
    if explanation.limits:
        _print_limits(explanation.limits, explanation.budgets_at)


def _print_limits(rows: list[LimitResult], at: str | None) -> None:
    print(f"limits, as they stood at {at}:" if at else "limits, with nothing used, since there is no ledger at --db:")
    width = max(len(row.limit) for row in rows)
    for row in rows:
        figures = f"most {row.max}{f' in {row.window}' if row.window else ''}"
        if row.applies is not False:
            figures = f"amount {row.amount or 'unknown'}, used {row.used or 'unknown'}, {figures}"
        why = "the call does not fit" if row.fits is False and row.amount else row.why
        print(plain(f"  {_APPLIES[row.applies]:<7}  {row.decision:<5}  {row.limit:<{width}}  {figures}: {why}"))


def print_past(past: PastDecision, *, with_text: bool) -> None:
    print(plain(f"{past.action_id}  {past.agent} called {past.tool} {' '.join(past.targets)}".rstrip()))
    for decision in past.decisions:
        rule = f", rule {decision.rule!r}" if decision.rule else ""
        message = f": {decision.message}" if decision.message else ""
        print(plain(f"  {decision.time}  {decision.verdict} ({decision.reason}{rule}){message}"))
    if not past.decisions:
        print("  No decision is on record.")
    for policy in past.policies:
        print(f"\nPolicy {plain(policy.policy_digest)}")
        print_explanation(policy)
        if with_text and policy.text:
            print("\n" + "\n".join(f"  | {plain(line)}".rstrip() for line in policy.text.splitlines()))


def print_replay(report: Replay) -> None:
    groups: dict[str, list[Replayed]] = defaultdict(list)
    for row in (*report.changes, *report.undecidable_calls):
        before = row.recorded if row.by_policy else "refused" if row.recorded == "deny" else "ran"
        why = f"rule {row.rule!r}: {row.why}" if row.rule else row.why
        if row.by_limit:  # Its figures differ from call to call.
            why = f"limit {row.rule!r}"
        groups[f"{before} -> {row.would or 'undecidable'}  {row.agent}  {row.tool}  ({why})"].append(row)
    for heading, rows in groups.items():
        print(plain(heading))
        for row in rows[:_EXAMPLES]:
            targets = plain(" ".join(row.targets))
            said = [targets[:100] + "…" * (len(targets) > 100), plain(row.why) * row.by_limit]
            print("  ".join(("", short(row.action_id), *filter(None, said))))
        if len(rows) > _EXAMPLES:
            print(f"  and {len(rows) - _EXAMPLES} more (--json lists them all)")
    if groups:
        print()
    print(
        f"{counted(report.calls, 'call')}: "
        f"{report.unchanged} unchanged, {report.changed} changed, {report.undecidable} undecidable."
    )
    if report.calls and report.unused_rules:
        print(plain(f"Rules that applied to no call: {', '.join(report.unused_rules)}."))
    if report.calls and report.unused_limits:
        print(plain(f"Limits that applied to no call: {', '.join(report.unused_limits)}."))
