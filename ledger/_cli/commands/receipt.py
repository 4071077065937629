from typing import Annotated, Literal

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, RunId, chosen_format
from ledger._cli.terminal import show


def command(
    run: RunId = "last",
    db: Db = DEFAULT_DB,
    form: Annotated[
        Literal["text", "json", "markdown"],
        typer.Option("--format", metavar="NAME", help="Print text, json or markdown."),
    ] = "text",
    every_row: Annotated[
        bool, typer.Option("--all", help="Show every row, even if that takes more than one screen.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what a run read, changed, checked and was refused."""
    import projections

    chosen, receipt = chosen_format(form, as_json), projections.receipt(db, run)
    if every_row and chosen == "text":
        from projections._receipt.text import draw

        show(draw(receipt))
    else:
        show(receipt, chosen)
