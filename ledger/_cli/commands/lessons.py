from typing import Annotated

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Agent,
    Db,
    Json,
    Labels,
    Since,
    ToolId,
    Until,
    count,
    parse_labels,
    parse_time,
)
from ledger._cli.terminal import complain, print_json


def command(
    agent: Agent = None,
    tool: ToolId = None,
    task: Annotated[
        str | None,
        typer.Option("--task", metavar="TEXT", help="Take only runs whose task has this key, or is like this text."),
    ] = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, count("--limit", "Show at most this many, or all with 0.")] = 5,
    max_chars: Annotated[int | None, count("--max-chars", "Print only the lessons that fit this length.", 1)] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Sum up what went wrong and what worked, as text for a prompt."""
    from projections._learning.lessons import lessons

    labels, since, until = parse_labels(label), parse_time(since), parse_time(until)
    found = lessons(
        db,
        agent=agent,
        tool=tool,
        task=task,
        labels=labels,
        since=since,
        until=until,
        limit=limit or None,
        max_chars=max_chars,
    )
    if as_json:
        print_json(found)
    elif found.lessons:
        print(found.text)
    else:
        complain("no lesson fits that length" if found.left_out else "these runs hold nothing to learn from")
