"""Whose change it is. A window is open on some folders for as long as one attempt is under way.

Each opening and closing takes a look. What a look finds belongs to every window that was open until then, in any
process on this machine, and with none open it is nobody's.
"""

import json
import os
import time
from collections.abc import Collection, Iterator
from math import inf
from typing import Any, NamedTuple

import orjson

from ledger._domain.measurement import Found, Survey, Version, is_within
from ledger._domain.text import storable
from ledger._runtime import processes
from ledger._watch import forgetting, outbox
from ledger._watch.keep import Keep, KeepError, opened
from ledger._watch.scanning import Delta, Scan, file_time, may_have_changed

_NAMED = 20
_MOST_IGNORED = 100_000
"""Past this many, a sandboxed call is not cleared of having changed one of them."""
_SLICE_SECONDS, _PAUSE_SECONDS, _MOST_SLICES = 1.0, 0.11, 300
_ADD = """
INSERT INTO changes (window, part, own, root, path, before, after, since, until, shared)
VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (window, part, own, path)
DO UPDATE SET after = excluded.after, until = excluded.until, shared = shared || excluded.shared"""

forsaken: dict[str, float] = {}
"""The windows that this process failed to close, and when their calls ended. Its next look there closes them."""


class Terms(NamedTuple):
    folders: tuple[str, ...]
    ours: tuple[str, ...]
    """The ledger's own files."""
    expires: float
    """If nobody closes it, what changes after this time is not the call's."""
    runner: tuple[str, str] | None = None
    """The process that will close it, and its place. While that is seen to be there, it does not expire."""
    scratch: str | None = None
    """The temporary folder of its sandbox, which goes only once nothing runs there any more."""
    caller: tuple[str | None, ...] = ()
    """By which a later hook finds it."""

    @property
    def roots(self) -> list[bytes]:
        return [*map(os.fsencode, self.folders)]

    @property
    def out_of_sight(self) -> bool:
        """Its runner is in another container, or on another machine that shares LEDGER_HOME."""
        if not self.runner or processes.is_gone(*self.runner):
            return False
        runner, place = self.runner
        return (runner.rsplit(":", 2)[0], place) != (processes.identity.rsplit(":", 2)[0], processes.place())

    @property
    def deserted(self) -> bool:
        return processes.is_gone(*self.runner) if self.runner and not self.out_of_sight else time.time() > self.expires


class Window(NamedTuple):
    id: str
    """The attempt's."""
    ledger: str
    run_id: str
    action_id: str
    terms: Terms
    parts: int = 0
    """How many it has made ready."""


def _slices() -> Iterator[float]:
    """The seconds of reading for each transaction of a look, so that others get their turn and a kill loses little."""
    seconds = _SLICE_SECONDS
    for _ in range(_MOST_SLICES):
        began = time.monotonic()
        yield seconds
        # Each walks the whole tree again, which must not come to take most of the time.
        seconds = min(max(_SLICE_SECONDS, time.monotonic() - began - seconds), 8 * _SLICE_SECONDS)
        time.sleep(_PAUSE_SECONDS)
    yield inf  # Something writes faster than it can be read.


def prime(folders: Collection[str], ours: Collection[str]) -> None:
    """Take the first look at those that are new."""
    for root in map(os.fsencode, folders):
        for seconds in _slices():
            with opened() as keep:
                if keep.value("SELECT whole FROM roots WHERE root = ?", root):
                    break
                forgetting.make_room(keep, [root], forgetting.FOR_A_FOLDER)
                if _scan(keep, root, {*map(os.fsencode, ours)}, seconds, idle=True)[0].done:
                    break


def open_window(window: Window) -> None:
    """Once this returns, the folders' state is on disk. Opening it twice changes nothing."""
    prime(window.terms.folders, window.terms.ours)
    for seconds in _slices():
        with opened() as keep:
            if keep.value("SELECT open OR parts FROM windows WHERE id = ?", window.id):
                return
            # It gathers nobody's changes from now on, but is open only once all of them are found.
            row, began = (*window[:4], json.dumps(window.terms)), file_time()
            columns = "id, ledger, run_id, action_id, terms, opened, open"
            keep.execute(f"INSERT OR IGNORE INTO windows ({columns}) VALUES (?,?,?,?,?,?,0)", (*row, began))
            if (look := _Look(keep, window, seconds, opening=True)).done:
                keep.execute("UPDATE windows SET open = 1, opened = ? WHERE id = ?", (began, window.id))
                look.close_deserted()
                return


def close_window(window_id: str, *, over: bool = True, late: bool = False) -> None:
    """Make ready what changed. Unless it is `over`, the window stays open for more."""
    for seconds in _slices():
        with opened() as keep:
            if not (found := _open_windows(keep, window_id)):
                return
            if (look := _Look(keep, window := found[0], seconds)).done:
                look.cut(window, over, late)
                look.close_deserted()
                # Not before the call: it may be an undo, which needs the oldest of what is here.
                forgetting.make_room(keep, window.terms.roots, forgetting.FOR_CHANGES)
                return


def close_if_deserted(action_id: str | None = None) -> None:
    """The windows of this action, or of all."""
    for window in open_windows():
        if action_id not in (None, window.action_id) or not window.terms.deserted:
            continue
        for seconds in _slices():
            with opened() as keep:
                if not _open_windows(keep, window.id):  # One look may close several.
                    break
                if (look := _Look(keep, window, seconds, present=False)).done:
                    look.close_deserted()
                    break


def give_up(window_id: str, trouble: str) -> None:
    """Close a window whose folders could not be compared."""
    with opened() as keep:
        for window in _open_windows(keep, window_id):
            outbox.make_ready(
                keep, window.id, Survey(window.terms.folders, trouble=trouble), "unsure", over=True, late=False
            )


def open_windows() -> list[Window]:
    with opened(writing=False) as keep:
        return _open_windows(keep)


def _open_windows(keep: Keep, only: str | None = None) -> list[Window]:
    rows = keep.execute("SELECT id, ledger, run_id, action_id, terms, parts FROM windows WHERE open ORDER BY opened")
    return [Window._make((*row[:4], _terms(row[0], row[4]), row[5])) for row in rows if only in (None, row[0])]


def _scan(keep: Keep, root: bytes, ours: set[bytes], seconds: float, *, idle: bool) -> tuple[Scan, int, int]:
    """With the times of the look before and of this one."""
    if os.path.realpath(root) != root or (os.path.lexists(root) and not os.path.isdir(root)):
        raise KeepError(f"{os.fsdecode(root)} is not a folder, or now leads through a link")
    if root == b"/" or is_within(root, *ours):
        raise KeepError(f"{os.fsdecode(root)} cannot be watched; name the folders that the work is in")
    now = max(time.time_ns() // 1000, (keep.value("SELECT max(looked) FROM roots") or 0) + 1)
    keep.execute("INSERT OR IGNORE INTO roots VALUES (?, ?, 0, NULL)", (root, now))
    since, whole = keep.execute("SELECT looked, whole FROM roots WHERE root = ?", (root,)).fetchone()
    scan = Scan(keep, root, ours, not whole, idle, seconds)
    scan.run()
    if scan.done:
        keep.execute("UPDATE roots SET looked = ?, whole = 1 WHERE root = ?", (now, root))
    return scan, since, now


class _Look:
    """At the folders of one window, and of all open ones that share a file with it."""

    def __init__(
        self, keep: Keep, mine: Window, seconds: float, *, opening: bool = False, present: bool = True
    ) -> None:
        self._keep, self._opening = keep, opening
        self._windows = [mine, *_meeting(mine, [one for one in _open_windows(keep) if one.id != mine.id])]
        self._deserted = [one for one in self._windows[int(present) :] if one.terms.deserted]
        self._contained = {one.id for one in self._windows if _is_contained(one, wait=one in self._deserted)}
        ours = {os.fsencode(path) for window in self._windows for path in window.terms.ours}
        busy = {root for window in self._windows[int(opening) :] for root in window.terms.roots}
        self._scans: dict[bytes, Scan] = {}
        for root in dict.fromkeys(root for window in self._windows for root in window.terms.roots):
            try:
                self._scans[root], since, until = _scan(keep, root, ours, seconds, idle=root not in busy)
            except KeepError:
                if root in mine.terms.roots and present:
                    raise
            else:
                self._share_out(root, since, until)
        self.done = all(scan.done for scan in self._scans.values())

    def _share_out(self, root: bytes, since: int, until: int) -> None:
        keep, scan, earlier = self._keep, self._scans[root], self._windows[int(self._opening) :]
        owners = [window.id for window in self._windows if root in window.terms.roots]
        unsure = {window.id for window in earlier if scan.unsure and window.id in owners}
        spans = [(window, window.terms.roots, window in self._deserted) for window in earlier]
        for delta in _merged(scan.deltas):
            holders = []
            for window, roots, deserted in spans:
                if deserted and delta.at > window.terms.expires * 1e9:
                    unsure.add(window.id)
                elif is_within(delta.path, *roots):
                    holders.append(window)
            told = root, delta.path, _text(delta.before), _text(delta.after), since, until
            for window in holders:
                if window.id in owners:
                    shared = "".join(f" {one.action_id}" for one in holders if one.action_id != window.action_id)
                    keep.execute(_ADD, (window.id, 1, *told, shared))
            if not holders and not self._is_known(delta, since):
                keep.execute(_ADD, (owners[0], 0, *told, ""))
        keep.executemany("UPDATE windows SET unsure = 1 WHERE id = ?", [(one,) for one in unsure])

    def _is_known(self, delta: Delta, since: int) -> bool:
        """A call that watched a folder above or below this one has it on record."""
        known = "SELECT 1 FROM changes WHERE path = ? AND until > ? AND after IS ?"
        return bool(self._keep.value(known, delta.path, since, _text(delta.after)))

    def close_deserted(self) -> None:
        for window in self._deserted:
            self.cut(window, over=True, late=True)

    def cut(self, window: Window, over: bool, late: bool) -> None:
        keep, scans = self._keep, [self._scans[root] for root in window.terms.roots if root in self._scans]
        keep.execute("DELETE FROM changes WHERE window = ? AND part = 0 AND before IS after", (window.id,))
        own = outbox.changes_where(keep, "window = ? AND own", window.id)
        ignored, unread = ({path for scan in scans for path in getattr(scan, kind)} for kind in ("ignored", "unread"))
        subfolders = {os.fsencode(change.path) for change in own if change.type is None}
        whole = len(scans) == len(window.terms.roots)
        trouble = None if whole else "a folder could not be compared"
        survey = Survey(window.terms.folders, *_some(ignored), *_some(unread), *_some(subfolders), trouble)
        found: Found | None = "changed" if any(not change.shared_with for change in own) else None
        if window.terms.scratch and not found:
            began, unsure = keep.execute("SELECT opened, unsure FROM windows WHERE id = ?", (window.id,)).fetchone()
            clear = whole and window.id in self._contained and not (own or unsure)
            found = "unchanged" if clear and not may_have_changed(ignored | unread, began, _MOST_IGNORED) else "unsure"
        outbox.make_ready(keep, window.id, survey, found, over, late)


def _merged(deltas: list[Delta]) -> list[Delta]:
    """A file that became a folder, or the other way round, was seen to go and to come."""
    found: dict[bytes, Delta] = {}
    for delta in deltas:
        other = found.get(delta.path, delta)
        found[delta.path] = delta._replace(before=other.before or delta.before, after=other.after or delta.after)
    return list(found.values())


def _meeting(mine: Window, others: list[Window]) -> list[Window]:
    """Those that share a file with it, or with one that does. Many windows have the same few folders."""
    found, apart = [mine.terms.folders], {one.terms.folders for one in others} - {mine.terms.folders}
    for these in found:
        met = [those for those in apart if any(is_within(a, b) or is_within(b, a) for a in these for b in those)]
        found += met
        apart.difference_update(met)
    return [one for one in others if one.terms.folders not in apart]


def _is_contained(window: Window, wait: bool) -> bool:
    """Asked before the look, so that nothing can have been written after it."""
    if window.terms.out_of_sight:  # So is its temporary folder.
        return False
    scratch, until = window.terms.scratch, time.monotonic() + wait
    while scratch and os.path.lexists(scratch) and time.monotonic() < until:
        time.sleep(0.01)
    return scratch is not None and not os.path.lexists(scratch)


def _some(paths: Collection[bytes]) -> tuple[tuple[str, ...], int]:
    """The nearest to the top, and how many there are."""
    nearest = sorted(paths, key=lambda path: (path.rstrip(b"/").count(b"/"), path))[:_NAMED]
    return tuple(storable(os.fsdecode(path)) for path in nearest), len(paths)


def _text(version: Version | None) -> str | None:
    return orjson.dumps([*version]).decode() if version else None


def _terms(window_id: str, text: str) -> Terms:
    fields: list[Any] = json.loads(text)  # Unlike orjson, it keeps the stray bytes of a path.
    terms = Terms._make(tuple(one) if isinstance(one, list) else one for one in fields)
    return terms._replace(runner=None, expires=forsaken[window_id]) if window_id in forsaken else terms
