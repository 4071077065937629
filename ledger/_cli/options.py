"""Flags that mean the same in every command."""

import os
from typing import Annotated, Any

import typer

from ledger._ages import parse_duration as parse_duration
from ledger._ages import parse_time as parse_time
from ledger._errors import ConfigurationError

DEFAULT_DB = "ledger.db"
_LARGEST = 2**62
"""A count or a position that every store can compare with."""
_PAGE = 50


def option(flag: str, metavar: str, text: str, *choices: str) -> Any:
    """A shell offers the `choices`. Whatever takes the value checks it."""
    return typer.Option(flag, metavar=metavar, help=text, autocompletion=(lambda: choices) if choices else None)


def count(flag: str, text: str, least: int = 0) -> Any:
    return typer.Option(flag, metavar="N", help=text, min=least, max=_LARGEST)


_DB = f"The ledger: a SQLite file, a postgresql:// URL or a server's URL. Default: LEDGER_DB, or {DEFAULT_DB}."
_BY = "Your name, for the record. It is not checked, and a server records the token's name instead."
_SINCE = "Start at this time, which is ISO 8601 (UTC unless it says otherwise) or an age such as 2h."
_LIMIT = f"Show at most this many, or all with 0. Default: {_PAGE}, or all as JSON."
_OUTCOME = "Take only runs whose goal was achieved, or was missed."
_TOOLS = "Read the class, surface and target of your own tools from this TOML file."

Db = Annotated[str, typer.Option("--db", envvar="LEDGER_DB", metavar="PATH|URL", help=_DB, show_default=False)]
Dbs = Annotated[list[str] | None, option("--db", "PATH|URL", _DB)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique start or end of it, or 'last'.")]
ActionId = Annotated[str, typer.Argument(metavar="ID", help="The call's id, or a unique start or end of it.")]
OnlyRun = Annotated[str | None, option("--run", "RUN", "Take only this run and its children.")]
Agent = Annotated[str | None, option("--agent", "NAME", "Take only what this agent did.")]
ToolId = Annotated[str | None, option("--tool", "ID", "Take only calls of this tool, or the runs that made them.")]
Since = Annotated[str | None, option("--since", "TIME", _SINCE)]
Until = Annotated[str | None, option("--until", "TIME", "Stop before this time, which is written as for --since.")]
Labels = Annotated[list[str] | None, option("--label", "K=V", "Take only runs with this label.")]
Outcome = Annotated[str | None, option("--outcome", "achieved|missed", _OUTCOME, "achieved", "missed")]
Limit = Annotated[int | None, count("--limit", _LIMIT)]
Tools = Annotated[str | None, option("--tools", "FILE", _TOOLS)]
OptionalBy = Annotated[str | None, option("--by", "NAME", _BY)]
RequiredBy = Annotated[
    str | None,
    option("--by", "NAME", "Your name, for the record. It is required unless a server has it from the token."),
]
Reason = Annotated[str | None, option("--reason", "TEXT", "Say why, for the record.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]


def page_size(limit: int | None, as_json: bool, usual: int = _PAGE) -> int | None:
    """None is all."""
    return (None if as_json else usual) if limit is None else limit or None


def locations(given: list[str] | None) -> list[str]:
    # Typer would split the variable at spaces, which a path may hold.
    return given or [os.environ.get("LEDGER_DB") or DEFAULT_DB]


def chosen_format(given: str, as_json: bool) -> str:
    """`--json` is short for `--format json`."""
    if as_json and given not in ("text", "json"):
        raise ConfigurationError(f"ask for one format, not for json and {given}")
    return "json" if as_json else given


def parse_labels(given: list[str] | None) -> dict[str, str] | None:
    labels: dict[str, str] = {}
    for name, sign, value in (word.partition("=") for word in given or ()):
        if not sign:
            raise ConfigurationError(f"a label is written NAME=VALUE, not {name!r}")
        if labels.setdefault(name.strip(), value.strip()) != value.strip():
            raise ConfigurationError(f"the label {name.strip()!r} is given two values, and a run has only one")
    return labels or None
