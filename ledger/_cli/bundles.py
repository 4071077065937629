"""A bundle as the `--db` of a command that reads."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Annotated, Any

import typer

from ledger._cli.options import locations
from ledger._cli.terminal import complain, progress
from ledger._errors import ConfigurationError

READERS = frozenset(
    {
        *("runs", "receipt", "chain", "metrics", "tools", "events", "serve", "search", "timeline", "changes"),
        *("secrets", "claims", "diff", "patterns", "lessons", "assert", "approvals", "doubts", "export", "checkpoint"),
        *("touched", "hold", "replay", "explain", "suggest"),
    }
)


def _declaration(
    key: Annotated[
        list[str] | None, typer.Option(metavar="KEY|FILE", help="If --db is a bundle, trust this signing key.")
    ] = None,
    timestamp_ca: Annotated[
        str | None, typer.Option(metavar="FILE", help="If --db is a bundle, trust timestamps from this CA.")
    ] = None,
) -> None:
    pass


@cache
def flags() -> list[Any]:
    app = typer.Typer(add_completion=False)
    app.command()(_declaration)
    return list(typer.main.get_command(app).params)


def is_bundle(location: str, *, expected: bool) -> bool:
    """One that was damaged on its way shows only by being `expected`. One in the place of a ledger never counts."""
    if not os.path.isfile(path := os.path.expanduser(location)) or not os.access(path, os.R_OK):
        return False
    # It is a ledger in use, perhaps by this process, whose locks on it would go with our descriptor.
    if os.path.exists(f"{os.path.realpath(path)}-wal"):
        return False
    with open(path, "rb") as file:
        start = file.read(64)
    if start.startswith(b"SQLite format 3\0") or not (expected or b"execution-ledger-bundle" in start):
        return False
    from ledger._proof.home import Place

    return not Place(os.path.realpath(path)).ledger_ids()


@contextmanager
def unpacked(parameters: dict[str, Any]) -> Iterator[None]:
    """Takes our flags out of a command's parameters, and puts each bundle in the place of its path."""
    keys, authority, given = parameters.pop("key"), parameters.pop("timestamp_ca"), parameters["db"]
    places = [given] if isinstance(given, str) else locations(given)
    bundles = [place for place in places if is_bundle(place, expected=bool(keys))]
    if (keys or authority) and not bundles:
        raise ConfigurationError("--key and --timestamp-ca are for a bundle, and --db names no bundle")
    if not bundles:
        yield
        return
    from projections._auditing import Bundle

    with ExitStack() as stack:
        sources: dict[str, Any] = {place: place for place in places}
        for place in bundles:
            with progress("Verifying"):
                sources[place] = stack.enter_context(Bundle(place, keys=keys or (), timestamp_ca=authority))
            notes = sources[place].verification.notes
            complain(f"{place} is intact. {' '.join(notes if authority else notes[:2])}")
        parameters["db"] = sources[given] if isinstance(given, str) else list(sources.values())
        yield
