from typing import Annotated

from ledger._cli.options import (
    DEFAULT_DB,
    Agent,
    Db,
    Json,
    Labels,
    OnlyRun,
    Since,
    ToolId,
    Until,
    count,
    page_size,
    parse_labels,
    parse_time,
)
from ledger._cli.terminal import complain, print_json, show

_SHOWN = 20
_LIMIT = f"Show at most this many, or all with 0. Default: {_SHOWN}, or all as JSON."


def command(
    run: OnlyRun = None,
    agent: Agent = None,
    tool: ToolId = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, count("--limit", _LIMIT)] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Group what goes wrong across runs.

    It finds failures, loops, repeated denials, and calls that a later one put right.
    """
    from projections._learning.patterns import patterns
    from projections._learning.text import draw

    labels, since, until = parse_labels(label), parse_time(since), parse_time(until)
    found = patterns(db, run=run, agent=agent, tool=tool, labels=labels, since=since, until=until)
    shown = found[: page_size(limit, as_json, _SHOWN)]
    if as_json:
        print_json(shown)
    elif found:
        show(draw(shown))
        if len(shown) < len(found):
            complain(f"{len(found) - len(shown):,} more; raise --limit to see them")
    else:
        complain("no call failed, was denied or was repeated in a loop")
