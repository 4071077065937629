from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, print_json


def command(
    db: Db = DEFAULT_DB,
    every: Annotated[bool, typer.Option("--all", help="Print the earlier keys too, oldest first.")] = False,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace the signing key, and print the new key.")] = False,
    as_json: Json = False,
) -> None:
    """Print the public key that verifies checkpoints and bundles."""
    from ledger._cli.results import Keys
    from projections._custody import public_keys

    if rotate:
        from ledger._proof.sealer import Sealer
        from ledger._store import Store

        with closing(Store(db, "write")) as store:
            Sealer(store).rotate()
        complain("the old signing key is destroyed; what it signed still verifies with `ledger key --all`")
    current, keys, folder = public_keys(db)
    if as_json:
        print_json(Keys(current, [key for key in keys if key != current], folder))
    else:
        print(*(keys if every else [current]), sep="\n")
