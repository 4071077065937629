"""Measured changes, as a patch or as counts. Whatever is not the patch is a comment, which `git apply` passes over."""

import sys
from collections.abc import Iterator

from ledger._cli.terminal import console, plain
from ledger._content.redaction import Redactor
from projections._changes.build import diffs
from projections._changes.model import ChangedFile, ChangeGroup, Changes
from projections._changes.patch import quoted
from projections._display.inert import counted, line
from projections._query.ids import short
from projections._receipt.words import BETWEEN_CALLS, shared_words

_WIDEST_NAME = 60
_COLOURS = {"#": "33", "@": "36", "+": "32", "-": "31"}


def print_changes(found: Changes, redactor: Redactor, *, stat: bool) -> int:
    """File by file, so that memory stays flat. Returns how many files a patch of this would get wrong."""
    inexact, margin = 0, "" if stat else "# "
    is_net = any(group.kind == "net" for group in found.groups)
    shown: dict[str, tuple[object, object]] = {}
    if found.groups and found.folder:
        _say(margin, f"In {found.folder}")
    for trouble in found.troubles:
        _say(margin, f"Not measured: {trouble}")
    if not (found.groups or found.troubles):
        for words in _why_empty(found):
            _say(margin, words)
    for group in found.groups:
        _write("\n")
        _say(margin, _title(group))
        # As a patch, nobody's changes would be applied along with the net.
        if stat or (is_net and group.kind == "between_calls"):
            _write("".join(f"{margin}{plain(row)}\n" for row in _counts(group, redactor)))
            continue
        for file in diffs(group, redactor):
            if file.shared_with and shown.get(file.target) == (file.before, file.after):
                _say(margin, f"{_named(file)}: {file.type}, as shown above; {shared_words(file.shared_with)}")
                continue
            shown[file.target] = file.before, file.after
            if notes := _notes(file):
                _say(margin, f"{_named(file)}: {'; '.join(notes if file.diff else [file.type, *notes])}")
            _write(file.diff or "")
            inexact += not file.exact
    if found.groups and found.earlier_changes:
        _write("\n")
        _say(margin, f"Not shown: {counted(found.earlier_changes, 'change')} by no call that may predate the run")
    return inexact


def _why_empty(found: Changes) -> list[str]:
    which = f"action {short(found.action_id)}" if found.action_id else f"run {short(found.run_id)}"
    if found.measured_calls:
        return [f"{which.capitalize()} left the watched files as they were"]
    return [
        f"Nothing was measured in {which}: no call ran that could change a watched folder",
        "`ledger runs` lists the other runs. To watch a folder, use @tool(watch=[DIR]), or --watch DIR on a hook",
    ]


def _title(group: ChangeGroup) -> str:
    if group.kind == "net":
        return f"Net of the calls of run {short(group.run_id)}"
    if not group.action_id:
        return BETWEEN_CALLS.capitalize()
    undone = f", undone by {short(group.compensated_by)}" if group.compensated_by else ""
    return f"{group.tool} {line(group.target, 100)}".rstrip() + f"  [{short(group.action_id)}]{undone}"


def _named(file: ChangedFile) -> str:
    return " → ".join(map(quoted, filter(None, (file.renamed_from, file.path))))


def _notes(file: ChangedFile) -> list[str]:
    mixed = "something else changed it in between, and that is included" * file.mixed
    return [*filter(None, (shared_words(file.shared_with), mixed)), *file.notes]


def _counts(group: ChangeGroup, redactor: Redactor) -> Iterator[str]:
    width = min(_WIDEST_NAME, max(len(_named(file)) for file in group.files))
    added = removed = 0
    for file in diffs(group, redactor):
        added, removed = added + (file.added or 0), removed + (file.removed or 0)
        lines = " ".join(f"{sign}{count:,}" for sign, count in (("+", file.added), ("-", file.removed)) if count)
        said = "  ".join(filter(None, (lines, "; ".join(_notes(file)))))
        yield f"  {file.type:8}  {_named(file):{width}}  {said}".rstrip()
    yield f"  {counted(len(group.files), 'file')}, +{added:,} -{removed:,}"


def _say(margin: str, words: str) -> None:
    _write(f"{margin}{plain(words)}\n")


def _write(text: str) -> None:
    """Not through rich, which would expand tabs and drop carriage returns."""
    if console().is_terminal and console().color_system and not console().no_color:
        rows = text.split("\n")
        text = "\n".join(f"\x1b[{_COLOURS[row[0]]}m{row}\x1b[0m" if row[:1] in _COLOURS else row for row in rows)
    sys.stdout.write(text)
