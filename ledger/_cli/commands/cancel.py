from ledger._cli.answering import acting, whole_id
from ledger._cli.options import DEFAULT_DB, Db, OptionalBy, Reason, RunId


def command(
    run: RunId,
    by: OptionalBy = None,
    reason: Reason = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Stop a run and its children, from any process."""
    with acting(db, by) as ledger:
        run_id = whole_id(ledger, run, "run")
        ledger.cancel(run_id, by=by, reason=reason)
        finished = ledger._gate.store.run(run_id).finished
    if finished:
        print(f"Run {run_id} has already ended as {finished.status}. Its waiting calls and children are cancelled.")
    else:
        print(f"Cancelled run {run_id}: new calls are refused, waiting ones end, and running ones get the signal.")
