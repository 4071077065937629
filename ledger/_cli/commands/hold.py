from typing import Annotated

import typer

from ledger._cli.answering import acting, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, Reason
from ledger._cli.terminal import plain, print_json
from ledger._errors import ConfigurationError


def command(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's whole or short id, or 'last'. Leave it out to list the holds."),
    ] = None,
    db: Db = DEFAULT_DB,
    lift: Annotated[bool, typer.Option("--lift", help="End the hold.")] = False,
    reason: Reason = None,
    by: OptionalBy = None,
    as_json: Json = False,
) -> None:
    """Keep a run from being erased, or list the holds.

    A hold covers the run's children too, and lasts until it is lifted.
    """
    from ledger._cli.results import Held

    if run is None:
        if lift or reason or by:
            raise ConfigurationError("name the run, as in `ledger hold RUN`")
        _list(db, as_json)
        return
    with acting(db, by) as ledger:
        run_id = whole_id(ledger, run, "run", newest=False)
        (ledger.lift_hold if lift else ledger.hold)(run_id, reason=reason, by=by)
    if as_json:
        print_json(Held(run_id, held=not lift))
    else:
        print(f"Lifted the hold on run {run_id}." if lift else f"Run {run_id} is on hold.")


def _list(db: str, as_json: bool) -> None:
    from projections._custody import holds
    from projections._history.people import who

    if as_json:
        print_json(holds(db))
        return
    rows = ((one.run_id, one.since, who(one.by, one.authenticated), one.reason) for one in holds(db))
    print("\n".join("  ".join(plain(value) for value in row if value) for row in rows) or "No run is on hold.")
