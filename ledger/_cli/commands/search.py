from typing import Annotated

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Agent,
    Db,
    Json,
    Labels,
    Limit,
    OnlyRun,
    Outcome,
    Since,
    ToolId,
    Until,
    option,
    page_size,
    parse_labels,
    parse_time,
)
from ledger._cli.searching import indexed
from ledger._cli.terminal import complain, print_json, print_lines

_ROLES = ("user", "assistant", "system", "tool")
_ROLE = "Take only what the user, assistant, system or a tool said."
_STATUSES = ("succeeded", "failed", "denied", "timed_out", "cancelled", "pending", "running", "unknown")
_STATUS = f"Take only calls of this status: {', '.join(_STATUSES)}."


def command(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="The exact text to find. If it starts with a dash, put -- before it.")
    ],
    run: OnlyRun = None,
    agent: Agent = None,
    tool: ToolId = None,
    label: Labels = None,
    role: Annotated[str | None, option("--role", "ROLE", _ROLE, *_ROLES)] = None,
    status: Annotated[str | None, option("--status", "STATUS", _STATUS, *_STATUSES)] = None,
    outcome: Outcome = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Find text in messages, inputs, outputs, errors and targets.

    Letter case does not matter, and no character has a special meaning. The last recorded comes first.
    """
    import projections
    from ledger._cli.views.hits import hit_lines

    size, labels, since, until = page_size(limit, as_json), parse_labels(label), parse_time(since), parse_time(until)
    with indexed(db) as source:
        found = projections.search(
            source,
            text,
            run=run,
            agent=agent,
            tool=tool,
            labels=labels,
            role=role,
            status=status,
            outcome=outcome,
            since=since,
            until=until,
            limit=size and size + 1,
        )
    if as_json:
        print_json(found[:size])
    else:
        print_lines(line for hit in found[:size] for line in hit_lines(hit))
    if not found:
        complain(f"nothing recorded holds {text[:200]!r}")
    if size and len(found) > size:
        complain("there are more hits: add a filter, or --limit 0 for all")
