from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, By, Db, Reason


def command(
    action: ActionId,
    by: By,
    reason: Reason = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Let a waiting call run once, with the input that it asked with."""
    with answering(db, action) as (ledger, action_id, name):
        ledger.approve(action_id, by=by, reason=reason)
    print(f"Approved {name}. It runs when the agent's program resumes it.")
