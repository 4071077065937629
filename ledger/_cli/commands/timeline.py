from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, RunId, parse_time
from ledger._cli.terminal import print_json, print_lines


def command(
    run: RunId = "last",
    at: Annotated[
        str | None,
        typer.Option(
            "--at",
            metavar="TIME|POSITION",
            help="Show only what was known at this time, or at this position in the log.",
        ),
    ] = None,
    content: Annotated[bool, typer.Option("--content", help="Show inputs, outputs and whole messages.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show everything that a run and its children said and did, in order."""
    from ledger._cli.views.timeline import timeline_lines
    from projections._timeline.build import timeline

    point = int(at) if at and at.strip().isdecimal() and len(at) < 20 else parse_time(at)
    found = timeline(db, run, at=point, content=content)
    if as_json:
        print_json(found)
    else:
        print_lines(timeline_lines(found))
