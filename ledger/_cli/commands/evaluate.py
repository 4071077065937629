from typing import Annotated

import typer

from ledger._cli.answering import acting, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, OptionalBy
from ledger._cli.terminal import print_json


def command(
    subject: Annotated[str, typer.Argument(metavar="ID", help="A run or an action: its id, a short form, or 'last'.")],
    by: OptionalBy = None,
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
    with acting(db, by, named=True) as ledger:
        subject_id = whole_id(ledger, subject, "any")
        blamed = None if attributed_to is None else whole_id(ledger, attributed_to, "any")
        evaluation_id = ledger.evaluate(subject_id, by=by, score=score, note=note, attributed_to=blamed)
    if as_json:
        print_json({"evaluation_id": evaluation_id, "subject_id": subject_id})
    else:
        print(f"Recorded evaluation {evaluation_id} of {subject_id}.")
