"""A receipt on a terminal."""

from collections import Counter

from rich.cells import cell_len
from rich.text import Text

from ledger._domain.times import moment
from projections._display.inert import clock_time, line, marked, span
from projections._display.page import Page, joined, padded
from projections._query.ids import short
from projections._receipt.model import ReceiptFields
from projections._receipt.words import (
    change_note,
    effect_word,
    notes,
    recovery_lines,
    spelled,
    tally,
    undeclared,
    verdict_word,
)

_EFFECT_STYLES = {"changed": "bold", "in doubt": "bold yellow", "read": "dim", "no change": "dim"}
_DEEPEST_MARGIN = 16


def draw(receipt: ReceiptFields) -> Page:
    page = Page()
    _Section(page, "").run(receipt, "Receipt")
    return page


class _Section:
    def __init__(self, page: Page, margin: str) -> None:
        self.page, self.margin = page, margin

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
            self.add("  ", padded(marked(check.status), 11), body=joined(line(check.name), _dim(check.detail)))
        self._results(receipt)
        for child in receipt.children:
            self.add()
            _Section(self.page, f"{self.margin}│ "[:_DEEPEST_MARGIN]).run(child, "Child")

    def _head(self, receipt: ReceiptFields, title: str) -> None:
        agent, outcome, scope = receipt.agent, receipt.outcome, receipt.task.scope
        name = Text(line(f"{agent.name} {agent.version or ''}"), "bold")
        verdict = verdict_word(outcome.achieved)
        score = None if outcome.score is None else f"score {outcome.score:g}"
        self.add(
            padded(title, 8, "bold"), body=joined(name, marked(outcome.status), verdict and f"goal {verdict}", score)
        )
        when = f"{clock_time(receipt.started_at)}{' UTC' * bool(receipt.started_at)}"
        if receipt.started_at and receipt.finished_at and receipt.finished_at >= receipt.started_at:
            when += f", for {span((moment(receipt.finished_at) - moment(receipt.started_at)).total_seconds() * 1000)}"
        facts = {
            "Task": receipt.task.summary,
            "Scope": spelled(scope),
            "Run": receipt.run_id,
            "Parent": None if self.margin else receipt.parent_run_id,
            "Started": when,
            "Surfaces": ", ".join(receipt.surfaces),
            "Ended": outcome.message,
        }
        for label, value in facts.items():
            if value:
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
            effect, quiet = effect_word(call), "dim" if call.decision == "allowed" else ""
            self.add(
                "  ",
                padded(marked(call.status), 11),
                padded(call.decision or "", decisions, quiet) if decisions else "",
                padded(effect, effects, _EFFECT_STYLES.get(effect, "")),
                body=padded(line(call.name) or "(no tool)", names),
                rest=Text(line(call.target), "cyan"),
                tag=short(call.action_id),
            )
            if said := notes(call):
                self.add(Text("    └ ", "dim"), body=joined(*(_dim(note) for note in said)))

    def _results(self, receipt: ReceiptFields) -> None:
        self.heading("Changes", "" if receipt.state_changes or receipt.artifacts else "none")
        changes = Counter(
            (line(change.type, 30), change.target, None if change.target else change.tool, change_note(change))
            for change in receipt.state_changes
        )
        cells = max([11, *(cell_len(kind) for kind, *_ in changes)])
        for (kind, target, tool, note), times in changes.items():
            what = Text(line(target), "cyan") if target else line(tool and f"by {tool}")
            body = joined(what, f"{times:,} times" if times > 1 else None, Text(note, "yellow"))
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
