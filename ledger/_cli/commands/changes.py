from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, print_json


def command(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's or an action's id, a unique start or end of it, or 'last'.")
    ] = "last",
    net: Annotated[bool, typer.Option("--net", help="Show the run's total change, not each call's.")] = False,
    stat: Annotated[bool, typer.Option("--stat", help="Count each file's changed lines, and show no diff.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show how a run changed the watched files, as diffs.

    File contents come from the copies kept on this machine, and secrets are hidden.
    """
    from ledger._cli.views.changes import print_changes
    from ledger._content.redaction import Redactor
    from projections._changes.build import changes
    from projections._changes.listing import measured_changes

    if as_json:
        print_json(changes(db, run, net=net))
    elif inexact := print_changes(measured_changes(db, run, net=net), Redactor(), stat=stat):
        complain(f"files whose change is not shown exactly, so that a patch would not repeat it: {inexact:,}")
