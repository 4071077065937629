import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, Tools, locations, parse_labels
from ledger._cli.terminal import complain, plain, print_json, progress
from ledger._errors import ConfigurationError
from projections._display.inert import counted

if TYPE_CHECKING:
    from ledger import ImportReport
    from ledger._importers.report import Remark
    from ledger._importers.session import Import


Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PATH",
        help="Log files or folders, or '-' for standard input. Default: the agents' usual folders.",
    ),
]
Complete = Annotated[
    bool, typer.Option("--complete", help="Also add what an earlier release missed, and correct what it misread.")
]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Give the new runs this agent name.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="K=V", help="Give the runs this label.")]
NoMessages = Annotated[bool, typer.Option("--no-messages", help="Keep none of what the model says.")]
Watch = Annotated[bool, typer.Option("--watch", help="Keep importing new and growing logs, until Ctrl-C.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="With no PATH, import the usual folders without asking.")]


def command(
    paths: Paths = None,
    tools: Tools = None,
    complete: Complete = False,
    agent: Agent = None,
    label: Labels = None,
    no_messages: NoMessages = False,
    watch: Watch = False,
    yes: Yes = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Import the logs of agents that have already run.

    It reads Claude Code, Codex, Gemini CLI, OpenCode, Copilot CLI, Cursor, chat message lists, ATIF and OTLP, also
    in gzip or zstd. Importing again adds only what is new. If anything cannot be read, it imports the rest and exits
    with 1.
    """
    from ledger import Ledger
    from ledger._importers.options import checked_options
    from ledger._importers.starting import importer_for
    from ledger._tools.tool_map import ToolMap

    # A slip of the finger should not leave a new, empty ledger behind.
    tool_map, labels = ToolMap(tools), parse_labels(label)
    checked_options(complete, agent, labels, not no_messages)
    if not paths:
        paths = ["-"] if not (yes or watch) and _is_piped() else _usual_folders(yes, watch)
    if watch:
        _check_followable(paths)
    elif not any(path == "-" or os.path.lexists(os.path.expanduser(path)) for path in paths):
        os.lstat(paths[0])  # Raises, with the cause.
    with Ledger(db, messages=not no_messages) as ledger:

        def start(on_remark: Callable[["Remark"], None], on_progress: Callable[[int, int], None]) -> "Import":
            return importer_for(ledger)(
                ledger,
                tool_map,
                complete=complete,
                agent=agent,
                labels=labels,
                on_remark=on_remark,
                on_progress=on_progress,
            )

        if watch:
            _follow(paths, start, as_json)
            return
        with progress("Importing") as advance:
            report = start(_tell, advance).run(paths)
    _print(report, as_json)
    if report.events and not as_json:
        # A URL may hold a password, so the location is never printed.
        print("Next: ledger runs, or ledger receipt last" + ", with the same --db" * ([db] != locations(None)))
    if report.problems:
        raise typer.Exit(1)


def _is_piped() -> bool:
    if sys.stdin is None or sys.stdin.isatty():
        return False
    peek = getattr(sys.stdin.buffer, "peek", None)
    return peek is None or bool(peek(1))


def _usual_folders(yes: bool, watch: bool) -> list[str]:
    from ledger._cli.answering import agrees
    from ledger._importers.finding import listed
    from ledger._importers.usual import usual_folders

    sizes = {folder: len(listed([folder.path], os.devnull, lambda _: None)) for folder in usual_folders()}
    found = {folder: size for folder, size in sizes.items() if size or watch}
    if not found:
        raise ConfigurationError(
            "no agent's logs are in their usual folders; name the files or folders to import, or pipe a log in"
        )
    for folder, size in found.items():
        print(f"{folder.agent:<12} {counted(size, 'log'):>11}  {plain(folder.path)}", file=sys.stderr)
    if not (yes or (sys.stdin and sys.stdin.isatty())):
        raise ConfigurationError("nothing was imported; pass --yes to import these, or name the files or folders")
    if not (yes or agrees("Import these?", "nothing was imported")):
        raise typer.Exit(1)
    return [str(folder.path) for folder in found]


def _check_followable(paths: list[str]) -> None:
    for path in paths:
        if path == "-" or (os.lstat(path) and not (os.path.isdir(path) or os.path.isfile(path))):
            raise ConfigurationError(f"--watch follows files and folders, and {path!r} is neither")


def _follow(
    paths: list[str],
    start: Callable[[Callable[["Remark"], None], Callable[[int, int], None]], "Import"],
    as_json: bool,
) -> None:
    from ledger._importers.following import Follower

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        with progress("Importing") as advance:
            reports = Follower([*map(Path, paths)], lambda tell: start(tell, advance), _tell).reports()
            first = next(reports)
        _print(first, as_json, compact=True)
        complain("watching for new and grown logs; Ctrl-C stops")
        for report in reports:
            if report.events:
                _print(report, as_json, compact=True)


def _tell(remark: "Remark") -> None:
    complain(str(remark).replace("\n", "\\n"))


def _print(report: "ImportReport", as_json: bool, *, compact: bool = False) -> None:
    if as_json:
        print_json(report, compact=compact)
    else:
        print(_summary(report))
    if sys.stdout:
        sys.stdout.flush()


def _summary(report: "ImportReport") -> str:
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
    return "\n".join(lines)
