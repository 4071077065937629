"""What a window has gathered, in numbered parts that wait in the keep until a ledger has recorded them."""

import os
from collections.abc import Callable, Iterator

import orjson

from ledger._domain.measurement import FileChange, Found, Survey, version_of
from ledger._domain.text import storable
from ledger._gate.commands import Measure
from ledger._watch import forgetting
from ledger._watch.keep import Keep, opened

PART = 2000
"""Changes to a commit."""
_COLUMNS = "root, path, before, after, since, until, shared"


def make_ready(keep: Keep, window_id: str, survey: Survey, found: Found | None, over: bool, late: bool) -> None:
    """Put what has gathered into parts, which then never change, so that each can be sent twice."""
    first = keep.value("SELECT parts + 1 FROM windows WHERE id = ?", window_id)
    rows = keep.execute("SELECT rowid FROM changes WHERE window = ? AND part = 0 ORDER BY own, path", (window_id,))
    parts = [(first + place // PART, row) for place, (row,) in enumerate(rows.fetchall())]
    keep.executemany("UPDATE changes SET part = ? WHERE rowid = ?", parts)
    survey = survey._replace(
        folders=tuple(map(storable, survey.folders)), trouble=survey.trouble and storable(survey.trouble)
    )
    told = not over, parts[-1][0] if parts else first, orjson.dumps([[*survey], found, late]), window_id
    keep.execute("UPDATE windows SET open = ?, parts = ?, findings = ? WHERE id = ?", told)
    if over:
        forgetting.drop_doomed(keep)


def unsent(ledger: str, wanted: Callable[[str], bool]) -> Iterator[Measure]:
    """What this ledger has yet to record, oldest first. Each counts as recorded once the next is asked for."""
    with opened(writing=False) as keep:
        listed = "SELECT id, action_id, sent, parts, findings FROM windows WHERE ledger = ? AND sent < parts"
        windows = [row for row in keep.execute(f"{listed} ORDER BY opened", (ledger,)) if wanted(row[0])]
    for window_id, action_id, sent, parts, findings in windows:
        listed, found, late = orjson.loads(findings)
        survey = Survey._make(tuple(one) if isinstance(one, list) else one for one in listed)
        for part in range(sent + 1, parts + 1):
            with opened(writing=False) as keep:
                own, between = (
                    changes_where(keep, "window = ? AND part = ? AND own = ?", window_id, part, n) for n in (1, 0)
                )
            yield Measure(action_id, window_id, part, survey, (*own,), (*between,), found, late)
            with opened() as keep:
                keep.execute("UPDATE windows SET sent = max(sent, ?) WHERE id = ?", (part, window_id))


def kept_changes(window_id: str) -> list[FileChange] | None:
    """The attempt's own, with their paths exact. None if the keep does not have it."""
    with opened(writing=False) as keep:
        if keep.value("SELECT 1 FROM windows WHERE id = ?", window_id):
            return changes_where(keep, "window = ? AND own AND part > 0", window_id)
    return None


def changes_where(keep: Keep, condition: str, *parameters: object) -> list[FileChange]:
    rows = keep.execute(f"SELECT {_COLUMNS} FROM changes WHERE {condition} ORDER BY path", parameters)
    return [
        FileChange(
            os.fsdecode(root),
            os.fsdecode(path),
            before and version_of(orjson.loads(before)),
            after and version_of(orjson.loads(after)),
            since,
            until,
            tuple(dict.fromkeys(shared.split())),
        )
        for root, path, before, after, since, until, shared in rows
    ]
