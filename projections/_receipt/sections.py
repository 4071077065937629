"""What matters in a long receipt, child runs included. In each section, the rows that matter most come first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from rich.text import Text

from projections._display.inert import counted, line, marked
from projections._display.page import Cut, joined
from projections._history.fold import ERASED
from projections._history.people import who
from projections._query.ids import short
from projections._receipt.family import standing_checks
from projections._receipt.model import ReceiptFields, StateChange, ToolCall
from projections._receipt.text import goal_cells, scored_goals
from projections._receipt.watching import base_folder, shown_target
from projections._receipt.words import change_note, check_note, effect_word, recovery_lines

_FEW_CALLS = 10
_FAILURES = ("failed", "timed_out", "cancelled")


class Row(NamedTuple):
    lead: Text
    body: Text
    note: Text = Text()
    tag: str = ""
    cut: Cut = "end"


class Section(NamedTuple):
    title: str
    summary: Text
    rows: list[Row]
    weight: int = 1
    """Its claim on the lines, where not all rows fit."""


def sections(members: list[ReceiptFields]) -> list[Section]:
    """`members` is a run's family. A section with nothing to say is left out."""
    calls = [call for member in members for call in member.tools]
    counting = [call for call in calls if not call.same_as]
    found = (
        _changes(members, {call.action_id: call for call in calls}),
        _commands(counting),
        _checks(members),
        _denials(counting),
        _approvals(counting),
        _scores(members),
        _failures(members),
        _elsewhere(calls),
        _recovery(members[0]),
    )
    # The few calls of a short run follow the count in the head.
    few = [Section("", Text(), [*map(_call, calls)], _FEW_CALLS)] if 0 < len(calls) <= _FEW_CALLS else []
    return few + [section for section in found if section.summary or section.rows]


def _call(call: ToolCall) -> Row:
    return _explained(call, effect_word(call))


def _changes(members: list[ReceiptFields], calls: dict[str, ToolCall]) -> Section:
    """A command or a launch is no thing that changed, so neither is here."""
    by_target: dict[tuple[bool, str], list[StateChange]] = defaultdict(list)
    between: dict[str, list[StateChange]] = defaultdict(list)
    base = base_folder(members)
    watched = any(change.measured for member in members for change in member.state_changes)
    folder = base if watched else next((call.cwd for call in calls.values() if call.cwd), None)
    for change in (change for member in members for change in member.state_changes):
        call = calls.get(change.action_id or "")
        if call and call.surface in ("shell", "agents") and change.type == "execute":
            continue
        if change.measured:
            # An erased name is like no other.
            name = shown_target(change, base) if change.folder else f"{ERASED} {len(by_target) + len(between) + 1}"
            (by_target[True, name or ""] if change.action_id else between[name or ""]).append(change)
        elif call and change.target and (change.inferred or call.surface == "files"):
            by_target[True, _within(folder, call.cwd, change.target)].append(change)
        else:
            by_target[False, change.target or f"by {change.tool}"].append(change)

    def rank(pair: tuple[tuple[bool, str], list[StateChange]]) -> tuple[bool, bool, bool, int, bool]:
        (is_file, name), changes = pair
        outside = is_file and name.startswith(("/", "~", "$", ".."))
        # A flood of files is mostly new ones, and must not bury those that were there before.
        new = changes[0].measured and changes[0].type == "created"
        return not any(c.in_doubt for c in changes), outside, all(c.inferred for c in changes), -len(changes), new

    rows = [_change(name, changes, is_file) for (is_file, name), changes in sorted(by_target.items(), key=rank)]
    rows += (_change(name, changes, True) for name, changes in between.items())
    artifacts = [artifact for member in members for artifact in member.artifacts]
    rows += (Row(Text("artifact"), Text(line(one.name), "cyan"), _dim(one.uri)) for one in artifacts)
    files = sum(is_file for is_file, _ in by_target)
    counts = {"file": files, "other target" if files else "target": len(by_target) - files, "artifact": len(artifacts)}
    summary = joined(*(counted(count, noun) for noun, count in counts.items() if count))
    summary = joined(summary, f"{counted(len(between), 'file')} between calls" * bool(between))
    if not rows:
        summary = Text("none named" if any(member.state_changes for member in members) else "none")
    return Section("Changes", summary, rows, 4)


def _within(folder: str | None, cwd: str | None, target: str) -> str:
    """One spelling for a file, however it was named: from the run's folder, if it lies there."""
    if not (folder and cwd) or target.startswith(("~", "$")):
        return target
    path = PurePosixPath(cwd, target)
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path) if cwd.startswith("/") else target


def _change(name: str, changes: list[StateChange], is_file: bool) -> Row:
    """The surest of them speaks for the target, unless one is in doubt."""
    told = min(reversed(changes), key=lambda c: (not c.in_doubt, c.effect != "applied", c.inferred, not c.measured))
    if told.type == "modified" and changes[0].measured and changes[0].type == "created":
        told = told.model_copy(update={"type": "created"})
    note = joined(_times(len(changes)), Text(change_note(told), "yellow" if told.effect == "unknown" else "dim"))
    return Row(Text(line(told.type, 12)), Text(line(name), "cyan"), note, cut="start" if is_file else "end")


def _commands(calls: list[ToolCall]) -> Section:
    """Those that may have changed something, less the test runs and linters, which are checks."""
    shell = (call for call in calls if call.surface == "shell" and call.effect != "none")
    commands = [call for call in shell if "network" in call.inferred or {"test", "lint"}.isdisjoint(call.inferred)]
    commands.reverse()
    commands.sort(key=lambda call: (not call.in_doubt, "network" not in call.inferred))
    online = sum("network" in call.inferred for call in commands)
    rows = _once_each(
        Row(marked(call.status), Text(line(call.target or call.name), "cyan"), _network(call), short(call.action_id))
        for call in commands
    )
    summary = joined(f"{len(commands):,} that may change state", f"{online:,} on the network (inferred)" * bool(online))
    return Section("Commands", summary if commands else Text(), rows)


def _network(call: ToolCall) -> Text:
    return Text("network" * ("network" in call.inferred), "dim")


def _checks(members: list[ReceiptFields]) -> Section:
    checks = standing_checks(members[0].checks, members[0].children)
    runs = sum(len(member.checks) for member in members)
    counts = Counter(check.status for check in checks)
    summary = joined(*(f"{count:,} {status}" for status, count in counts.items()))
    if checks and runs > len(checks):
        summary = joined(summary, _dim(f"the last of each name, of {runs:,}"))
    rows = [
        Row(
            marked(c.status),
            Text(line(c.name)),
            _dim("inferred" if c.inferred else check_note(c)),
            short(c.action_id or ""),
        )
        for c in checks
    ]
    return Section("Checks", summary, rows, 2)


def _denials(calls: list[ToolCall]) -> Section:
    denied = [call for call in calls if call.status == "denied"]
    return Section("Denials", _count(denied), _once_each(_explained(call, _refusal(call)) for call in denied), 2)


def _refusal(call: ToolCall) -> str | None:
    if call.rule:
        return f"rule {call.rule}"
    return call.reason if call.policy_decision_id else "as the source reported"


def _approvals(calls: list[ToolCall]) -> Section:
    asked = [call for call in calls if call.decision == "escalated" or call.approved_by or call.rejected_by]
    asked.sort(key=lambda call: (call.status != "pending", call.approval_given_for is not None))
    return Section("Approvals", _count(asked), _once_each(_explained(call, _answer(call)) for call in asked), 2)


def _answer(call: ToolCall) -> str:
    if call.rejected_by:
        return f"rejected by {who(call.rejected_by, call.rejection_authenticated)}"
    if call.approved_by:
        words = f"approved by {who(call.approved_by, call.approval_authenticated)}"
        return f"{words}, for an earlier call" if call.approval_given_for else words
    return "not answered"


def _scores(members: list[ReceiptFields]) -> Section:
    scores = [(goal.achieved, goal.score, goal.summary) for member in members for goal in scored_goals(member)]
    scores += (
        (child.outcome.achieved, child.outcome.score, f"{child.agent.name}: {child.task.summary or 'its task'}")
        for child in members[1:]
        if (child.outcome.achieved, child.outcome.score) != (None, None)
    )
    scores.sort(key=lambda score: score[0] is not False)
    return Section("Scores", Text(), [Row(*goal_cells(*score)) for score in scores])


def _failures(members: list[ReceiptFields]) -> Section:
    """What nothing made up for. Another program's calls are left out, since a coding agent's fail all day."""
    rows = [
        Row(marked(status), joined(line(child.agent.name), line(child.task.summary)), tag=short(child.run_id))
        for child in members[1:]
        if (status := child.outcome.status) in _FAILURES
    ]
    for member in members:
        mended = {item.action_id for item in member.outcome.recovery.recovered} if member.outcome.recovery else set()
        calls = (call for call in member.tools if call.provenance == "enforced" and call.action_id not in mended)
        rows += (_explained(call, call.error_code) for call in calls if call.status in _FAILURES)
        rows += (
            Row(marked(action.status), Text(line(action.description)), _dim(action.error_code), short(action.action_id))
            for action in member.actions
            if action.status in _FAILURES
        )
    return Section("Failures", Text(), _once_each(rows))


def _elsewhere(calls: list[ToolCall]) -> Section:
    """What these changed is on another run's receipt."""
    own = {call.action_id for call in calls}
    rows = [_explained(c, f"as action {short(c.same_as)}") for c in calls if c.same_as and c.same_as not in own]
    return Section("Linked", Text(f"{len(rows):,} counted in another run" if rows else ""), rows)


def _recovery(receipt: ReceiptFields) -> Section:
    """Only what is left to do is listed."""
    if not (recovery := receipt.outcome.recovery):
        return Section("Recovery", Text(), [])
    summary, *details = recovery_lines(receipt)
    rows = [Row(Text(), Text(line(detail))) for detail in details[: len(recovery.settle_first)]]
    if hows := Counter(item.how for item in recovery.recovered):
        rows.append(
            Row(Text(), Text("Calls that recovered: " + ", ".join(f"{n:,} {how}" for how, n in hows.items()), "dim"))
        )
    return Section("Recovery", Text(summary, "green" if recovery.safe_to_resume else "yellow"), rows, 2)


def _named(call: ToolCall) -> Text:
    target = _within(call.cwd, call.cwd, call.target) if call.target and call.surface == "files" else call.target
    return Text.assemble(line(call.name) or "(no tool)", (f" {line(target)}".rstrip(), "cyan"))


def _explained(call: ToolCall, why: str | None) -> Row:
    return Row(marked(call.status), _named(call), _dim(why), short(call.action_id))


def _once_each(rows: Iterable[Row]) -> list[Row]:
    """Rows that read the same become one, under the first one's id."""
    alike: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        alike[row.lead.plain, row.body.plain, row.note.plain].append(row)
    return [same[0]._replace(note=joined(_times(len(same)), same[0].note)) for same in alike.values()]


def _dim(words: str | None) -> Text:
    return Text(line(words), "dim")


def _count(calls: list[ToolCall]) -> Text:
    return Text(f"{len(calls):,}" if calls else "")


def _times(count: int) -> Text:
    return Text(f"{count:,} times" if count > 1 else "", "dim")
