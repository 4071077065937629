import json as json_text
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import print_json
from ledger._errors import ConfigurationError

GROUP = "Read"


def command(
    of: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run and its children.")] = None,
    db: Db = DEFAULT_DB,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="The same as the argument.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="GLOB", help="Only these types, such as 'tool.*'.")
    ] = None,
    after: Annotated[int, typer.Option("--after", min=0, max=2**62, help="Start after this position.")] = 0,
    limit: Annotated[int, typer.Option("--limit", min=0, max=2**62, help="Stop after this many. 0 for all.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events, until Ctrl-C.")] = False,
    json: Json = False,
) -> None:
    """Print the log. As JSON it is a list, or with --follow one object to a line."""
    import projections
    from projections._events import fields
    from projections._query.source import opened

    if of is not None and run is not None:
        raise ConfigurationError("name the run once: as the argument, or with --run")
    with opened(db) as store, suppress(*[KeyboardInterrupt] * follow):
        found = projections.events(store, run=run if of is None else of, types=types or (), after=after, follow=follow)
        found = islice(found, limit or None)
        if json and not follow:
            return _print_list(map(fields, found))
        from ledger._cli.listings import event_line

        @lru_cache(maxsize=256)
        def imported(run_id: str | None) -> bool:
            return run_id is not None and store.run(run_id).started.provenance == "imported"

        for event in found:
            if json:
                print_json(fields(event), compact=True)
            else:
                print(event_line(event, imported(event.run_id)))
            if follow:
                sys.stdout.flush()
    return None


def _print_list(events: Iterable[object]) -> None:
    """Streamed, since a log may not fit in memory."""
    lead = "[\n"
    for event in events:
        sys.stdout.write(lead + json_text.dumps(event).replace("\x7f", "\\u007f"))
        lead = ",\n"
    print("[]" if lead == "[\n" else "\n]")
