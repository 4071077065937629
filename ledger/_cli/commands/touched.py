from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Agent, Db, Json, Labels, Since, Until, parse_labels, parse_time
from ledger._cli.searching import indexed
from ledger._cli.terminal import complain, print_json, print_lines

_TARGET = "A command such as 'git push', or a glob such as '*.env', in which * also matches slashes."


def command(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_TARGET)],
    as_command: Annotated[
        bool, typer.Option("--command", help="Read TARGET only as a command pattern, as a policy file does.")
    ] = False,
    agent: Agent = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show who read or changed a target, or ran a command.

    Each entry has its time, the policy's decision, and the goal that it served.
    """
    import projections
    from ledger._cli.views.touches import touch_lines

    labels, since, until = parse_labels(label), parse_time(since), parse_time(until)
    with indexed(db) as source:
        found = projections.touched(
            source, target, command=as_command, agent=agent, labels=labels, since=since, until=until
        )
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
        why = "being unparsable, erased or of no known time"
        complain(f"calls and changes that could not be searched, {why}: {found.unsearched:,}")
