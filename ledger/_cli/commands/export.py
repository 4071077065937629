import sys
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from ledger._cli import options
from ledger._cli.terminal import complain, console
from ledger._errors import ConfigurationError
from projections._exports import FORMATS, choose

GROUP = "Prove"


def command(
    format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help=f"{', '.join(FORMATS)}. By default, jsonl.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, and not to standard output.")
    ] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run and its children.")] = None,
    agent: options.Agent = None,
    tool: options.ToolId = None,
    since: options.Since = None,
    until: options.Until = None,
    no_content: Annotated[
        bool, typer.Option("--no-content", help="Leave out inputs, outputs, targets and all other recorded text.")
    ] = False,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Write the record for a spreadsheet, a SIEM, a learning pipeline or an auditor."""
    from rich.progress import Progress

    from ledger._domain.text import label
    from ledger._store import Store
    from projections._exports.destination import refuse_the_ledger, replacing
    from projections._exports.extract import Extract, Selection
    from projections._query.ids import resolve

    path = None if output == "-" else output
    given = {"--run": run, "--agent": agent, "--tool": tool, "--since": since, "--until": until}
    chosen = choose(format, path, [flag for flag in given if given[flag] is not None] + ["--no-content"] * no_content)
    since, until = options.parse_time(since), options.parse_time(until)
    if since and until and since >= until:
        raise ConfigurationError("--since must be earlier than --until")
    on_screen = path is None and sys.stdout.isatty()
    if on_screen and chosen.binary:
        raise ConfigurationError("this format is not text; name a file with -o")

    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(db, "write" if chosen.seals else "read")))
        selection = Selection(
            run_id=None if run is None else resolve(store, run, "run"),
            agent=agent and label(agent),
            tool=tool and label(tool),
            since=since,
            until=until,
            content=not no_content,
        )
        if path is not None:
            refuse_the_ledger(store, path)
        file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        extract = Extract(store, selection)
        if sys.stderr.isatty() and not on_screen:
            bar = stack.enter_context(Progress(console=console(stderr=True), transient=True, redirect_stdout=False))
            task = bar.add_task("Exporting", total=None)
            extract.progress = lambda position: bar.update(task, completed=position, total=extract.head)
        count = chosen.write(extract, file)
    for note in extract.notes:
        complain(note)
    if path is not None:
        complain(f"wrote {count:,} {chosen.unit}{'s' * (count != 1)} to {path}")
    elif count == 0:
        complain(f"there is no {chosen.unit} to export")
