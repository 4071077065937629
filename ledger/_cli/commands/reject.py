from typing import Annotated

import typer

from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, Db, RequiredBy


def command(
    action: ActionId,
    by: RequiredBy = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Say why. The agent is told this.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Refuse a waiting call, or end an approval for a session."""
    from ledger._runtime import run_sync

    with answering(db, action, by) as (ledger, action_id, name):
        revoked = run_sync(ledger._gate.reject(action_id, by, reason))
    print(f"Ended the session's approval of {name}." if revoked else f"Rejected {name}. It will not run.")
