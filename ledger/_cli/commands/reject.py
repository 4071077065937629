from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, ActionId, By, Db
from ledger._cli.terminal import plain

GROUP = "Govern"


def command(
    action: ActionId,
    by: By,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. The agent is told this.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Refuse a waiting call."""
    from ledger import Ledger
    from projections._query.ids import resolve

    with Ledger(db, create=False) as ledger:
        call = ledger._store.call(resolve(ledger._store, action, "action"))
        ledger.reject(call.id, by=by, reason=reason)
    print(f"Rejected {plain(call.started.tool_id)} ({call.id}). It will not run.")
