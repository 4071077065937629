import sys

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, print_json


def command(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Print the latest signed checkpoint, to keep elsewhere.

    Keep it where those who run the ledger cannot change it, and give it to `ledger verify --checkpoint`.
    """
    from ledger._cli.results import Sealed
    from ledger._proof.checkpoint import parse_checkpoint
    from projections._custody import latest_seal

    text, signed_here = latest_seal(db)
    if text is None:
        complain("nothing is sealed yet; run `ledger seal`")
        raise typer.Exit(3)
    if not signed_here:
        complain("this machine did not sign it, so it comes from the store; check it with `ledger verify --key`")
    latest = parse_checkpoint(text.encode())
    if as_json:
        print_json(Sealed.of(latest))
    else:
        # A signature line holds a dash that is not ASCII, and must come out as UTF-8 in any locale.
        sys.stdout.buffer.write(latest.text.encode())
