"""ledger import"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, console, print_json

if TYPE_CHECKING:
    from ledger import ImportReport

GROUP = "Start"

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="PATH...", help="Files or folders, plain or gzip. '-' is standard input.")
]
Tools = Annotated[
    Path | None,
    typer.Option("--tools", metavar="FILE", help="A TOML file with the class, surface and target of your own tools."),
]


def command(paths: Paths = None, tools: Tools = None, db: Db = DEFAULT_DB, json: Json = False) -> None:
    """Import agent logs: Claude Code, Codex, chat messages, ATIF and OTLP/JSON.

    Importing again adds only what is new. Exits with 1 if anything could not be read; the rest is still imported.
    """
    import sys
    from dataclasses import asdict

    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    from ledger import Ledger, import_logs
    from ledger._errors import ConfigurationError
    from ledger._importers.tool_map import ToolMap

    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise ConfigurationError("name the files or folders to import, or pipe a log in")
    ToolMap(tools)  # A faulty file should not leave a new, empty ledger behind.
    screen = console(stderr=True)
    columns = ("Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal, redirect_stdout=False)
    with Ledger(db) as ledger, bar:
        task = bar.add_task("", total=None)
        report = import_logs(
            ledger,
            paths or ["-"],
            tools=tools,
            on_remark=lambda remark: complain(str(remark).replace("\n", "\\n")),
            on_progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    if json:
        print_json({**vars(report), "remarks": [asdict(remark) for remark in report.remarks]})
    else:
        print(_summary(report))
    if report.problems:
        raise typer.Exit(1)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _summary(report: "ImportReport") -> str:
    files = _count(report.files.total(), "file")
    if report.files:
        files += f" ({', '.join(sorted(report.files))})"
    if report.events:
        lines = [f"Imported {_count(report.runs, 'new run')} and {_count(report.calls, 'new call')} from {files}."]
    else:
        lines = [f"Nothing new in {files}." if report.files else "Nothing was imported."]
    if report.outcomes:
        lines.append(f"Results: {', '.join(f'{count:,} {status}' for status, count in report.outcomes.most_common())}.")
    if report.problems:
        lines.append(f"{_count(report.problems, 'problem')}, listed above.")
    if report.events:
        lines.append("Next: ledger runs, or ledger receipt last")
    return "\n".join(lines)
