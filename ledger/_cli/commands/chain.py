from typing import Annotated, Literal

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, chosen_format
from ledger._cli.terminal import show


def command(
    link: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="The whole or short id of a run, cause, action, invocation or check, or 'last'."
        ),
    ] = "last",
    db: Db = DEFAULT_DB,
    form: Annotated[
        Literal["text", "json", "mermaid"],
        typer.Option("--format", metavar="NAME", help="Print text, json or mermaid."),
    ] = "text",
    as_json: Json = False,
) -> None:
    """Show why something happened, and what came of it."""
    import projections

    chosen = chosen_format(form, as_json)
    show(projections.chain(db, link), chosen)
