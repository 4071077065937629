from typing import Annotated

import typer

from ledger._cli.answering import acting, whole_id
from ledger._cli.options import DEFAULT_DB, Db, Json, RequiredBy
from ledger._cli.terminal import print_json


def command(
    subject: Annotated[
        str, typer.Argument(metavar="ID", help="The whole or short id of a run or an action, or 'last'.")
    ],
    by: RequiredBy = None,
    score: Annotated[
        float | None, typer.Option("--score", metavar="NUMBER", help="Give this score, on any scale.")
    ] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Say what you found.")] = None,
    attributed_to: Annotated[
        str | None,
        typer.Option(
            "--attributed-to", metavar="ID", help="Blame a missed goal on this reasoning, decision or behavior."
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Attach a score or a note to a run or an action."""
    from ledger._cli.results import Evaluated

    with acting(db, by, named=True) as ledger:
        subject_id = whole_id(ledger, subject, "any")
        blamed = None if attributed_to is None else whole_id(ledger, attributed_to, "any")
        evaluation_id = ledger.evaluate(subject_id, by=by, score=score, note=note, attributed_to=blamed)
    if as_json:
        print_json(Evaluated(evaluation_id, subject_id))
    else:
        print(f"Recorded evaluation {evaluation_id} of {subject_id}.")
