from typing import Annotated

import typer

from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, By, Db


def command(
    action: ActionId,
    by: By,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. The agent is told this.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Refuse a waiting call."""
    with answering(db, action) as (ledger, action_id, name):
        ledger.reject(action_id, by=by, reason=reason)
    print(f"Rejected {name}. It will not run.")
