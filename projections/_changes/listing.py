"""Which files a run changed. This comes from the record alone, so a server can answer it without giving contents."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from ledger import _clock as clock
from ledger._domain.action import Action
from ledger._domain.findings import ChangeRecorded
from ledger._domain.measurement import Version, net
from ledger._errors import UnknownIdError
from ledger._store import Store
from projections._changes.model import ChangedFile, ChangeGroup, Changes, FileVersion
from projections._history import measured
from projections._history.fold import ERASED, History, load
from projections._query import ids
from projections._query.ids import AmbiguousIdError, Id
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.calls import tool_call


@served
def measured_changes(source: Source, run: Id, *, net: bool = False) -> Changes:
    """As `changes`, with no diffs."""
    with opened(source) as store:
        run_id, action_id = _named(store, run)
        root, now = load(store, run_id), clock.now()
        undone = measured.undone_in(measured.outermost(store, root), now)
    calls, everything = _calls_asked_about(root, action_id), measured.measured_in(root)
    earlier = set() if action_id else measured.earlier_than(root)
    own = [change for change in everything if change.action_id in calls]
    nobodys = [] if action_id else [c for c in everything if not (c.action_id or c.originator_id in earlier)]
    folder = measured.common_folder(measured.watched_folders(root))

    def group(kind: Any, changes: list[ChangeRecorded], call: Action | None = None) -> ChangeGroup:
        return ChangeGroup(
            kind=kind,
            action_id=call.id if call else None,
            run_id=run_id if kind == "net" else changes[0].run_id,
            tool=call.started.tool_id if call else None,
            target=tool_call(call, now).target if call else None,
            compensated_by=undone.get(call.id) if call else None,
            files=_renames_paired(changed_files(changes, folder)),
        )

    if net:
        groups = [group("net", own), *([group("between_calls", nobodys)] if nobodys else [])]
    else:
        groups = [
            group("call" if part[0].action_id else "between_calls", part, calls.get(part[0].action_id or ""))
            for part in _by_owner([*own, *nobodys])
        ]
    surveyed = [(call, survey) for call in calls.values() for survey in measured.surveys(call)]
    return Changes(
        run_id=run_id,
        action_id=action_id,
        measured_calls=len({call.id for call, _ in surveyed}),
        folder=folder,
        groups=[one for one in groups if one.files],
        earlier_changes=len(earlier),
        troubles=[
            f"{call.started.tool_id} ({ids.short(call.id)}): {survey.said('trouble')}"
            for call, survey in surveyed
            if survey.said("trouble")
        ],
    )


def changed_files(changes: list[ChangeRecorded], folder: str | None) -> list[ChangedFile]:
    """What these add up to, in the order of their paths. A file that ended as it began is left out."""
    files = []
    for change, mixed in net(filter(None, (change.file_change for change in changes))):
        before, after = (None if one is None or one.kind == "folder" else one for one in (change.before, change.after))
        if change.type and before != after:
            files.append(
                ChangedFile(
                    type=change.type,
                    target=change.path,
                    path=measured.relative(change.path, folder),
                    renamed_from=None,
                    before=_version(before),
                    after=_version(after),
                    shared_with=list(change.shared_with),
                    mixed=mixed,
                )
            )
    return files + [_erased(change) for change in changes if change.erased]


def _erased(change: ChangeRecorded) -> ChangedFile:
    left = {"type": change.change_type, "shared_with": list(change.shared_with or ()), "mixed": False}
    gone = {"target": ERASED, "path": ERASED, "renamed_from": None, "before": None, "after": None}
    return ChangedFile.model_validate(left | gone)


def files_of_call(call: Action, changes: list[ChangeRecorded]) -> list[ChangedFile]:
    """From its own measurements, without reading its run."""
    folders = {folder for survey in measured.surveys(call) for folder in survey.said("folders", ())}
    return _renames_paired(changed_files(changes, measured.common_folder(folders)))


def _named(store: Store, given: object) -> tuple[str, str | None]:
    """The run, and the action if it names one."""
    try:
        return ids.resolve(store, given, "run"), None
    except AmbiguousIdError:
        raise
    except UnknownIdError as no_run:
        try:
            action_id = ids.resolve(store, given, "action")
        except AmbiguousIdError:
            raise
        except UnknownIdError:
            raise UnknownIdError(str(no_run).replace("no run with", "no run or action with", 1)) from None
    return store.action(action_id).run_id, action_id


def _calls_asked_about(root: History, action_id: str | None) -> dict[str, Action]:
    """All of the run's family, or one call with those of the runs that it launched."""
    runs = [child for child in root.children if child.started.parent_action_id == action_id] if action_id else [root]
    calls = {call.id: call for run in runs for member in run.family() for call in member.calls.values()}
    return calls | ({action_id: root.calls[action_id]} if action_id else {})


def _by_owner(changes: list[ChangeRecorded]) -> Iterable[list[ChangeRecorded]]:
    """One list for each call, and one for each gap between calls, in the order in which they happened."""
    parts: dict[object, list[ChangeRecorded]] = defaultdict(list)
    ordered = sorted(changes, key=lambda change: change.position or 0)
    for number, (owner, stretch) in enumerate(groupby(ordered, lambda change: change.action_id)):
        parts[owner or number] += stretch
    # A long list comes in parts, and the changes by no call may come last. So sort by time, unless that is erased.
    if any(change.erased for change in changes):
        return parts.values()
    return sorted(parts.values(), key=lambda part: min(change.said("until") for change in part))


def _version(version: Version | None) -> FileVersion | None:
    return (
        FileVersion.model_validate({**version._asdict(), "mode": f"{version.mode & 0o7777:03o}"}) if version else None
    )


def _renames_paired(files: list[ChangedFile]) -> list[ChangedFile]:
    """Empty files are all alike, so they are never paired."""
    left: dict[str | None, list[ChangedFile]] = defaultdict(list)
    for file in reversed(files):
        if file.type == "deleted" and (was := file.before) and was.kind == "file" and was.size and was.sha256:
            left[was.sha256].append(file)
    paired, taken = [], set()
    for file in files:
        if file.type == "created" and (now := file.after) and now.kind == "file" and left.get(now.sha256):
            taken.add((old := left[now.sha256].pop()).target)
            shared = list(dict.fromkeys([*old.shared_with, *file.shared_with]))
            facts = {"before": old.before, "shared_with": shared, "mixed": old.mixed or file.mixed}
            file = file.model_copy(update={"type": "renamed", "renamed_from": old.path, **facts})
        paired.append(file)
    return [file for file in paired if file.target not in taken]
