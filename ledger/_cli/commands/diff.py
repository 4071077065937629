from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, RunId
from ledger._cli.terminal import console, print_json, print_lines


def command(
    run: RunId = "last",
    other: Annotated[
        str | None,
        typer.Argument(metavar="OTHER", help="The run to compare with. Default: the last good run of the same task."),
    ] = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Show OTHER on the left, and RUN on the right.")
    ] = False,
    every_row: Annotated[
        bool, typer.Option("--all", help="Also list equal calls, and each line that differs.")
    ] = False,
    writes_only: Annotated[bool, typer.Option("--writes-only", help="Leave out calls that only read.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Compare two runs, and show where they first differ."""
    from ledger._cli.views.diff import diff_lines
    from projections._diff.build import diff

    found = diff(db, run, other=other, writes_only=writes_only)
    if as_json:
        print_json(found)
    else:
        print_lines(diff_lines(found, width=console().width if side_by_side else None, every_row=every_row))
