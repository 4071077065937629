import sys
from contextlib import closing

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Db,
    Json,
)
from ledger._cli.terminal import complain, print_json


def command(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Print the latest signed checkpoint, to keep elsewhere.

    Keep it where those who run the ledger cannot change it, and give it to `ledger verify --checkpoint`.
    """
    from ledger._proof.checkpoint import checkpoint_json
    from ledger._proof.home import Place
    from ledger._proof.tables import published
    from ledger._store import Store

    with closing(Store(db, "read")) as store:
        latest = Place(store.database.address).witnessed(store.ledger_id)
        if latest is None:
            latest = max(published(store).values(), key=lambda checkpoint: checkpoint.size, default=None)
            if latest is None:
                complain("nothing is sealed yet; run `ledger seal`")
                raise typer.Exit(3)
            complain("this machine did not sign it, so it comes from the store; check it with `ledger verify --key`")
    if as_json:
        print_json(checkpoint_json(latest))
    else:
        # A signature line holds a dash that is not ASCII, and must come out as UTF-8 in any locale.
        sys.stdout.buffer.write(latest.text.encode())
