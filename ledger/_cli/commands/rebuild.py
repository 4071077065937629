from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import print_json, progress
from projections._display.inert import counted


def command(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Rebuild the index behind runs and metrics, from the log.

    Writers may go on meanwhile.
    """
    import projections

    with progress("Reading the log"):
        events = projections.rebuild(db)
    if as_json:
        print_json({"events": events})
    else:
        print(f"Rebuilt the index from {counted(events, 'event')}.")
