from typing import TYPE_CHECKING, Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import counted, plain, print_json, progress

if TYPE_CHECKING:
    from ledger._proof.report import Verification


_EXIT_CODES = {"intact": 0, "broken": 1, "unanchored": 3, "empty": 3}


def command(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="A bundle to check instead of a store.")] = None,
    db: Db = DEFAULT_DB,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY|FILE", help="Trust this key, as `ledger key` prints it, not this machine's."),
    ] = None,
    checkpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A checkpoint kept elsewhere, which the log must continue."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that nothing sealed was changed, removed or cut off.

    It never writes. Exits with 0 if intact, 1 if broken, and 3 if nothing is proven.
    """
    with progress("Verifying"):
        report = _verify(file, db, key or [], checkpoint or [])
    if as_json:
        print_json(report.as_json())
    else:
        print(*map(plain, [*_summary(report), *report.notes]), sep="\n")
    raise typer.Exit(_EXIT_CODES[report.verdict])


def _verify(file: str | None, db: str, key: list[str], checkpoint: list[str]) -> "Verification":
    from ledger._proof.errors import ProofError
    from ledger._proof.given import read_checkpoint, read_keys
    from ledger._proof.report import Problem, Verification

    keys = [found for given in key for found in read_keys(given)]
    try:
        checkpoints = list(map(read_checkpoint, checkpoint))
    except ProofError as error:
        return Verification(problems=[Problem(None, f"the given checkpoint does not hold: {error}")])
    # A URL goes to the store, whose messages never show its password.
    if file is not None and "://" not in file:
        with open(file, "rb") as opened:
            if not opened.peek(16).startswith(b"SQLite format 3\0"):
                from projections._bundle import verify_bundle

                return verify_bundle(opened, keys=keys, checkpoints=checkpoints)
    from projections._verify import verify

    return verify(file or db, keys=keys, checkpoints=checkpoints)


def _summary(report: "Verification") -> list[str]:
    if report.verdict == "broken":
        first, *more = (
            found.problem if found.position is None else f"position {found.position}: {found.problem}"
            for found in report.in_order()
        )
        return [f"broken: {first}", *(f"  also {text}" for text in more)]
    if report.verdict == "empty":
        return ["empty: there are no events, so nothing is proven."]
    if report.verdict == "unanchored":
        return [
            f"unanchored: {counted(report.events, 'event')} read and no fault found, "
            "but nothing trusted vouches for them.",
            "Pass the signer's key with --key, or a checkpoint kept elsewhere with --checkpoint.",
        ]
    lines = [
        f"intact: {counted(report.sealed, 'event')} sealed and unchanged, {report.unsealed:,} newer not sealed yet."
    ]
    return lines + [f"The content of {counted(report.erased, 'event')} was erased, and that is on record."] * bool(
        report.erased
    )
