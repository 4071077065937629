"""Timelines, touches and diffs on a terminal. Every piece of recorded text passes through `plain`."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ledger._cli.terminal import plain
from projections._diff.model import ComparedCall, Diff, Row, Side
from projections._query.ids import short
from projections._timeline.build import Timeline
from projections._touched import Touch

_TROUBLE = {"tool.denied": "red", "tool.failed": "red", "action.failed": "red", "tool.timed_out": "red"}
_WARY = dict.fromkeys(("tool.escalated", "tool.cancelled", "tool.late_outcome"), "yellow")
_STYLES = {**_TROUBLE, **_WARY, "run.started": "bold", "run.finished": "bold", "action.started": "cyan"}
_KINDS = {"same": (" ", "dim"), "changed": ("~", "yellow"), "added": ("+", "green"), "dropped": ("-", "red")}
_OUTCOMES = {True: ", goal achieved", False: ", goal missed", None: ""}
_CONTEXT = 2


def _line(words: str, style: str = "") -> Text:
    return Text(plain(words), style)


def _json(value: Any, length: int | None = None) -> str:
    words = json.dumps(value, ensure_ascii=False)
    return words if length is None or len(words) <= length else f"{words[: length - 1]}…"


def timeline_lines(timeline: Timeline) -> Iterator[Text]:
    yield _line(f"Run {timeline.run_id} of {timeline.agent}", "bold")
    day, digits = None, len(str(max(entry.position for entry in timeline.entries)))
    for entry in timeline.entries:
        if entry.routine:
            continue
        if entry.time and entry.time[:10] != day:
            day = entry.time[:10]
            yield _line(f"{day} (UTC)", "dim")
        margin = f"{entry.position:>{digits}}  {entry.time[11:23] if entry.time else '-':<12}  {'│ ' * entry.depth}"
        margin += f"{short(entry.run_id)}  " if entry.depth else ""
        line = Text.assemble((margin, "dim"), _line(entry.summary, _STYLES.get(entry.type, "")))
        yield line.append(f"  [{short(entry.action_id or '')}]", "dim") if entry.type == "action.started" else line
        for name, value in (("input", entry.input), ("output", entry.output)):
            if value is not None:
                yield _line(f"{' ' * len(margin)}  {name}: {_json(value)}", "dim")
    when = "Now" if timeline.at is None else f"At {'position ' * isinstance(timeline.at, int)}{timeline.at}"
    yield _line(f"{when}: {timeline.status}{_OUTCOMES[timeline.achieved]}", "bold")
    for call in timeline.calls:
        if call.effect == "unknown" or call.status in ("running", "pending", "unknown"):
            name = f"{call.name} {call.target or ''}"[:100].strip()
            yield _line(f"  {name}: {call.status}, effect {call.effect}  [{short(call.action_id)}]", "yellow")


def touch_lines(touch: Touch) -> Iterator[Text]:
    when = f"{touch.time[:10]} {touch.time[11:19]}Z" if touch.time else f"position {touch.position}"
    yield _line(f"{when}  {touch.agent}  {touch.access}  {touch.target}", "bold")
    if call := touch.call:
        decision: str = call.decision or "no policy saw it"
        decision += f" by rule {call.rule}" if call.rule else ""
        decision += f", approved by {call.approved_by}" if call.approved_by else ""
        decision += ", as the source reports" if call.decision and call.provenance == "imported" else ""
        style = "red" if call.status == "denied" else "yellow" if touch.effect == "unknown" else ""
        yield _line(f"  {call.name or 'an action'}: {call.status}, effect {touch.effect}; {decision}", style)
    if touch.goal:
        yield _line(f"  goal: {' '.join(touch.goal.split())[:200]}")
    yield _line(f"  run {short(touch.run_id)}" + (f", action {short(call.action_id)}" if call else ""), "dim")


def diff_lines(diff: Diff, *, width: int | None, every_row: bool) -> Iterator[Text]:
    """With a width, the calls are side by side."""
    yield _line(f"- {_side(diff.before)}", "red")
    yield _line(f"+ {_side(diff.after)}", "green")
    if diff.notice:
        yield _line(diff.notice, "yellow")
    yield Text()
    if diff.first_divergence is None:
        yield _line("The runs made the same calls." + " Checks and set-up are the same too." * diff.identical, "bold")
    else:
        row = diff.rows[diff.first_divergence]
        instead = next((later.after for later in diff.rows[diff.first_divergence :] if later.after), None)
        what = _what(row) + (f"; this run went on to {instead.name}" if instead and not row.after else "")
        yield _line(f"First divergence, at call {diff.first_divergence + 1}: {what}", "bold")
        for sign, call in (("-", row.before), ("+", instead)):
            if call and call.reasoning:
                yield _line(f"  {sign} reasoning: {' '.join(call.reasoning.split())[:300]}")
        yield _line(", ".join(f"{count} {kind}" for kind, count in diff.counts.items()))
    findings = {
        "New surfaces": diff.new_surfaces,
        "New targets": diff.new_targets,
        "Changed decisions": [_decisions(diff.rows[index]) for index in diff.changed_decisions],
        "Skipped checks": diff.skipped_checks,
        "Changed checks": [f"{c.name}: {c.before or 'absent'} → {c.after or 'absent'}" for c in diff.changed_checks],
        "Changed set-up": [f"{c.field}: {_json(c.before, 26)} → {_json(c.after, 26)}" for c in diff.setup],
    }
    for title, items in findings.items():
        yield from [_line(f"{title}:", "bold")] * bool(items)
        yield from (_line(f"  {item[:200]}") for item in items)
    yield Text()
    for same, group in groupby(diff.rows, lambda row: row.kind == "same"):
        rows = list(group)
        hidden = len(rows) - 2 * _CONTEXT if same and not every_row else 0
        for index, row in enumerate(rows):
            if hidden < 2 or not _CONTEXT <= index < len(rows) - _CONTEXT:
                yield from _row_lines(row, width)
            elif index == _CONTEXT:
                yield _line(f"  … {hidden:,} more calls are the same", "dim")


def _side(side: Side) -> str:
    return f"run {side.run_id}  {side.agent}, {side.status}{_OUTCOMES[side.achieved]}, calls: {side.calls:,}"


def _what(row: Row) -> str:
    if row.before and row.after:
        return f"{row.after.name} differs in {', '.join(change.field for change in row.changes[:4])}"
    return f"{row.after.name} was added" if row.after else f"{row.before and row.before.name} was dropped"


def _decisions(row: Row) -> str:
    assert row.before and row.after
    return f"call {row.after.number}, {row.after.name}: {row.before.decision} → {row.after.decision}"


def _call(call: ComparedCall | None) -> str:
    if call is None:
        return ""
    status = "" if call.status == "succeeded" else f" ({call.status})"
    return plain(f"{call.number:>3} {call.name}{status} {_json(call.input, 160)}")


def _row_lines(row: Row, width: int | None) -> Iterator[Text]:
    sign, style = _KINDS[row.kind]
    if width is None:
        yield Text(f"{sign} {_call(row.after or row.before)}{'  (another output)' * row.output_differs}", style)
        for change in row.changes:
            yield _line(f"        {change.field}: {_json(change.before, 200)} → {_json(change.after, 200)}", style)
        return
    half = max(20, (width - 3) // 2)
    yield Text(f"{_fit(_call(row.before), half)} {sign} {_fit(_call(row.after), half)}".rstrip(), style)
    for change in row.changes:
        left, right = (plain(f"      {change.field}: {_json(value, half)}") for value in (change.before, change.after))
        yield Text(f"{_fit(left, half)}   {_fit(right, half)}".rstrip(), style)


def _fit(words: str, width: int) -> str:
    return set_cell_size(words, width) if cell_len(words) <= width else f"{set_cell_size(words, width - 1)}…"
