from typing import Annotated

import typer

from ledger._cli import options
from ledger._cli.terminal import console, print_json

GROUP = "Investigate"


def command(
    run: options.RunId,
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="By default, the last successful run of the same task.")
    ] = None,
    side_by_side: Annotated[bool, typer.Option("--side-by-side", "-y", help="OTHER on the left, RUN right.")] = False,
    every_row: Annotated[bool, typer.Option("--all", help="Also list long stretches of equal calls.")] = False,
    db: options.Db = options.DEFAULT_DB,
    as_json: options.Json = False,
) -> None:
    """Show where a run parted from another."""
    from ledger._cli.forensic_views import diff_lines
    from projections._diff.build import diff
    from projections._query.source import opened

    # Finding the last success may catch the index up.
    with opened(db, "write" if other is None else "read") as store:
        found = diff(store, run, other)
    if as_json:
        print_json(found.model_dump())
        return
    for line in diff_lines(found, width=console().width if side_by_side else None, every_row=every_row):
        console().print(line, soft_wrap=True)
