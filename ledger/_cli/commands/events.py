import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json, OnlyRun, count
from ledger._cli.terminal import as_json_text, print_json


def command(
    run: OnlyRun = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="GLOB", help="Take only events of this type, such as 'tool.*'."),
    ] = None,
    after: Annotated[int, count("--after", "Start after this position in the log.")] = 0,
    limit: Annotated[int, count("--limit", "Show at most this many. Default: 0, which is all.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events, until Ctrl-C.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Print the log, or follow it.

    The JSON is one list. With --follow, each event is an object on a line of its own.
    """
    import projections
    from projections._events import fields
    from projections._query.served import reached

    with reached(db) as store, suppress(*[KeyboardInterrupt] * follow):
        found = projections.events(store, run=run, types=types or (), after=after, follow=follow)
        found = islice(found, limit or None)
        if as_json and not follow:
            _print_list(map(fields, found))
            return
        from ledger._cli.views.events import event_line

        @lru_cache(maxsize=256)
        def imported(run_id: str | None) -> bool:
            return run_id is not None and store.run(run_id).started.provenance == "imported"

        for event in found:
            if as_json:
                print_json(fields(event), compact=True)
            else:
                print(event_line(event, imported(event.run_id)))
            if follow:
                sys.stdout.flush()


def _print_list(events: Iterable[object]) -> None:
    """Streamed, since a log may not fit in memory."""
    lead = "[\n"
    for event in events:
        sys.stdout.write(lead + as_json_text(event))
        lead = ",\n"
    print("[]" if lead == "[\n" else "\n]")
