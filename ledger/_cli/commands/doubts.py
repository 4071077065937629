from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Labels, parse_labels
from ledger._cli.terminal import print_json

All = Annotated[
    bool, typer.Option("--all", help="Also list calls that need no person, because their agent saw how they ended.")
]


def command(
    db: Db = DEFAULT_DB, agent: Agent = None, label: Labels = None, explained: All = False, as_json: Json = False
) -> None:
    """List the writes whose effect is unknown.

    Such a call may or may not have changed something. Find out which, and record it with `ledger resolve`.
    """
    from ledger._cli.views.open_calls import print_open_call
    from projections._oversight import MAY_STILL_RUN, doubts

    found = doubts(db, agent=agent, labels=parse_labels(label), explained=explained)
    if as_json:
        print_json(found)
        return
    for item in found:
        ending = "no outcome was recorded" if item.status == "unknown" else item.status.replace("_", " ")
        ending += ", as its agent saw" * item.explained
        source = "" if item.provenance == "enforced" else f" ({item.provenance})"
        error = ": ".join(filter(None, (item.error_code, item.error_message))) or None
        details = {"started": item.started_at, "runner": item.runner, "error": error}
        details["warning"] = MAY_STILL_RUN if item.may_still_run else None
        print_open_call(item, ending + source, {**details, "attempts": item.attempts if item.attempts > 1 else None})
    if found:
        print("Find out what happened, then run `ledger resolve ID --effect applied|none --by NAME --evidence TEXT`.")
    else:
        print("No effect is in doubt.")
