from typing import Annotated, Literal

import typer

from ledger._cli.options import DEFAULT_DB, ActionId, By, Db
from ledger._cli.terminal import plain

GROUP = "Recover"


def command(
    action: ActionId,
    effect: Annotated[Literal["applied", "none"], typer.Option(help="Whether the call changed anything.")],
    by: By,
    evidence: Annotated[str | None, typer.Option(metavar="TEXT", help="How you know.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Settle an effect that is in doubt."""
    from ledger import Ledger
    from projections._query.ids import resolve

    with Ledger(db, create=False) as ledger:
        call = ledger._store.call(resolve(ledger._store, action, "action"))
        ledger.resolve(call.id, effect=effect, by=by, evidence=evidence)
    finding = "took effect" if effect == "applied" else "had no effect"
    print(f"Recorded that {plain(call.started.tool_id)} ({call.id}) {finding}.")
