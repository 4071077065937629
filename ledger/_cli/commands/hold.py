from contextlib import closing
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, Reason
from ledger._cli.terminal import plain, print_json
from ledger._errors import ConfigurationError


def command(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's id, a short form, or 'last'. Without it, list the holds."),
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
    from ledger import Ledger
    from projections._query.ids import resolve

    if run is None:
        if lift or reason or by:
            raise ConfigurationError("name the run, as in `ledger hold RUN`")
        _list(db, as_json)
        return
    with Ledger(db, create=False) as ledger:
        run_id = resolve(ledger._store, run, "run")
        (ledger.lift_hold if lift else ledger.hold)(run_id, reason=reason, by=by)
    if as_json:
        print_json({"run_id": run_id, "held": not lift})
    else:
        print(f"Lifted the hold on run {run_id}." if lift else f"Run {run_id} is on hold.")


def _list(db: str, as_json: bool) -> None:
    from ledger._proof.erasure import holds
    from ledger._store import Store

    with closing(Store(db, "read")) as store:
        rows = [
            {"run_id": hold.run_id, "since": hold.timestamp, "by": hold.said("by"), "reason": hold.said("reason")}
            for hold in holds(store)
        ]
    if as_json:
        print_json(rows)
    else:
        lines = ("  ".join(plain(value) for value in row.values() if value) for row in rows)
        print("\n".join(lines) or "No run is on hold.")
