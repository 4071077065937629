from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Since, Until, parse_time
from ledger._cli.terminal import complain, print_json, print_lines, progress


def command(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A glob, such as '*.env'. A * also spans slashes.")],
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show who read or changed a target.

    Each touch has its time, its decision, and the goal that it served.
    """
    from ledger._cli.views.touches import touch_lines
    from projections._extract import Extract, select
    from projections._query.served import is_remote
    from projections._query.source import opened
    from projections._touched import touched, touches_in

    since, until = parse_time(since), parse_time(until)
    with progress("Searching") as advance:
        if is_remote(db):
            found = touched(db, target, agent=agent, since=since, until=until)
        else:
            with opened(db) as store:
                extract = Extract(store, select(store, agent=agent, since=since, until=until))
                extract.progress = lambda position: advance(position, extract.head)
                found = touches_in(extract, target)
    if as_json:
        print_json(found)
    else:
        for touch in found.touches:
            print_lines(touch_lines(touch))
    if not found.touches:
        complain(f"no recorded target fits {target!r}")
    if found.near_misses:
        complain(f"other targets that hold this text: {found.near_misses:,}; search for '*{target.strip('*')}*'")
    if found.unsearched:
        complain(
            f"calls and changes that could not be searched, being erased or of no known time: {found.unsearched:,}"
        )
