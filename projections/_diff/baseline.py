"""Choosing the run to compare with: the last good one of the same task."""

from ledger._errors import UnknownIdError
from ledger._store import Store
from projections._history.fold import History, load
from projections._receipt.build import build
from projections._receipt.family import family, standing_checks
from projections._runs import runs


def last_good(store: Store, history: History, now: str) -> tuple[History, str | None]:
    """That run, and a notice about the choice. Where any run was judged, only an achieved one is good."""
    key, task, agent = history.started.task_key, history.started.said("task"), history.started.agent
    if key:
        same = runs(store, task_key=key)
    elif task:
        same = [run for run in runs(store, search=task) if run.task == task]
    else:
        raise UnknownIdError(f"run {history.id} has no task key and no readable task; name the run to compare it with")
    judged = any(run.achieved is not None for run in same)
    related = {history.started.parent_run_id, *(member.id for member in history.family())}
    done = [
        run for run in same if run.run_id not in related and (run.achieved if judged else run.status == "completed")
    ]
    flawed: tuple[History, str] | None = None
    for run in sorted(done, key=lambda run: run.agent != agent):
        candidate = load(store, run.run_id)
        if not (flaw := _flaw(candidate, now)):
            return (
                candidate,
                None if run.agent == agent else "This agent has no good run of the task, so it is another's.",
            )
        flawed = flawed or (candidate, flaw)
    if flawed and judged:  # Someone has said that it did the task all the same.
        return flawed[0], f"No run of the task is free of faults. The other one achieved it, but has {flawed[1]}."
    success = "achieved its goal" if judged else "completed" + " without a failed check or write" * bool(flawed)
    raise UnknownIdError(f"no other run of this task has {success}; name the run to compare it with")


def _flaw(history: History, now: str) -> str | None:
    """Why a run is no good baseline. A failure that it put right itself does not count."""
    receipt = build(history, now)
    if any(check.status == "failed" for check in standing_checks(receipt.checks, receipt.children)):
        return "a failed check"
    for member in family(receipt):
        mended = (
            {one.action_id for one in member.outcome.recovery.recovered if one.how == "repeated"}
            if member.outcome.recovery
            else ()
        )
        for call in member.tools:
            writes = call.action_class != "read" and "looks" not in call.inferred and not call.same_as
            if writes and (call.status in ("failed", "timed_out") or call.in_doubt) and call.action_id not in mended:
                return "a failed write"
    return None
