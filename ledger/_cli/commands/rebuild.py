from ledger._cli.options import DEFAULT_DB, Db, Json
from ledger._cli.terminal import console, print_json

GROUP = "Maintain"


def command(db: Db = DEFAULT_DB, json: Json = False) -> None:
    """Make the index behind runs and metrics again, from the log. Writers may go on meanwhile."""
    import projections

    with console(stderr=True).status("Reading the log"):
        events = projections.rebuild(db)
    if json:
        print_json({"events": events})
    else:
        print(f"Rebuilt the index from {events:,} events.")
