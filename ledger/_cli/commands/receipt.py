from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, RunId
from ledger._cli.views import chosen_format, show

GROUP = "Read"


def command(
    run: RunId = "last",
    db: Db = DEFAULT_DB,
    json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    format: Annotated[str | None, typer.Option("--format", metavar="NAME", help="text, json or markdown.")] = None,
) -> None:
    """Show what a run read, changed, checked and was refused."""
    import projections

    form = chosen_format("text", format, json=json, markdown=markdown)
    show(projections.receipt(db, run), form)
