from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, By, Db, Json
from ledger._cli.terminal import print_json


def command(
    subject: Annotated[str, typer.Argument(metavar="ID", help="A run or an action: its id, a short form, or 'last'.")],
    by: By,
    score: Annotated[float | None, typer.Option("--score", metavar="NUMBER", help="On any scale.")] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="What the evaluator found.")] = None,
    attributed_to: Annotated[
        str | None,
        typer.Option("--attributed-to", metavar="ID", help="The reasoning, decision or behavior behind a missed goal."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Attach a score or a note to a run or an action."""
    from ledger import Ledger
    from projections._query.ids import resolve

    with Ledger(db, create=False) as ledger:
        subject_id = resolve(ledger._store, subject, "any")
        blamed = None if attributed_to is None else resolve(ledger._store, attributed_to, "any")
        evaluation_id = ledger.evaluate(subject_id, by=by, score=score, note=note, attributed_to=blamed)
    if as_json:
        print_json({"evaluation_id": evaluation_id, "subject_id": subject_id})
    else:
        print(f"Recorded evaluation {evaluation_id} of {subject_id}.")
