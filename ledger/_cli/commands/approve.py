from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, By, Db, Reason
from ledger._errors import ConfigurationError


def command(
    action: ActionId,
    by: By,
    reason: Reason = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Let a waiting call run once, with the input that it asked with."""
    from projections import approvals

    with answering(db, action) as (ledger, action_id, name):
        # The agent may have asked again since the person looked.
        if action.strip().lower() == "last" and sum(call.state == "waiting" for call in approvals(ledger)) > 1:
            raise ConfigurationError("several calls wait; name one by the id that `ledger approvals` shows")
        ledger.approve(action_id, by=by, reason=reason)
    print(f"Approved {name}. It runs when the agent's program resumes it.")
