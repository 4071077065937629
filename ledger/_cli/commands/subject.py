from typing import Annotated

import typer

from ledger._cli.answering import acting, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy, RunId
from ledger._cli.terminal import print_json
from projections._display.inert import counted


def command(
    run: RunId,
    subjects: Annotated[list[str], typer.Argument(metavar="TEXT", help="The people whose data the run handled.")],
    db: Db = DEFAULT_DB,
    by: OptionalBy = None,
    as_json: Json = False,
) -> None:
    """Record whose personal data a run handled.

    `ledger erase --subject` and `ledger export --subject` then take the run and its children.
    """
    from ledger._cli.results import SubjectsAdded

    with acting(db, by) as ledger:
        run_id = whole_id(ledger, run, "run", newest=False)
        added = ledger.add_subjects(run_id, subjects, by=by)
    if as_json:
        print_json(SubjectsAdded(run_id, added))
    else:
        print(f"Added {counted(added, 'subject')} to run {run_id}." if added else f"Run {run_id} already names them.")
