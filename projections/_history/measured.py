"""What the record says was measured: whose each change is, what a measurement covered, and what was undone."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from ledger._domain.action import Action
from ledger._domain.event import Event
from ledger._domain.findings import ChangeRecorded
from ledger._domain.invocation import ToolMeasured
from ledger._domain.measurement import UNDO, is_within
from ledger._domain.times import moment
from ledger._store import Store
from ledger._store.search import decoded
from projections._history.fold import History, load

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def surveys(call: Action) -> list[ToolMeasured]:
    """The last measurement of each attempt."""
    return [attempt.measured for attempt in call.attempts if attempt.measured]


def watched_folders(root: History) -> list[str]:
    """Those of a run and its descendants."""
    found = (survey for member in root.family() for call in member.calls.values() for survey in surveys(call))
    return sorted({folder for survey in found for folder in survey.said("folders", ())})


def was_watched(root: History) -> bool:
    return any(surveys(call) for member in root.family() for call in member.calls.values())


def measured_in(root: History) -> list[ChangeRecorded]:
    """The measured changes of a run and its descendants, those by no call too, in the order of the log."""
    found = (change for member in root.family() for change in member.changes if change.measured)
    return sorted(found, key=lambda change: change.position or 0)


def earlier_than(root: History) -> set[str]:
    """The ids of the changes by no call that may predate the run, since the snapshot before them does."""
    nobodys = [change for change in measured_in(root) if not change.action_id]
    if not nobodys:
        return set()
    start = (moment(root.started.timestamp) - _EPOCH) // timedelta(microseconds=1)
    looks = sorted(e.position or 0 for member in root.family() for e in member.events if isinstance(e, ToolMeasured))

    def predates(change: ChangeRecorded) -> bool:
        if change.erased:  # Its times are gone, but only the first measurement reaches back that far.
            return len(looks) < 2 or (change.position or 0) < looks[1]
        return bool(change.said("since") < start)

    return {change.originator_id for change in nobodys if predates(change)}


def undone_in(root: History, now: str) -> dict[str, str]:
    """For each call whose measured changes were undone, the action that did it. An undo may be undone in turn."""
    undos = [call for member in root.family() for call in member.calls.values() if call.started.tool_id == UNDO]
    undone: dict[str, str] = {}
    for undo in sorted(undos, key=lambda call: call.started.position or 0, reverse=True):
        if undo.status(now) == "succeeded" and undo.id not in undone:
            listed = undo.arguments.get("calls") if isinstance(undo.arguments, dict) else None
            named = listed if isinstance(listed, list) else [undo.started.compensates]
            undone = {action_id: undo.id for action_id in named if isinstance(action_id, str)} | undone
    return undone


def outermost(store: Store, history: History) -> History:
    """Where to look for undos: that of a child's calls may lie under any of its ancestors."""
    if not (history.started.parent_run_id and measured_in(history)):
        return history
    run_id = history.id
    while (parent := store.run(run_id).started.parent_run_id) and store.latest(parent):
        run_id = parent
    return load(store, run_id)


def changes_of(store: Store, call: Action, *, content: bool = True) -> Iterator[ChangeRecorded]:
    """Without reading its run: each part of a list follows its `tool.measured`, in the same commit."""

    def belongs(event: Event) -> bool:
        return event.type == "limit.corrected" or (isinstance(event, ChangeRecorded) and bool(event.measured))

    parts: list[Event] = [*surveys(call)]
    if any(survey.part > 1 for survey in surveys(call)):
        newest = max(part.position or 0 for part in parts)
        parts = [*decoded(row for row in store.owned(call.id, content=False) if row.id <= newest)]
    for part in parts:
        if isinstance(part, ToolMeasured):
            following = takewhile(belongs, store.read(part.position or 0, content=content))
            yield from (one for one in following if isinstance(one, ChangeRecorded) and one.action_id == call.id)


def is_command(call: Action) -> bool:
    return call.started.action_class == "execute" or call.started.surface == "shell"


def common_folder(folders: Collection[str]) -> str | None:
    return posixpath.commonpath(list(folders)) if folders and all(one.startswith("/") for one in folders) else None


def relative(path: str, folder: str | None) -> str:
    """As it is, unless it lies below the folder."""
    return path.removeprefix(f"{folder.rstrip('/')}/") if folder else path


class Coverage:
    """Which of the names that a call gives are answered by its measurement. Only their text is known."""

    def __init__(self, call: Action, changes: Iterable[ChangeRecorded]) -> None:
        self._surveys = surveys(call)
        self._changed = {change.said("target") for change in changes}
        self._cwd = call.started.said("cwd")
        self.folders: list[str] = [folder for survey in self._surveys for folder in survey.said("folders", ())]
        self._every_attempt = all(attempt.measured for attempt in call.attempts if attempt.started)
        words = " ".join(map(str, call.started.said("targets") or ())).replace("(", " ").replace(";", " ").split()
        # A function may start a relative name at its own folder, whatever its process's is.
        self._has_own_base = call.started.provenance == "enforced" and not is_command(call)
        self._wanders = is_command(call) and not {"cd", "pushd"}.isdisjoint(words)

    def changed(self, name: str) -> bool:
        """It names a file that was measured to change."""
        return not self._changed.isdisjoint(self._places(name))

    def accounts_for(self, name: str) -> bool:
        """It names a file that was measured to change, a folder that holds one, or a folder that was watched."""
        if self.changed(name):
            return True
        known = [*filter(None, self._changed), *self.folders]
        holds = any(is_within(path, place) for place in self._places(name) for path in known)
        return holds and self.covers(name, is_file=True)

    def _places(self, name: str) -> list[str]:
        bases = [self._cwd] if self._cwd and not self._wanders else self.folders
        bases = [*bases, *self.folders] if self._has_own_base else bases
        return [posixpath.normpath(posixpath.join(base, name)) for base in bases]

    def covers(self, name: str, *, is_file: bool) -> bool:
        """A change to it would have been measured. Unless it `is_file`, only a whole path is taken for one."""
        if self.changed(name):
            return True
        if is_file and self._cwd and not (self._wanders or name.startswith("~") or "$" in name):
            name = posixpath.join(self._cwd, name)
        path = posixpath.normpath(name)
        return bool(self._surveys) and self._every_attempt and all(_covers(one, path) for one in self._surveys)


def _covers(survey: ToolMeasured, path: str) -> bool:
    ignored = survey.said("ignored", ())
    # If the list is cut short, any path may be among the rest.
    if survey.said("trouble") or survey.said("ignored_count", 0) > len(ignored) or ".git" in path.split("/"):
        return False
    left_out = (*ignored, *(name for name in survey.said("unread", ()) if name.endswith("/")))
    return is_within(path, *survey.said("folders", ())) and not is_within(path, *left_out)
