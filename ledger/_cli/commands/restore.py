from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import complain, print_json, progress
from projections._display.inert import counted


def command(
    backup: Annotated[str, typer.Argument(metavar="BACKUP", help="The backup's SQLite file or postgresql:// URL.")],
    db: Db = DEFAULT_DB,
    force: Annotated[
        bool, typer.Option("--force", help="Replace what is at --db even if it is another ledger, or no ledger.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check a backup, and put it in the ledger's place.

    Stop whatever uses the ledger first. The file that was there is kept beside it.
    """
    from ledger._cli.results import Restored
    from ledger._proof.home import Home
    from ledger._proof.restoring import restore
    from ledger._store import Store

    with closing(Store(backup, "read")) as store, progress("Restoring") as advance:
        home = Home(store.ledger_id)
        sealed = home.checkpoint()
        events, kept = restore(store, db, advance, force=force)
    if as_json:
        print_json(Restored(events, str(kept) if kept else None))
    else:
        print(f"Restored {counted(events, 'event')}." + (f" The file that was there is now {kept}." if kept else ""))
        print("Idempotency keys used since the backup are forgotten, and what was erased since is back.")
    if sealed and sealed.size > events:
        complain(
            f"the backup lacks {counted(sealed.size - events, 'sealed event')}, which `ledger verify` will report; "
            f"to go on without them, move {home.folder / 'checkpoint'} elsewhere and run `ledger seal`"
        )
