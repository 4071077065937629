from typing import Annotated, Literal

import typer

from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, Db, Reason, RequiredBy

Session = Annotated[
    Literal["command", "rule"] | None,
    typer.Option(
        "--session",
        metavar="WHAT",
        help="For the rest of its session, also approve the same 'command', or all that the same 'rule' asks about.",
    ),
]


def command(
    action: ActionId, by: RequiredBy = None, reason: Reason = None, session: Session = None, db: Db = DEFAULT_DB
) -> None:
    """Let a waiting call run once, with the input that it asked with."""
    with answering(db, action, by) as (ledger, action_id, name):
        ledger.approve(action_id, by=by, reason=reason, session=session)
    print(f"Approved {name}. It runs when the agent's program resumes it.")
    if session:
        what = "the same call" if session == "command" else "what its rule asks about"
        print(f"For the rest of the session, {what} runs without asking. To end that, run `ledger reject {action_id}`.")
