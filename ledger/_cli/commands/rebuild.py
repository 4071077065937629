from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import print_json, progress
from projections._display.inert import counted


def command(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Rebuild the indexes behind runs, metrics and search, from the log.

    Agents may keep writing while it runs.
    """
    from ledger._cli.results import EventCount
    from projections._query.source import opened
    from projections._rebuild import rebuild_in

    with opened(db, "write") as store, progress("Reading the log") as advance:
        events = rebuild_in(store, advance)
    if as_json:
        print_json(EventCount(events))
    else:
        print(f"Rebuilt the index from {counted(events, 'event')}.")
