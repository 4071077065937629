from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Db,
    Json,
)
from ledger._cli.terminal import complain, print_json


def command(
    db: Db = DEFAULT_DB,
    every: Annotated[bool, typer.Option("--all", help="Earlier keys too, one to a line, oldest first.")] = False,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace the signing key, and print the new key.")] = False,
    as_json: Json = False,
) -> None:
    """Print the public key that verifies checkpoints and bundles."""
    from ledger._proof.errors import NoKeyError
    from ledger._proof.home import Home
    from ledger._proof.sealer import Sealer
    from ledger._store import Store

    with closing(Store(db, "write" if rotate else "read")) as store:
        if rotate:
            Sealer(store).rotate()
            complain("the old signing key is destroyed; what it signed still verifies with `ledger key --all`")
        home = Home(store.ledger_id)
    keys = [str(key) for key in home.verifier_keys()]
    if not keys:
        raise NoKeyError(
            f"this ledger has no key in {home.folder}; set LEDGER_HOME to the folder that holds it, "
            "or run `ledger seal` to make one"
        )
    current = str(home.signing_key().verifier) if home.can_sign else keys[-1]
    if as_json:
        print_json({"key": current, "earlier": [key for key in keys if key != current], "folder": str(home.folder)})
    else:
        print(*(keys if every else [current]), sep="\n")
