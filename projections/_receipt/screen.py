"""A receipt on one screen: whole if it is short, and otherwise with the first rows of each section."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions
from rich.text import Text

from projections._display.inert import counted, line
from projections._display.page import Page, joined, padded
from projections._query.ids import short
from projections._receipt.family import family
from projections._receipt.model import ReceiptFields
from projections._receipt.sections import Row, Section, sections
from projections._receipt.text import draw, head_facts, headline
from projections._receipt.words import (
    contradiction,
    notice_of,
    tally,
    undeclared,
)

_LINES = 40
_LINES_IF_WHOLE = 45
"""To save a few lines, it is not worth leaving anything out."""
_FEWEST = 2
"""A section's first row, and how many more it has."""


class Screen:
    def __init__(self, receipt: ReceiptFields) -> None:
        self._receipt = receipt

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Page]:
        def height(page: Page) -> int:
            return len(console.render_lines(page, options.update(height=None), pad=False))

        receipt, members = self._receipt, list(family(self._receipt))
        rows = sum(1 + len(member.tools) + len(member.actions) + len(member.checks) for member in members)
        rows += len({change.target for member in members for change in member.state_changes if change.measured})
        if rows < _LINES_IF_WHOLE and height(whole := draw(receipt)) <= _LINES_IF_WHOLE:
            yield whole
            return
        page, parts = _head(members), sections(members)
        titles, headings = Page(), sum(bool(section.title) for section in parts)
        for section in parts:
            _add_heading(titles, section)
        room = _LINES - height(page) - height(titles) - 2
        # The gaps between sections give way before their rows do.
        spaced = room - headings >= sum(min(len(section.rows), _FEWEST + 1) for section in parts)
        for section, lines in zip(parts, _shares(parts, room - headings * spaced), strict=True):
            if spaced and section.title:
                page.add()
            _add_heading(page, section)
            _add_rows(page, section.rows, lines)
        page.add()
        page.add(body=Text(f"For every row: ledger receipt {short(receipt.run_id)} --all", "dim"), cut="end")
        yield page


def _head(members: list[ReceiptFields]) -> Page:
    page, receipt = Page(), members[0]
    calls = [call for member in members for call in member.tools]
    redefined = dict.fromkeys(tool.name for member in members for tool in member.changed_tools)
    page.add(padded("Receipt", 8, "bold"), headline(receipt), cut="end")
    for label, value in head_facts(members, members).items():
        page.add(padded(label, 8, "dim"), line(value), cut="end")
    if notice := notice_of({member.provenance for member in members}, calls):
        page.add(padded("Note", 8, "yellow"), notice)
    if redefined:
        words = f"{counted(len(redefined), 'tool')} changed in description or schema: {', '.join(redefined)}"
        page.add(padded("Warning", 8, "yellow"), line(words), cut="end")
    if mistaken := [call for call in calls if call.resolution_contradicted]:
        more = f"; and {len(mistaken) - 1:,} more" * (len(mistaken) > 1)
        words = f"{mistaken[0].name} ({short(mistaken[0].action_id)}) {contradiction(mistaken[0])}{more}"
        page.add(padded("Warning", 8, "yellow"), line(words))
    total = f"{len(calls):,}" if calls else "none"
    total += f", with those of {counted(len(members) - 1, 'child run')}" if members[1:] else ""
    page.add()
    page.add(padded("Calls", 8, "bold"), joined(total, *tally(calls)))
    if caveat := undeclared(calls):
        page.add(padded("", 8), Text(caveat, "dim"), cut="end")
    return page


def _shares(parts: list[Section], room: int) -> list[int]:
    """Deal out the lines: the fewest to each section, and the rest by weight to those that have more rows."""
    shares = [min(len(section.rows), _FEWEST) for section in parts]
    for _ in range(room - sum(shares)):
        if wanting := [number for number, section in enumerate(parts) if shares[number] < len(section.rows)]:
            shares[min(wanting, key=lambda number: (shares[number] - 1) / parts[number].weight)] += 1
    return shares


def _add_heading(page: Page, section: Section) -> None:
    if section.title:
        page.add(padded(section.title, 8, "bold"), section.summary)


def _add_rows(page: Page, rows: list[Row], lines: int) -> None:
    shown = rows if len(rows) <= lines else rows[: lines - 1]
    cells = max((row.lead.cell_len for row in shown), default=0)
    for lead, body, note, tag, cut in shown:
        start = Text.assemble("  ", padded(lead, cells) if cells else "")
        page.add(start, body, rest=Text.assemble((" · ", "dim"), note) if note else "", tag=tag, cut=cut)
    if left := len(rows) - len(shown):
        page.add("  ", Text(f"and {left:,} more", "dim"), cut="end")
