"""Filling the workbook's sheets, in one pass over the calls."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import BinaryIO

from ledger._domain.action import Action
from projections._exports.cells import note_cuts
from projections._exports.workbook import sheets, summary
from projections._exports.workbook.book import Table, writing
from projections._extract import Extract
from projections._verify import Verification, verify


def write(extract: Extract, file: BinaryIO) -> int:
    # Select as a bundle does, so that both give the same workbook.
    extract.selection = replace(extract.selection, with_children=True, any_step=True)
    with writing(file) as book:
        report = verify(extract.store)
        front = Table(book, "summary", summary.COLUMNS, prose=True)
        tables = {name: Table(book, name, names, prose=name == "policies") for name, names in sheets.COLUMNS.items()}
        tally = _fill(extract, tables, report)
        for item, value in summary.items(report, extract, tally, tables.values()):
            front.add({"item": item, "value": value})
        for table in tables.values():
            table.finish()
            if table.sheets > 1:
                extract.notes.append(f"{table.name} has too many rows for one sheet, and takes {table.sheets}")
    note_cuts(extract, sum(table.cut_rows for table in tables.values()))
    extract.broken = report.verdict == "broken"
    if not report:
        extract.notes.append(f"the workbook's verdict is {report.verdict}; `ledger verify` says why")
    elif unsealed := tally["calls not covered by a seal"]:
        extract.notes.append(f"calls that no seal covers yet: {unsealed:,}; run `ledger seal`, and export again")
    return tally["calls"]


def _fill(extract: Extract, tables: Mapping[str, Table], report: Verification) -> summary.Tally:
    tally, citations, runs = summary.Tally(), Counter[str](), set[str]()
    for call in extract.calls():
        tables["calls"].add(row := sheets.row_of(extract, call))
        tally.call(row, sealed=_is_sealed(call, report))
        for answer in sheets.approvals(extract, call, row):
            tables["approvals"].add(answer)
            tally.answer(answer)
        for denial in sheets.denials(call, row):
            tables["denials"].add(denial)
        for doubt in sheets.doubts(extract, call, row):
            tables["doubts"].add(doubt)
            tally.doubt(doubt)
        citations.update(sheets.cited(call))
        runs.add(call.run_id)
    for policy in sheets.policies(extract, citations):
        tables["policies"].add(policy)
    for erasure in sheets.erasures(extract, runs):
        tables["erasures"].add(erasure)
    tally.update({"denials": tables["denials"].rows, "policies": len(citations), "erasures": tables["erasures"].rows})
    return tally


def _is_sealed(call: Action, report: Verification) -> bool:
    """A seal covers the start of a store, and the whole of a bundle, whose positions have gaps."""
    steps = (call.started, call.ended, *(attempt.last for attempt in call.attempts))
    return bool(report) and (
        not report.unsealed or all((step.position or 0) <= report.sealed for step in steps if step)
    )
