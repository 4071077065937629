import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, locations
from ledger._cli.terminal import complain, print_json, progress
from ledger._errors import ConfigurationError
from projections._display.inert import counted

if TYPE_CHECKING:
    from ledger import ImportReport


Paths = Annotated[
    list[str] | None, typer.Argument(metavar="PATH", help="Files or folders, plain or gzip. '-' is standard input.")
]
Tools = Annotated[
    Path | None,
    typer.Option("--tools", metavar="FILE", help="A TOML file with the class, surface and target of your own tools."),
]
Complete = Annotated[
    bool, typer.Option("--complete", help="Also add what an earlier release missed, and correct what it misread.")
]


def command(
    paths: Paths = None, tools: Tools = None, complete: Complete = False, db: Db = DEFAULT_DB, as_json: Json = False
) -> None:
    """Import the logs of agents that have already run.

    It reads Claude Code transcripts, Codex rollouts, chat message lists, ATIF and OTLP/JSON.
    Importing again adds only what is new. Exits with 1 if anything could not be read; the rest is still imported.
    """
    from ledger import Ledger
    from ledger._importers.starting import importer_for
    from ledger._tools.tool_map import ToolMap

    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise ConfigurationError("name the files or folders to import, or pipe a log in")
    # A slip of the finger should not leave a new, empty ledger behind.
    tool_map = ToolMap(tools)
    if paths and not any(path == "-" or os.path.lexists(os.path.expanduser(path)) for path in paths):
        os.lstat(paths[0])  # Raises, with the cause.
    with Ledger(db) as ledger, progress("Importing") as advance:
        report = importer_for(ledger)(
            ledger,
            tool_map,
            complete=complete,
            on_remark=lambda remark: complain(str(remark).replace("\n", "\\n")),
            on_progress=advance,
        ).run(paths or ["-"])
    if as_json:
        print_json({**vars(report), "remarks": [asdict(remark) for remark in report.remarks]})
    else:
        print(_summary(report, db))
    if report.problems:
        raise typer.Exit(1)


def _summary(report: "ImportReport", db: str) -> str:
    files = counted(report.files.total(), "file")
    if report.files:
        files += f" ({', '.join(sorted(report.files))})"
    if report.events:
        lines = [f"Imported {counted(report.runs, 'new run')} and {counted(report.calls, 'new call')} from {files}."]
    else:
        lines = [f"Nothing new in {files}." if report.files else "Nothing was imported."]
    if report.outcomes:
        lines.append(f"Results: {', '.join(f'{count:,} {status}' for status, count in report.outcomes.most_common())}.")
    if report.corrections:
        lines.append(f"Corrected {counted(report.corrections, 'outcome')}.")
    if report.links:
        lines.append(f"Linked {counted(report.links, 'call')} to another record of the same call.")
    if report.problems:
        lines.append(f"{counted(report.problems, 'problem')}, listed above.")
    if report.events:
        # A URL may hold a password, so the location is never printed.
        lines.append("Next: ledger runs, or ledger receipt last" + ", with the same --db" * ([db] != locations(None)))
    return "\n".join(lines)
