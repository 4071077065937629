"""A receipt on a terminal, with every row."""

from collections import Counter

from rich.cells import cell_len
from rich.text import Text

from ledger._domain.times import moment
from projections._display.inert import clock_time, line, marked, span
from projections._display.page import Page, joined, padded
from projections._history.people import who
from projections._query.ids import short
from projections._receipt.family import family
from projections._receipt.model import GoalOutcome, ReceiptFields, ToolCall
from projections._receipt.watching import base_folder, shown_target, watching_facts
from projections._receipt.words import (
    change_note,
    check_note,
    effect_word,
    intervention_words,
    notes,
    recovery_lines,
    score_words,
    setting_facts,
    spelled,
    surface_words,
    tally,
    undeclared,
    verdict_word,
)

_EFFECT_STYLES = {"changed": "bold", "in doubt": "bold yellow"}
_EFFECT_STYLES |= dict.fromkeys(("read", "inferred read", "no change", "linked"), "dim")
_DEEPEST_MARGIN = 16


def draw(receipt: ReceiptFields) -> Page:
    page = Page()
    _Section(page, "", base_folder(list(family(receipt)))).run(receipt, "Receipt")
    return page


def headline(receipt: ReceiptFields) -> Text:
    agent, outcome = receipt.agent, receipt.outcome
    named = who(f"{agent.name} {agent.version or ''}".rstrip(), agent.authenticated)
    name, verdict = Text(line(named), "bold"), verdict_word(outcome.achieved)
    return joined(name, marked(outcome.status), verdict and f"goal {verdict}", score_words(outcome.score))


def head_facts(shown: list[ReceiptFields], whole_family: list[ReceiptFields]) -> dict[str, str]:
    """Of the first of the runs that are `shown` together. A child, under its parent's head, has no `whole_family`."""
    receipt = shown[0]
    facts = {
        "Task": receipt.task.summary,
        "Scope": spelled(receipt.task.scope),
        "Run": receipt.run_id,
        "Parent": receipt.parent_run_id if whole_family else None,
        "Started": _period(receipt),
        "Surfaces": ", ".join(surface_words(*shown)),
        **watching_facts(whole_family),
        **setting_facts(receipt),
        "Ended": receipt.outcome.message,
        "Also": ", ".join(intervention_words(*shown)),
    }
    return {label: value for label, value in facts.items() if value}


def _period(receipt: ReceiptFields) -> str:
    when = f"{clock_time(receipt.started_at)}{' UTC' * bool(receipt.started_at)}"
    if receipt.started_at and receipt.finished_at and receipt.finished_at >= receipt.started_at:
        when += f", for {span((moment(receipt.finished_at) - moment(receipt.started_at)).total_seconds() * 1000)}"
    if receipt.last_heard_at:
        when += f", last heard {clock_time(receipt.last_heard_at).removeprefix(when[:11])}"
    return when


def _effect_cell(call: ToolCall, cells: int) -> Text:
    return padded(effect := effect_word(call), cells, _EFFECT_STYLES.get(effect, ""))


def scored_goals(receipt: ReceiptFields) -> list[GoalOutcome]:
    """The judged goals, unless the headline says it all."""
    judged = [goal for goal in receipt.goals if (goal.achieved, goal.score) != (None, None)]
    said = [(goal.achieved, goal.score) for goal in judged] == [(receipt.outcome.achieved, receipt.outcome.score)]
    return [] if said else judged


def goal_cells(achieved: bool | None, score: float | None, summary: str | None) -> tuple[Text, Text]:
    return padded(marked(verdict_word(achieved) or "scored"), 11), joined(score_words(score), line(summary))


class _Section:
    def __init__(self, page: Page, margin: str, base: str | None) -> None:
        self.page, self.margin, self.base = page, margin, base

    def add(self, *lead: Text | str, body: Text | str = "", tag: str = "", rest: Text | str = "") -> None:
        start = Text.assemble((self.margin, "dim"), *lead)
        self.page.add(start, body, hang=self.margin, tag=tag, rest=rest, indent=4)

    def heading(self, title: str, *facts: str) -> None:
        self.add()
        self.add(padded(title, 8, "bold"), body=joined(*facts))

    def run(self, receipt: ReceiptFields, title: str) -> None:
        self._head(receipt, title)
        self._calls(receipt)
        if receipt.actions:
            self.heading("Actions")
        for action in receipt.actions:
            body = joined(line(action.description), line(action.error_code))
            self.add("  ", padded(marked(action.status), 11), body=body, tag=short(action.action_id))
        if receipt.checks:
            self.heading("Checks")
        for check in receipt.checks:
            self.add("  ", padded(marked(check.status), 11), body=joined(line(check.name), _dim(check_note(check))))
        if goals := scored_goals(receipt):
            self.heading("Scores")
        for goal in goals:
            verdict, body = goal_cells(goal.achieved, goal.score, goal.summary)
            self.add("  ", verdict, body=body)
        self._results(receipt)
        for child in receipt.children:
            self.add()
            _Section(self.page, f"{self.margin}│ "[:_DEEPEST_MARGIN], self.base).run(child, "Child")

    def _head(self, receipt: ReceiptFields, title: str) -> None:
        self.add(padded(title, 8, "bold"), body=headline(receipt))
        for label, value in head_facts([receipt], [] if self.margin else list(family(receipt))).items():
            self.add(padded(label, 8, "dim"), body=line(value))
        if receipt.notice:
            self.add(padded("Note", 8, "yellow"), body=receipt.notice)
        for tool in receipt.changed_tools:
            when = (
                "during this run"
                if tool.previous_run_id == receipt.run_id
                else f"since run {short(tool.previous_run_id)}"
            )
            words = f"{line(tool.name)} changed its description or schema {when}"
            self.add(padded("Warning", 8, "yellow"), body=words)

    def _calls(self, receipt: ReceiptFields) -> None:
        calls = receipt.tools
        self.heading("Calls", f"{len(calls):,}" if calls else "none", *tally(calls))
        if caveat := undeclared(calls):
            self.add(padded("", 8), body=Text(caveat, "dim"))
        names = min(20, max((cell_len(line(call.name)) for call in calls), default=0))
        effects = max((len(effect_word(call)) for call in calls), default=0)
        decisions = max((len(call.decision or "") for call in calls), default=0)
        for call in calls:
            quiet = "dim" if call.decision == "allowed" else ""
            self.add(
                "  ",
                padded(marked(call.status), 11),
                padded(call.decision or "", decisions, quiet) if decisions else "",
                _effect_cell(call, effects),
                body=padded(line(call.name) or "(no tool)", names),
                rest=Text(line(call.target), "cyan"),
                tag=short(call.action_id),
            )
            if said := notes(call):
                self.add(Text("    └ ", "dim"), body=joined(*(_dim(note) for note in said)))

    def _results(self, receipt: ReceiptFields) -> None:
        self.heading("Changes", "" if receipt.state_changes or receipt.artifacts else "none")
        changes = Counter(
            (line(c.type, 30), shown_target(c, self.base), None if c.target else c.tool, change_note(c))
            for c in receipt.state_changes
        )
        cells = max([11, *(cell_len(kind) for kind, *_ in changes)])
        for (kind, target, tool, note), times in changes.items():
            what = Text(line(target), "cyan") if target else line(tool and f"by {tool}")
            style = "dim" if note == "measured" else "yellow"
            body = joined(what, f"{times:,} times" if times > 1 else None, Text(note, style))
            self.add("  ", padded(kind, cells), body=body)
        for artifact in receipt.artifacts:
            self.add(
                "  ", padded("artifact", cells), body=joined(Text(line(artifact.name), "cyan"), _dim(artifact.uri))
            )
        if recovery := receipt.outcome.recovery:
            summary, *details = recovery_lines(receipt)
            self.add()
            self.add(
                padded("Recovery", 8, "bold"), body=Text(summary, "green" if recovery.safe_to_resume else "yellow")
            )
            for detail in details:
                self.add("  ", body=line(detail))


def _dim(value: object) -> Text:
    return Text(line(spelled(value), 200), "dim")
