from typing import Annotated

import typer

from ledger._cli.options import (
    Agent,
    Dbs,
    Json,
    Labels,
    Limit,
    Since,
    ToolId,
    Until,
    locations,
    option,
    page_size,
    parse_labels,
    parse_time,
)
from ledger._cli.terminal import complain, print_json, show

_STATUSES = ("running", "pending", "completed", "failed", "cancelled", "unknown")
_STATUS = f"Take only runs of this status: {', '.join(_STATUSES)}."


def command(
    db: Dbs = None,
    agent: Agent = None,
    status: Annotated[str | None, option("--status", "STATUS", _STATUS, *_STATUSES)] = None,
    tool: ToolId = None,
    label: Labels = None,
    task_key: Annotated[
        str | None, typer.Option("--task-key", metavar="KEY", help="Take only runs with this task key.")
    ] = None,
    since: Since = None,
    until: Until = None,
    search: Annotated[
        str | None,
        typer.Option(
            "--search", metavar="TEXT", help="Take only runs with this text in their task, agent, id or a tool's id."
        ),
    ] = None,
    before: Annotated[
        str | None,
        typer.Option("--before", metavar="RUN", help="Take only runs older than this one, to get the next page."),
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List runs, with the last recorded first."""
    import projections

    size = page_size(limit, as_json)
    found = projections.runs(
        locations(db),
        agent=agent,
        status=status,
        tool=tool,
        labels=parse_labels(label),
        task_key=task_key,
        since=parse_time(since),
        until=parse_time(until),
        search=search,
        before=before,
        limit=size and size + 1,
    )
    page = found[:size]
    if as_json:
        print_json(page)
    elif page:
        from ledger._cli.views.runs import draw_runs

        show(draw_runs(page))
    else:
        complain("no runs to show")
    if len(found) > len(page):
        complain(f"there are more runs: add --before {page[-1].run_id}, or --limit 0 for all")
