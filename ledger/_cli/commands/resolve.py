from typing import Annotated, Literal

import typer

from ledger._cli.answering import answering
from ledger._cli.options import DEFAULT_DB, ActionId, Db, RequiredBy
from ledger._cli.terminal import complain


def command(
    action: ActionId,
    effect: Annotated[
        Literal["applied", "none"], typer.Option(metavar="applied|none", help="Say whether the call changed anything.")
    ],
    by: RequiredBy = None,
    evidence: Annotated[str | None, typer.Option(metavar="TEXT", help="Say how you know.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Record whether a call in doubt took effect."""
    from ledger import _clock as clock
    from projections._oversight import MAY_STILL_RUN, may_still_run

    with answering(db, action, by) as (ledger, action_id, name):
        # Asked first, since a call on another host counts as over once it is resolved.
        unstopped = may_still_run(ledger._gate.store.action(action_id), clock.now())
        ledger.resolve(action_id, effect=effect, by=by, evidence=evidence)
    print(f"Recorded that {name} {'took effect' if effect == 'applied' else 'had no effect'}.")
    if unstopped:
        complain(f"{MAY_STILL_RUN} If it ends otherwise than you said, the receipt will flag that.")
