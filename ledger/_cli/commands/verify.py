import os
from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.bundles import is_bundle
from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, plain, print_json, progress
from projections._display.inert import clock_time, counted

if TYPE_CHECKING:
    from projections import Verification

_EXIT_CODES = {"intact": 0, "broken": 1, "unanchored": 3, "empty": 3}


def command(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="A bundle to check instead of the ledger at --db.")
    ] = None,
    db: Db = DEFAULT_DB,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY|FILE", help="Trust this key, as `ledger key` prints it, instead of this machine's."),
    ] = None,
    checkpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Require the log to continue the checkpoints in this file."),
    ] = None,
    timestamp_ca: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Trust timestamps from this CA, and say by when the log existed."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that nothing sealed was changed, removed or cut off.

    It never writes. It exits with 0 if the log is intact, 1 if it is broken, and 3 if nothing is proven.
    """
    from ledger._store.location import is_served
    from projections import verify, verify_bundle

    of_a_store = _is_store(file) if file else not is_bundle(db, expected=False)
    check = verify if of_a_store else verify_bundle
    with progress("Verifying"):
        report = check(
            db if file is None else file, keys=key or (), checkpoints=checkpoint or (), timestamp_ca=timestamp_ca
        )
    if as_json:
        print_json(report)
    else:
        print(*map(plain, [*_summary(report), *report.notes]), sep="\n")
    if is_served(file or db):
        complain("that is the server's word; for proof that does not rest on it, export a bundle and verify it here")
    raise typer.Exit(_EXIT_CODES[report.verdict])


def _is_store(name: str) -> bool:
    # A URL goes to the store, whose messages never show its password. A pipe can be read only once.
    if not os.path.isfile(name):
        return "://" in name
    with open(name, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _summary(report: "Verification") -> list[str]:
    if report.verdict == "broken":
        first, *more = (
            found.problem if found.position is None else f"position {found.position}: {found.problem}"
            for found in report.problems
        )
        return [f"broken: {first}", *(f"  also {text}" for text in more)]
    if report.verdict == "empty":
        return ["empty: there are no events, so nothing is proven."]
    if report.verdict == "unanchored" and report.sealed:
        return [f"unanchored: {counted(report.sealed, 'event')} sealed, but no timestamp of that authority covers any."]
    if report.verdict == "unanchored":
        return [f"unanchored: no fault in {counted(report.events, 'event')}, but nothing trusted vouches for any."]
    tail = f"; {counted(report.unsealed, 'newer event')} not sealed yet" if report.unsealed else ""
    lines = [f"intact: {counted(report.sealed, 'event')} sealed and unchanged{tail}."]
    if report.erased:
        lines.append(f"The content of {counted(report.erased, 'event')} was erased, and that is on record.")
    covered = 0
    for one in report.timestamps:
        lines.append(
            f"Positions {covered + 1} to {one.events} existed by {clock_time(one.time)} UTC, says {one.authority}."
        )
        covered = one.events
    return lines + [f"No timestamp covers anything after position {covered}."] * bool(covered)
