from ledger._cli.options import (
    DEFAULT_DB,
    Agent,
    Db,
    Json,
    Labels,
    Limit,
    OnlyRun,
    Since,
    ToolId,
    Until,
    page_size,
    parse_labels,
    parse_time,
)
from ledger._cli.searching import indexed
from ledger._cli.terminal import complain, print_json, print_lines


def command(
    run: OnlyRun = None,
    agent: Agent = None,
    tool: ToolId = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List where secrets were removed, by kind and never by value.

    The agent saw each of them, so they may need replacing.
    """
    import projections
    from ledger._cli.views.hits import secret_line

    size, labels, since, until = page_size(limit, as_json), parse_labels(label), parse_time(since), parse_time(until)
    with indexed(db) as source:
        found = projections.secrets(
            source, run=run, agent=agent, tool=tool, labels=labels, since=since, until=until, limit=size and size + 1
        )
    if as_json:
        print_json(found[:size])
    else:
        print_lines(map(secret_line, found[:size]))
    if not found:
        complain("no secret was removed")
    if size and len(found) > size:
        complain("there are more: add a filter, or --limit 0 for all")
