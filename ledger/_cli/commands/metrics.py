from typing import Annotated, Literal

import typer

from ledger._cli.options import (
    Agent,
    Dbs,
    Json,
    Labels,
    Since,
    ToolId,
    Until,
    chosen_format,
    locations,
    option,
    parse_labels,
    parse_time,
)
from ledger._cli.terminal import show
from ledger._errors import ConfigurationError

_BY = "Compare runs by model, agent, agent-version or the name of a label."


def command(
    db: Dbs = None,
    agent: Agent = None,
    tool: ToolId = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    by: Annotated[str | None, option("--by", "NAME", _BY, "model", "agent", "agent-version")] = None,
    form: Annotated[
        Literal["text", "json", "prometheus"],
        typer.Option("--format", metavar="NAME", help="Print text, json or prometheus."),
    ] = "text",
    as_json: Json = False,
) -> None:
    """Count how actions, calls and goals ended, and what models cost."""
    import projections

    chosen = chosen_format(form, as_json)
    sources, labels, since, until = locations(db), parse_labels(label), parse_time(since), parse_time(until)
    if by is None:
        show(projections.metrics(sources, agent=agent, tool=tool, labels=labels, since=since, until=until), chosen)
    elif tool is not None or chosen == "prometheus":
        raise ConfigurationError("--by compares whole runs, as text or json; leave out --tool and --format prometheus")
    else:
        show(projections.compare(sources, by=by, agent=agent, labels=labels, since=since, until=until), chosen)
