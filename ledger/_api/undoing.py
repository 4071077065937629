"""Undoing what calls were measured to change, as a call of its own in a child run."""

from typing import NamedTuple

from ledger._api.ledger import Ledger
from ledger._domain.action import Action, fold_actions, was_turned_down
from ledger._domain.measurement import UNDO, FileChange
from ledger._domain.result import Result
from ledger._errors import ToolError
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._gate.commands import Origin
from ledger._runtime import run_sync
from ledger._tools.spec import specify
from ledger._watch import outbox, restoring, windows
from ledger._watch.keep import keep_file
from ledger._watch.restoring import CannotUndoError

AGENT = "ledger-undo"
_PATIENCE_MS = 3_600_000


class Undo(NamedTuple):
    subject: str
    """The id of a run or of an action."""
    calls: list[Action]
    """Those that changed files."""
    unmeasured: list[Action]
    """They may have changed something, and nobody looked."""
    steps: list[FileChange]
    obstacles: list[str]
    strays: list[str]


def prepare(ledger: Ledger, subject: str, *, is_run: bool, measure: bool) -> Undo:
    """With `measure`, a call whose process has died is measured first, which is recorded."""
    store, executor = ledger._gate.store, ledger._executor
    if is_run:
        store.run(subject)
        events = (event for member in store.family(subject) for event in store.run_events(member))
        actions = list(fold_actions(events).values())
    else:
        actions = [store.action(subject)]
    at_work = {window.action_id for window in windows.open_windows()} if keep_file().exists() else set()
    if measure and at_work:
        actions = [run_sync(executor.measuring.catch_up(one.id)) if one.id in at_work else one for one in actions]
        at_work = {window.action_id for window in windows.open_windows()}
    changes: list[FileChange] = []
    calls, unmeasured, obstacles = [], [], []
    for action in actions:
        try:
            own = _changes_of(action, action.id in at_work)
        except CannotUndoError as obstacle:
            obstacles.append(str(obstacle))
            continue
        changes += own or ()
        if own and action.started.tool_id != UNDO:
            calls.append(action)
        elif own is None and action.effect != "none" and not action.same_as and action.started.surface != "agents":
            unmeasured.append(action)
    steps, more, strays = restoring.plan(changes)
    # To undo an undo is the one case in which it is the call that changed the files.
    return Undo(subject, calls or actions[-1:], unmeasured, steps, obstacles + more, strays)


def _changes_of(action: Action, at_work: bool) -> list[FileChange] | None:
    """None if it was not watched."""
    name, found = f"{action.started.tool_id} ({action.id})", None
    if at_work:
        raise CannotUndoError(f"{name} has not been measured to its end, and may still be running")
    for attempt in action.attempts:
        if not attempt.measured or was_turned_down(action, attempt.id):
            continue
        if attempt.measured.erased:
            raise CannotUndoError(f"what {name} changed has been erased")
        kept = outbox.kept_changes(attempt.id) if keep_file().exists() else None
        if kept is None:
            raise CannotUndoError(f"the files of {name} are not, or no longer, kept in {keep_file().parent}")
        if trouble := attempt.measured.said("trouble"):
            raise CannotUndoError(f"what {name} changed is not known: {trouble}")
        # An undo that was cut off left each file in one of its two known states. Anything else is not its work.
        found = (found or []) + ([] if action.started.tool_id == UNDO and attempt.measured.late else kept)
    return found


def perform(ledger: Ledger, undo: Undo, by: str | None, reason: str | None) -> Result:
    """It is watched like any other call, so it can itself be undone."""

    def put_back(calls: list[str], by: str | None, reason: str | None) -> dict[str, object]:
        """Restore the files that these calls changed."""
        try:
            return {"folders_left": restoring.restore(undo.steps)}
        except CannotUndoError as obstacle:
            # While another call overlaps, the measurement cannot say that this one has begun.
            begun = restoring.has_begun(undo.steps)
            raise ToolError("cannot_undo", str(obstacle), effect="applied" if begun else "none") from None

    folders = list(dict.fromkeys(step.folder for step in undo.steps))
    options = {"id": UNDO, "surface": "files", "watch": folders, "timeout_ms": _PATIENCE_MS, "idempotent": True}
    request = ToolRequest(UNDO, {"calls": [call.id for call in undo.calls], "by": by, "reason": reason})
    intent = ActionIntent(description=f"Undo {undo.subject}" + f", asked for by {by}" * bool(by), tool=request)
    with ledger.run(agent=AGENT, task=f"Undo {undo.subject}", parent=undo.subject) as run:
        # As a compensation, it may run although the run above it was cancelled.
        origin = Origin(compensates=undo.calls[-1].id)
        return run_sync(ledger._executor.execute(run.id, intent, origin, specify(put_back, options), _PATIENCE_MS))
