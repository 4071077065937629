from typing import Annotated

import typer

from ledger._cli import options
from ledger._cli.terminal import console, print_json

GROUP = "Investigate"


def command(
    run: options.RunId,
    at: Annotated[
        str | None,
        typer.Option("--at", metavar="TIME|POSITION", help="Only what was known then. A whole number is a position."),
    ] = None,
    content: Annotated[bool, typer.Option("--content", help="Show inputs and outputs.")] = False,
    db: options.Db = options.DEFAULT_DB,
    as_json: options.Json = False,
) -> None:
    """Show everything that a run and its children did, in order."""
    from ledger._cli.forensic_views import timeline_lines
    from projections._timeline.build import timeline

    point = int(at) if at and at.strip().isdecimal() and len(at) < 20 else options.parse_time(at)
    found = timeline(db, run, at=point, content=content)
    if as_json:
        print_json(found.model_dump())
        return
    for line in timeline_lines(found):
        console().print(line, soft_wrap=True)
