import sys
from typing import Annotated

import typer

from ledger._cli import options
from ledger._cli.terminal import complain, console, print_json

GROUP = "Investigate"


def command(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A glob, such as '*.env'. A * also spans slashes.")],
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    db: options.Db = options.DEFAULT_DB,
    as_json: options.Json = False,
) -> None:
    """Show who read or changed a target: when, under which decision, and for which goal."""
    from rich.progress import Progress

    from ledger._cli.forensic_views import touch_lines
    from projections._touched import touched

    bar = Progress(console=console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with bar:
        task = bar.add_task("Searching", total=None)
        found = touched(
            db,
            target,
            agent=agent,
            since=options.parse_time(since),
            until=options.parse_time(until),
            progress=lambda position, head: bar.update(task, completed=position, total=head),
        )
    if as_json:
        print_json([touch.model_dump() for touch in found.touches])
    else:
        for touch in found.touches:
            for line in touch_lines(touch):
                console().print(line, soft_wrap=True)
    if not found.touches:
        complain(f"no recorded target fits {target!r}")
    if found.near_misses:
        complain(f"other targets that hold this text: {found.near_misses:,}; search for '*{target.strip('*')}*'")
    if found.unsearched:
        complain(
            f"calls and changes that could not be searched, being erased or of no known time: {found.unsearched:,}"
        )
