"""A receipt on one screen: whole if it is short, and otherwise with the first rows of each section."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions
from rich.text import Text

from projections._display.inert import counted, line
from projections._display.page import Page, joined, padded
from projections._query.ids import short
from projections._receipt.family import family
from projections._receipt.model import ReceiptFields
from projections._receipt.sections import Section, sections
from projections._receipt.text import draw, headline, period
from projections._receipt.words import notice_of, spelled, surface_words, tally, undeclared

_LINES = 40
_LINES_IF_WHOLE = 45
"""To save a few lines, it is not worth leaving anything out."""


class Screen:
    def __init__(self, receipt: ReceiptFields) -> None:
        self._receipt = receipt

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Page]:
        def height(page: Page) -> int:
            return len(console.render_lines(page, options.update(height=None), pad=False))

        receipt, members = self._receipt, list(family(self._receipt))
        rows = sum(1 + len(member.tools) + len(member.actions) + len(member.checks) for member in members)
        if rows < _LINES_IF_WHOLE and height(whole := draw(receipt)) <= _LINES_IF_WHOLE:
            yield whole
            return
        page, parts = _head(members), sections(members)
        # Each section has a gap and a heading, and so has the last line.
        room = _LINES - height(page) - 2 * sum(bool(section.title) for section in parts) - 2
        for section, lines in zip(parts, _shares(parts, room), strict=True):
            _add(page, section, lines)
        page.add()
        page.add(body=Text(f"For every row: ledger receipt {short(receipt.run_id)} --all", "dim"), cut=True)
        yield page


def _head(members: list[ReceiptFields]) -> Page:
    page, receipt = Page(), members[0]
    calls = [call for member in members for call in member.tools]
    redefined = dict.fromkeys(tool.name for member in members for tool in member.changed_tools)
    page.add(padded("Receipt", 8, "bold"), headline(receipt), cut=True)
    facts = {
        "Task": receipt.task.summary,
        "Scope": spelled(receipt.task.scope),
        "Run": receipt.run_id,
        "Parent": receipt.parent_run_id,
        "Started": period(receipt),
        "Surfaces": ", ".join(surface_words(*members)),
        "Ended": receipt.outcome.message,
    }
    for label, value in facts.items():
        if value:
            page.add(padded(label, 8, "dim"), line(value), cut=True)
    if notice := notice_of({member.provenance for member in members}, calls):
        page.add(padded("Note", 8, "yellow"), notice)
    if redefined:
        words = f"{counted(len(redefined), 'tool')} changed in description or schema: {', '.join(redefined)}"
        page.add(padded("Warning", 8, "yellow"), line(words), cut=True)
    total = f"{len(calls):,}" if calls else "none"
    total += f", with those of {counted(len(members) - 1, 'child run')}" if members[1:] else ""
    page.add()
    page.add(padded("Calls", 8, "bold"), joined(total, *tally(calls)))
    if caveat := undeclared(calls):
        page.add(padded("", 8), Text(caveat, "dim"), cut=True)
    return page


def _shares(parts: list[Section], room: int) -> list[int]:
    """Deal out the lines: two to each section, and then in rounds by weight, until it has all that it needs."""
    shares = [0] * len(parts)
    turns = sorted(
        (max(row - 1, 0) / section.weight, row, number)
        for number, section in enumerate(parts)
        for row in range(min(len(section.rows), room))
    )
    for *_, number in turns[: max(room, 0)]:
        shares[number] += 1
    return shares


def _add(page: Page, section: Section, lines: int) -> None:
    if section.title:
        page.add()
        page.add(padded(section.title, 8, "bold"), section.summary, cut=True)
    shown = section.rows if len(section.rows) <= lines else section.rows[: max(lines - 1, 0)]
    cells = max((row.lead.cell_len for row in shown), default=0)
    for lead, body, note, tag in shown:
        start = Text.assemble("  ", padded(lead, cells) if cells else "")
        page.add(start, body, rest=Text.assemble((" · ", "dim"), note) if note else "", tag=tag, cut=True)
    if lines and (left := len(section.rows) - len(shown)):
        page.add("  ", Text(f"and {left:,} more" if shown else f"{left:,} not shown", "dim"), cut=True)
