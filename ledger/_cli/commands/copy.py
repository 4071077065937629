from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import Json
from ledger._cli.terminal import console, print_json

GROUP = "Maintain"


def command(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A SQLite file or a postgresql:// URL.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="The same, where there is no ledger yet.")],
    json: Json = False,
) -> None:
    """Back up a ledger, or move it between SQLite and PostgreSQL. Writers may go on meanwhile."""
    from rich.progress import Progress

    from ledger._proof.copying import copy
    from ledger._store import Store

    screen = console(stderr=True)
    with (
        closing(Store(source, "read")) as store,
        Progress(console=screen, disable=not screen.is_terminal, transient=True) as bar,
    ):
        task = bar.add_task("Copying")
        events = copy(store, destination, lambda done, total: bar.update(task, completed=done, total=total))
    if json:
        print_json({"events": events})
    else:
        print(f"Copied {events:,} events. The signing key stays under LEDGER_HOME.")
