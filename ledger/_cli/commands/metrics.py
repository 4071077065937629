from typing import Annotated

import typer

from ledger._cli.options import Agent, Json, Since, ToolId, Until, parse_time
from ledger._cli.views import Dbs, chosen_format, locations, show

GROUP = "Read"


def command(
    db: Dbs = None,
    agent: Agent = None,
    tool: ToolId = None,
    since: Since = None,
    until: Until = None,
    json: Json = False,
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print Prometheus's text format.")] = False,
    format: Annotated[str | None, typer.Option("--format", metavar="NAME", help="text, json or prometheus.")] = None,
) -> None:
    """Count actions, tool calls and goals, by how they ended."""
    import projections

    form = chosen_format("text", format, json=json, prometheus=prometheus)
    found = projections.metrics(locations(db), agent=agent, tool=tool, since=parse_time(since), until=parse_time(until))
    show(found, form)
