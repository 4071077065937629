"""Runs and events on a terminal."""

from rich.cells import cell_len
from rich.text import Text

from ledger._domain.event import Event
from projections._display.inert import clock_time, line, marked, width
from projections._display.page import Page, joined, padded
from projections._query.ids import short
from projections._receipt.words import verdict_word
from projections._runs import RunSummary

_TASK_ROOM = 40
_INDENT = 10
_FACTS = ("agent", "tool_id", "kind", "change_type", "status", "error_code", "reason")
_NAMED_FACTS = ("rule", "effect", "score")
_WORDS = ("task", "summary", "name", "target", "targets", "description", "by", "message")


def draw_runs(runs: list[RunSummary]) -> Page:
    page, agents = Page(), [line(f"{'↳ ' * bool(run.parent_run_id)}{run.agent}", 20) for run in runs]
    cells = max(map(cell_len, ["agent", *agents]))
    heads = (("run", 8), ("started (UTC)", 16), ("status", 11), ("agent", cells), ("calls", 5))
    page.add(Text.assemble(*(padded(head, size, "bold") for head, size in heads)), Text("task", "bold"))
    for run, agent in zip(runs, agents, strict=True):
        lead = Text.assemble(
            padded(short(run.run_id), 8, "dim"),
            padded(clock_time(run.started_at)[:16], 16),
            padded(marked(run.status), 11),
            padded(agent, cells),
            padded(f"{run.calls:>5,}", 5),
        )
        # Where there is room for only a few words of the task, it gets a line of its own.
        room = width() - lead.cell_len
        page.add(lead, rest=line(run.task, room if room >= _TASK_ROOM else width() - _INDENT), indent=_INDENT)
        counts = dict([("in doubt", run.in_doubt), *(pair for pair in run.by_status.items() if pair[0] != "succeeded")])
        trouble = [Text(f"{count} {name.replace('_', ' ')}", "yellow") for name, count in counts.items() if count]
        if run.achieved is False:
            trouble.append(Text("goal missed", "red"))
        if trouble:
            page.add(Text(f"{'':{_INDENT}}└ ", "dim"), joined(*trouble))
    return page


def event_line(event: Event, imported: bool) -> str:
    when = event.source_time or (None if imported else event.timestamp)
    facts = [str(value) for name in _FACTS if (value := getattr(event, name, None)) is not None]
    facts += (f"{name} {value}" for name in _NAMED_FACTS if (value := getattr(event, name, None)) is not None)
    facts += filter(None, [verdict_word(getattr(event, "achieved", None))])
    for said in (event.said(name) for name in _WORDS):
        facts += map(str, said if isinstance(said, list) else [said] if said else [])
    head = f"{event.position:>6}  {clock_time(when):19}  {short(event.originator_id)}  {event.type:19}"
    return f"{head} {line(' · '.join(facts + ['[erased]'] * event.erased), 160)}".rstrip()
