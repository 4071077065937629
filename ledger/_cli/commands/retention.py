from typing import Annotated

import typer

from ledger._cli.answering import acting
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, Reason, parse_duration
from ledger._cli.terminal import plain, print_json
from ledger._errors import ConfigurationError


def command(
    db: Db = DEFAULT_DB,
    minimum: Annotated[
        str | None,
        typer.Option("--min", metavar="DURATION", help="Refuse to erase a run before this long, such as 184d."),
    ] = None,
    maximum: Annotated[
        str | None, typer.Option("--max", metavar="DURATION", help="Have a server erase each run after this long.")
    ] = None,
    lift_minimum: Annotated[bool, typer.Option("--lift-min", help="Remove the minimum.")] = False,
    lift_maximum: Annotated[bool, typer.Option("--lift-max", help="Remove the maximum.")] = False,
    reason: Reason = None,
    by: OptionalBy = None,
    as_json: Json = False,
) -> None:
    """Show or set how long the content of runs is kept.

    Both periods count from a run's last activity, and apply to existing runs too. A run on hold is never erased.
    """
    from ledger._domain.retention import in_words
    from projections._custody import retention
    from projections._history.people import who

    least, most = (None if text is None else parse_duration(text) for text in (minimum, maximum))
    if least is not None or most is not None or lift_minimum or lift_maximum:
        with acting(db, by) as ledger:
            ledger.set_retention(
                minimum=least, maximum=most, lift_minimum=lift_minimum, lift_maximum=lift_maximum, reason=reason, by=by
            )
    elif reason or by:
        raise ConfigurationError("say what to change, with --min, --max, --lift-min or --lift-max")
    now = retention(db)
    if as_json:
        print_json(now)
        return
    print(f"Minimum: {in_words(now.minimum_ms)}. No run is erased sooner." if now.minimum_ms else "No minimum.")
    print(f"Maximum: {in_words(now.maximum_ms)}. A server erases older runs." if now.maximum_ms else "No maximum.")
    if now.since:
        by_whom = f" by {plain(who(now.by, now.authenticated))}" if now.by else ""
        print(f"Set at {now.since}{by_whom}" + (f": {plain(now.reason)}" if now.reason else "."))
