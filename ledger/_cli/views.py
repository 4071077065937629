"""What the reading commands share: printing a projection, and naming several ledgers."""

import os
from typing import Annotated, Any

import typer

from ledger._cli.options import DEFAULT_DB
from ledger._cli.terminal import console, print_json
from ledger._errors import ConfigurationError

Dbs = Annotated[
    list[str] | None,
    typer.Option(
        "--db", metavar="PATH|URL", help="A SQLite file or a postgresql:// URL; LEDGER_DB if not given. Repeatable."
    ),
]


def locations(given: list[str] | None) -> list[str]:
    # Typer would split the variable at spaces, which a path may hold.
    return given or [os.environ.get("LEDGER_DB") or DEFAULT_DB]


def chosen_format(default: str, given: str | None, **flags: bool) -> str:
    """`--json` and its like are short for `--format json`."""
    asked = {name for name, on in flags.items() if on} | ({given} if given else set())
    if unknown := asked - {default, *flags}:
        raise ConfigurationError(f"--format is one of {', '.join([default, *flags])}, not {min(unknown)!r}")
    if len(asked) > 1:
        raise ConfigurationError(f"ask for one format, not for {' and '.join(sorted(asked))}")
    return asked.pop() if asked else default


def show(view: Any, form: str = "text") -> None:
    """Any form but the usual ones is the name of the view's method that writes it."""
    if form == "json":
        print_json(view.model_dump(mode="json"))
    elif form not in ("text", "tree"):
        print(getattr(view, form)(), end="")
    elif console().is_terminal:
        console().print(view)
    else:
        from projections._display.inert import as_text

        print(as_text(view))
