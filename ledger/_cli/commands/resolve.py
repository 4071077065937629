from typing import Annotated, Literal

import typer

from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, Db, OptionalBy


def command(
    action: ActionId,
    effect: Annotated[
        Literal["applied", "none"], typer.Option(metavar="applied|none", help="Whether the call changed anything.")
    ],
    by: OptionalBy = None,
    evidence: Annotated[str | None, typer.Option(metavar="TEXT", help="How you know.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Settle an effect that is in doubt."""
    with answering(db, action, by) as (ledger, action_id, name):
        ledger.resolve(action_id, effect=effect, by=by, evidence=evidence)
    print(f"Recorded that {name} {'took effect' if effect == 'applied' else 'had no effect'}.")
