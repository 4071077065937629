import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from ledger._cli.options import (
    DEFAULT_DB,
    Agent,
    Db,
    Labels,
    OnlyRun,
    Outcome,
    Since,
    ToolId,
    Until,
    option,
    parse_labels,
    parse_time,
)
from ledger._cli.terminal import complain, progress
from ledger._errors import ConfigurationError
from projections._display.inert import counted
from projections._exports import FORMATS, choose
from projections._query.choice import TEST_SHARE, Choice

_FORMAT = f"Write one of {', '.join(FORMATS)}. Default: what the ending of --output implies, or jsonl."


def command(
    form: Annotated[str | None, option("--format", "NAME", _FORMAT, *FORMATS)] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write to this file instead of standard output."),
    ] = None,
    run: OnlyRun = None,
    agent: Agent = None,
    with_children: Annotated[
        bool, typer.Option("--with-children", help="With --agent, also take the child runs of other agents.")
    ] = False,
    tool: ToolId = None,
    changed_state: Annotated[
        bool, typer.Option("--changed-state", help="Take only calls that changed state, or may have.")
    ] = False,
    label: Labels = None,
    subject: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Export all that is held about this person.")
    ] = None,
    since: Since = None,
    until: Until = None,
    any_step: Annotated[
        bool, typer.Option("--any-step", help="Take a call if any step of it lies in the period, not only its start.")
    ] = False,
    outcome: Outcome = None,
    min_score: Annotated[
        float | None, typer.Option("--min-score", metavar="N", help="Take only runs with at least this score.")
    ] = None,
    max_score: Annotated[
        float | None, typer.Option("--max-score", metavar="N", help="Take only runs with at most this score.")
    ] = None,
    split: Annotated[
        str | None,
        option("--split", "train|test", "Take only this part of the tasks. No task is in both.", "train", "test"),
    ] = None,
    test_share: Annotated[
        float | None,
        typer.Option("--test-share", metavar="N", help=f"Put this share of the tasks in test. Default: {TEST_SHARE}."),
    ] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Let the verifier of a bundle check that nothing was left out of it.")
    ] = False,
    no_content: Annotated[
        bool, typer.Option("--no-content", help="Leave out inputs, outputs, targets and all other recorded text.")
    ] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Write the record as a bundle, a table, a page or training data.

    Use bundle or xlsx for an auditor, csv for a spreadsheet, and ocsf for a SIEM. Use episodes or parquet for a
    learning pipeline, and messages, preferences or unpaired for training a model.
    """
    from ledger._store.location import is_served
    from projections._exports.destination import refuse_the_ledger, replacing
    from projections._exports.exporting import Filters, export, watched_export
    from projections._query.source import opened

    path = None if output == "-" else output
    choice = Choice(outcome, min_score, max_score, split, test_share).checked()
    since, until = parse_time(since), parse_time(until)
    filters = Filters(run, agent, tool, since, until, not no_content, parse_labels(label), choice)._replace(
        with_children=with_children, any_step=any_step, changed_state=changed_state, subject=subject, complete=complete
    )
    chosen = choose(form, path, filters.flags)
    if since and until and since >= until:
        raise ConfigurationError("--since must be earlier than --until")
    on_screen = path is None and sys.stdout.isatty()
    if on_screen and chosen.binary:
        raise ConfigurationError("this format is not text; name a file with -o")

    name = next(name for name, one in FORMATS.items() if one is chosen)
    with ExitStack() as stack:
        store = None if is_served(db) else stack.enter_context(opened(db, "write" if chosen.seals else "read"))
        if store and path is not None:
            refuse_the_ledger(store, path)
        file = sys.stdout.buffer if path is None else stack.enter_context(replacing(path))
        if store and chosen.seals and isinstance(db, str):
            from ledger._proof.sealer import Sealer

            Sealer(store).seal_for_bundle()
        advance = stack.enter_context(progress("Exporting", wanted=not on_screen))
        done = watched_export(store, name, filters, file, advance) if store else export(db, name, filters, file)
    for note in done.notes:
        complain(note)
    if path is not None:
        complain(f"wrote {counted(done.records, chosen.unit)} to {path}")
    elif done.records == 0:
        complain(f"there is no {chosen.unit} to export")
    if done.broken:
        raise typer.Exit(1)
