from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import Json
from ledger._cli.terminal import print_json, progress
from projections._display.inert import counted


def command(
    source: Annotated[str, typer.Argument(metavar="SRC", help="The SQLite file or postgresql:// URL to copy.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="A file or URL that has no ledger yet.")],
    as_json: Json = False,
) -> None:
    """Back up a ledger, or move it between SQLite and PostgreSQL.

    Agents may keep writing while it runs.
    """
    from ledger._cli.results import EventCount
    from ledger._proof.copying import copy
    from ledger._store import Store

    with closing(Store(source, "read")) as store, progress("Copying") as advance:
        events = copy(store, destination, advance)
    if as_json:
        print_json(EventCount(events))
    else:
        print(f"Copied {counted(events, 'event')}. The signing key stays under LEDGER_HOME.")
