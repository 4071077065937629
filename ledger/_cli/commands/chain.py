from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.views import chosen_format, show

GROUP = "Read"


def command(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="A run, cause, action, invocation or check: its id, or 'last'.")
    ] = "last",
    db: Db = DEFAULT_DB,
    json: Json = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    format: Annotated[str | None, typer.Option("--format", metavar="NAME", help="tree, json or mermaid.")] = None,
) -> None:
    """Show why something happened, and what came of it."""
    import projections

    form = chosen_format("tree", format, json=json, mermaid=mermaid)
    show(projections.chain(db, id), form)
