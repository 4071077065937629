"""Which of a run's writes fit none of the globs that it was allowed. A pass must not rest on a guess."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ledger._domain.action import Action
from ledger._domain.findings import ChangeRecorded
from projections._history.fold import History
from projections._history.measured import Coverage, is_command, relative, surveys
from projections._query.globs import fits
from projections._receipt.measuring import measurement
from projections._receipt.words import shared_words

Stray = tuple[str | None, str | None]
"""The action, and what it did. That is None if it cannot be told, being erased."""

_CHAINED = re.compile(r"[;&|<>`\n]|\$\(")


def stray_writes(history: History, globs: Sequence[str]) -> Iterator[Stray]:
    """Of what happened or may have. A command that only seems to look counts too, and nobody's changes never do."""
    erased = history.erased
    measured: dict[str | None, list[ChangeRecorded]] = defaultdict(list)
    for change in history.changes:
        if change.measured:
            measured[change.action_id].append(change)
    reported = [change for change in history.changes if not change.measured]
    reporters = {change.action_id for change in reported}
    coverages = {call.id: Coverage(call, measured[call.id]) for call in history.calls.values()}
    # A launch writes only through its sub-agent, which is checked itself if its calls and its end are on record.
    launches = {child.started.parent_action_id for child in history.children if child.finished and child.calls}

    def judged(call: Action | None, action_id: str | None, target: str | None, command: bool) -> Iterator[Stray]:
        who, coverage = (call and call.started.tool_id) or "the run", coverages.get(action_id or "")
        if target is None:
            if erased or "*" not in globs:
                yield action_id, None if erased else f"{who} wrote, and named no target"
        elif command:
            if not any(_fits_command(target, glob) for glob in globs):
                yield action_id, f"{who} ran {target}{_why_by_its_text(call)}"
        elif not (coverage and coverage.accounts_for(target)) and not _fits(target, globs, call, coverage):
            yield action_id, f"{who} wrote to {target}"

    for call in history.tool_calls:
        started, own = call.started, measured[call.id]
        counts = call.declared_effect != "none" and not (started.surface == "agents" and call.id in launches)
        if counts and not _files_are_all(call, globs, coverages[call.id]):
            accounted = call.id in reporters or _watches_for_itself(call)
            for target in started.said("targets") or ([] if accounted else [None]):
                yield from judged(call, call.id, target, is_command(call))
        for change in own:
            if change.erased:
                yield call.id, None
            elif not _fits(path := change.said("target"), globs, call, coverages[call.id]):
                how = ", ".join(filter(None, ("measured", shared_words(change.shared_with or ()))))
                yield call.id, f"{started.tool_id} {change.change_type} {relative(path, change.said('folder'))} ({how})"
    for change in reported:
        owner, target = history.calls.get(change.action_id or ""), change.said("target")
        if not (owner and owner.declared_effect != "none" and target in (owner.started.said("targets") or ())):
            yield from judged(owner, change.action_id, target, False)


def _files_are_all(call: Action, globs: Sequence[str], coverage: Coverage) -> bool:
    """A sandbox left it only files to change, and whichever of them were not measured would fit the globs too."""
    found = measurement(call)
    if not (found and found.conclusive) or found.trouble or call.started.erased:
        return False
    if all(survey.found == "unchanged" for survey in surveys(call)):
        return True
    if found.ignored_count > len(found.ignored):
        return False
    # A folder that was made for a file is judged with that file.
    folders = [f"{path.rstrip('/')}/" for path in found.subfolders if not coverage.accounts_for(path)]
    unmeasured = (*found.ignored, *(path for path in found.unread if path.endswith("/")), *folders)
    return all(_fits(f"{path}*" if path.endswith("/") else path, globs, call, coverage) for path in unmeasured)


def _watches_for_itself(call: Action) -> bool:
    """Its own declaration names the folders, as another tool's names a target. A hook or a proxy watches any tool."""
    started, found = call.started, measurement(call)
    declared = started.provenance == "enforced" and not (started.server or started.erased or is_command(call))
    return declared and found is not None and not found.trouble


def _why_by_its_text(call: Action | None) -> str:
    if not (call and (found := measurement(call))):
        return ""
    why = "it could also write where nothing was measured" if found.conclusive else "watching shows only some effects"
    return f" ({why}, so the command too must fit a glob)"


def _fits(target: str, globs: Sequence[str], call: Action | None, coverage: Coverage | None) -> bool:
    """As it is, from the call's folder, or from a watched one that holds it."""
    cwd = call.started.said("cwd") if call else None
    whole = posixpath.normpath(posixpath.join(cwd or "", target))
    names = {relative(whole, folder) for folder in coverage.folders} - {whole} if coverage else ()
    return any(fits(target, glob, cwd) or any(fits(name, glob) for name in names) for glob in globs)


def _fits_command(command: str, glob: str) -> bool:
    # `git *` must not let through whatever follows `git status &&`.
    return glob in ("*", command) if _CHAINED.search(command) else fnmatchcase(command, glob)
