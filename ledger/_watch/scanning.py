"""Comparing a folder with how it was last seen.

Only what has another mark is read again. A mark holds the inode's change time, which no program can set, so an edit
that keeps a file's size and modification time is found. Paths are bytes here, since a name need not be text.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from ledger._domain.measurement import Version, version_of
from ledger._watch import keep as keeping
from ledger._watch.keep import Keep, KeepError

if TYPE_CHECKING:
    from ledger._watch.ignoring import Ignoring

MOST_FILES = 1_000_000
_RULE_FILES = (b".gitignore", b".ledgerignore")
_FOLDER, _FILE = (os.O_RDONLY | os.O_NOFOLLOW | flag for flag in (os.O_DIRECTORY, os.O_NONBLOCK))
_FIRST_SHARE = 0.75
"""Of the keep, for files that nobody has changed yet. The rest stays free for changes."""
_COARSE_CLOCK = 5
_mark = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


class Delta(NamedTuple):
    path: bytes
    before: Version | None
    after: Version | None
    at: int
    """In nanoseconds. Of what is gone, it is when its folder last changed."""


class _Listing(NamedTuple):
    """One folder as last seen. Names are joined by NUL, so that an unchanged folder costs little to load."""

    mark: bytes = b""
    files: bytes = b""
    marks: bytes = b"[]"
    folders: bytes = b""
    ignored: bytes = b""
    unread: bytes = b""
    recheck: bool = False
    """Its rules changed while a call was under way, so what they now ignore is still measured."""


class _Visit(NamedTuple):
    path: bytes
    new: bool = False
    """It was not there before. Any other folder that has no listing is being seen for the first time."""
    relist: bool = False
    """The rules above it have changed, so what was ignored is judged again."""


class _Folder:
    """One folder while it is listed again: what was in it, and what has been found so far."""

    def __init__(
        self,
        visit: _Visit,
        descriptor: int,
        old: _Listing | None,
        versions: list[Any],
        found: dict[bytes, os.stat_result],
        first_look: bool,
        idle: bool,
    ) -> None:
        known = old or _Listing()
        self.path, self.descriptor, self.version = visit.path, descriptor, versions[0]
        was = zip(orjson.loads(known.marks), versions[1:], strict=True)
        self.unmet: dict[bytes, tuple[object, Version]] = dict(zip(_names(known.files), was, strict=True))
        """The mark and version of each earlier file that has not been come to. Those left at the end are gone."""
        self.subfolders, self.ignored = set(_names(known.folders)), set(_names(known.ignored))
        self.reports = bool(old or visit.new) and not first_look
        """What is in a folder that is seen for the first time is no change."""
        self._may_wait = bool(old or visit.new) or first_look
        new_rules = old is not None and any(self._differs(name, found.get(name)) for name in _RULE_FILES)
        self.relist = visit.relist or new_rules or (idle and bool(known.recheck))
        self.recheck = idle and self.relist
        """What was measured is judged again too. Never during a call, which could hide an edit behind a new rule."""
        self._recheck_later = not idle and (new_rules or bool(known.recheck))
        self.files: dict[bytes, tuple[object, Version]] = {}
        self.below: list[_Visit] = []
        self.left_out: list[bytes] = []
        self._whole = True

    def _differs(self, name: bytes, entry: os.stat_result | None) -> bool:
        if name in self.unmet:
            return entry is None or self.unmet[name][0] != list(_mark(entry))
        return entry is not None and name not in self.ignored

    def needs_reading(self, name: bytes, entry: os.stat_result) -> bool:
        return not (stat.S_ISDIR(entry.st_mode) or name in self.ignored) and self._differs(name, entry)

    def may_put_off(self, name: bytes) -> bool:
        # The next scan would not know that the rules are new.
        return self._may_wait and name not in _RULE_FILES and not (self.recheck and name in self.unmet)

    def put_off(self, name: bytes) -> None:
        """It stays as it was, without its mark, so that the next scan reads it."""
        self._whole = False
        if name in self.unmet:
            self.files[name] = None, self.unmet.pop(name)[1]

    def listing(self, mark: object) -> _Listing:
        return _Listing(
            orjson.dumps(mark if self._whole else None),
            b"\0".join(self.files),
            orjson.dumps([mark for mark, _ in self.files.values()]),
            b"\0".join(os.path.basename(one.path) for one in self.below),
            b"\0".join(self.left_out),
            b"\0".join(name for name, (_, version) in self.files.items() if version.sha256 is None),
            self._recheck_later,
        )


class Scan:
    """One look at one watched folder, which brings its listings up to date."""

    def __init__(
        self, keep: Keep, root: bytes, ours: Collection[bytes], first: bool, idle: bool, seconds: float
    ) -> None:
        """`ours` are the ledger's own files, which are never measured. `seconds` are for files that need reading.

        The folder is `idle` if no call is under way in it.
        """
        self._keep, self._root, self._ours, self._began, self._count = keep, root, ours, time.time_ns(), 0
        self._first, self._idle, self._seconds = first, idle, seconds
        self.done = True
        """Or else the time was up, and another scan must go on from here."""
        rows = keep.execute(f"SELECT folder, {', '.join(_Listing._fields)} FROM listings WHERE root = ?", (root,))
        self._listings = {row[0]: _Listing._make(row[1:]) for row in rows}
        self.deltas: list[Delta] = []
        self.ignored: list[bytes] = []
        self.unread: list[bytes] = []
        self.unsure = False
        """Something may have changed that is not among the deltas."""

    def run(self) -> None:
        waiting = [_Visit(self._root, new=self._root not in self._listings)]
        while waiting:
            visit = waiting.pop()
            # Later, a new folder must get its listing at once, or its files would not count as created.
            if self._first and self._seconds < 0 and visit.path not in self._listings:
                self.done = False
                return
            try:
                descriptor = os.open(visit.path, _FOLDER)
                try:
                    waiting += self._visit(visit, descriptor)
                finally:
                    os.close(descriptor)
            except FileNotFoundError:
                self._drop(visit.path, self._began)
            except OSError:
                self._pass_over(visit.path)
            if self._count > MOST_FILES:
                raise KeepError(f"{os.fsdecode(self._root)} has more than {MOST_FILES:,} files that are not ignored")

    def _visit(self, visit: _Visit, descriptor: int) -> list[_Visit]:
        status, old, lstat = os.fstat(descriptor), self._listings.get(visit.path), os.lstat
        if old and old.mark == orjson.dumps(_mark(status)) and not (visit.relist or (self._idle and old.recheck)):
            try:
                marks = [_mark(lstat(name, dir_fd=descriptor)) for name in _names(old.files)]
            except FileNotFoundError:
                marks = []
            if orjson.dumps(marks) == old.marks:
                self._note(visit.path, old)
                return [_Visit(visit.path + b"/" + name) for name in _names(old.folders)]
        return self._relist(visit, descriptor, status, old)

    def _relist(self, visit: _Visit, descriptor: int, status: os.stat_result, old: _Listing | None) -> list[_Visit]:
        """Go through the folder name by name, and store its new listing. Returns the folders below it."""
        path, found = visit.path, _entries(descriptor)
        versions = self._versions(path) if old else [None]
        folder = _Folder(visit, descriptor, old, versions, found, self._first, self._idle)
        for name, entry in found.items():
            if not folder.needs_reading(name, entry):
                self._take(folder, name, entry)
            elif self._seconds < 0 and folder.may_put_off(name):
                folder.put_off(name)
                self.done = False
            else:
                began = time.monotonic()
                self._take(folder, name, entry)
                self._seconds -= time.monotonic() - began

        changed = status.st_ctime_ns
        self.deltas += (Delta(path + b"/" + name, was, None, changed) for name, (_, was) in folder.unmet.items())
        for name in folder.subfolders - {os.path.basename(one.path) for one in folder.below}:
            self._drop(path + b"/" + name, None if name + b"/" in folder.left_out else changed)
        now = _version("folder", status)
        if folder.reports:
            self.unsure |= folder.ignored != set(folder.left_out)
            if now != folder.version:
                self.deltas.append(Delta(path, folder.version, now, changed))
        listing = folder.listing(self._settled(status))
        row = self._root, path, *listing, _dumps([now, *(version for _, version in folder.files.values())])
        self._keep.execute(f"INSERT OR REPLACE INTO listings VALUES ({', '.join('?' * len(row))})", row)
        self._note(path, listing)
        return folder.below

    def _take(self, folder: _Folder, name: bytes, entry: os.stat_result) -> None:
        is_folder = stat.S_ISDIR(entry.st_mode)
        path, spelled = folder.path + b"/" + name, name + b"/" * is_folder
        measured = name in (folder.subfolders if is_folder else folder.unmet)
        reported = folder.reports and spelled not in folder.ignored
        if name == b".git" or path in self._ours or self._is_ignored(folder, spelled, measured):
            folder.left_out.append(spelled)
            if measured:
                folder.unmet.pop(name, None)
        elif is_folder:
            folder.below.append(_Visit(path, reported and not measured, folder.relist))
        else:
            mark, version = folder.unmet.pop(name, (None, None))
            if version is None or mark != list(_mark(entry)):
                before, share = version, 1 if folder.reports else _FIRST_SHARE
                put = partial(self._keep.put, share=share, known=before and before.sha256)
                # The mark is from before it is read, so a write that comes meanwhile is found the next time.
                mark, version = self._settled(entry), _examined(folder.descriptor, name, entry, put)
                if reported and version != before:
                    self.deltas.append(Delta(path, before, version, entry.st_ctime_ns))
            if version:
                folder.files[name] = mark, version

    def _is_ignored(self, folder: _Folder, spelled: bytes, measured: bool) -> bool:
        """The rules are asked only about a new name, or after they have changed."""
        if measured and not folder.recheck:
            return False
        if spelled in folder.ignored and not folder.relist:
            return True
        return self._ignoring.ignores(os.fsdecode(folder.path), os.fsdecode(spelled))

    def _pass_over(self, path: bytes) -> None:
        """A folder that cannot be read stays as it was last seen, but for its own mode."""
        self.unread.append(path + b"/")
        self.unsure = True
        with suppress(OSError):
            if path in self._listings and stat.S_ISDIR((status := os.lstat(path)).st_mode):
                (own, *versions), now = self._versions(path), _version("folder", status)
                if now != own:
                    self.deltas.append(Delta(path, own, now, status.st_ctime_ns))
                    told = _dumps([now, *versions]), self._root, path
                    self._keep.execute("UPDATE listings SET versions = ? WHERE root = ? AND folder = ?", told)

    def _settled(self, status: os.stat_result) -> object:
        """No mark for what changed just now: a second change within one tick of the clock would leave it the same."""
        return _mark(status) if status.st_ctime_ns + _tick(status) < self._began else None

    def _drop(self, top: bytes, at: int | None) -> None:
        """Forget a folder and all below it. Without a time, it is not gone but ignored."""
        waiting = [top]
        for path in waiting:
            if old := self._listings.pop(path, None):
                waiting += (path + b"/" + name for name in _names(old.folders))
                if at is not None:
                    paths = [path, *(path + b"/" + name for name in _names(old.files))]
                    self.deltas += (Delta(*was, None, at) for was in zip(paths, self._versions(path), strict=True))
                self._keep.execute("DELETE FROM listings WHERE root = ? AND folder = ?", (self._root, path))

    def _versions(self, path: bytes) -> list[Any]:
        """The folder's own, then those of its files."""
        listed = self._keep.value("SELECT versions FROM listings WHERE root = ? AND folder = ?", self._root, path)
        return [*map(version_of, orjson.loads(listed))]

    def _note(self, path: bytes, listing: _Listing) -> None:
        self._count += listing.files.count(0) + 1
        if listing.ignored or listing.unread:
            self.ignored += (path + b"/" + name for name in _names(listing.ignored))
            self.unread += (path + b"/" + name for name in _names(listing.unread))

    @cached_property
    def _ignoring(self) -> "Ignoring":
        from ledger._watch.ignoring import Ignoring  # Most looks meet no new name, and a hook pays for each import.

        return Ignoring(os.fsdecode(self._root))


def examine(folder: int, name: bytes) -> Version | None:
    """What stands there now. Nothing is kept."""
    try:
        return _examined(folder, name, os.lstat(name, dir_fd=folder), lambda content: sha256(content).hexdigest())
    except FileNotFoundError:
        return None


def _examined(folder: int, name: bytes, entry: os.stat_result, digest: Callable[[bytes], str]) -> Version | None:
    try:
        if stat.S_ISLNK(entry.st_mode):
            return _version("link", entry, digest(os.readlink(name, dir_fd=folder)))
        if not stat.S_ISREG(entry.st_mode):
            return _version("folder" if stat.S_ISDIR(entry.st_mode) else "special", entry)
        if entry.st_size <= keeping.LARGEST_FILE:
            with open(os.open(name, _FILE, dir_fd=folder), "rb") as file:
                return _version("file", entry, digest(file.read(entry.st_size) or b""))
    except FileNotFoundError:
        return None
    except OSError:
        pass
    return _version("file", entry)


def _version(kind: Any, status: os.stat_result, digest: str | None = None) -> Version:
    size, unread = (0, False) if kind in ("folder", "special") else (status.st_size, digest is None)
    times = (status.st_mtime_ns, status.st_ctime_ns) if unread else None
    return Version(kind, stat.S_IMODE(status.st_mode), size, digest, (status.st_uid, status.st_gid), times)


def _dumps(versions: list[Version]) -> str:
    return orjson.dumps(versions, default=list).decode()


def _names(joined: bytes) -> list[bytes]:
    return joined.split(b"\0") if joined else []


def _entries(folder: int) -> dict[bytes, os.stat_result]:
    found = {}
    for name in sorted(map(os.fsencode, os.listdir(folder))):
        try:
            found[name] = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            continue
    return found


def _tick(status: os.stat_result) -> int:
    """Some file systems count whole seconds, or pairs of them."""
    return 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9


def file_time() -> int:
    """No file that changes from now on is stamped earlier. Linux stamps them by a coarse clock, which lags."""
    return time.clock_gettime_ns(_COARSE_CLOCK if sys.platform == "linux" else time.CLOCK_REALTIME)


def may_have_changed(paths: Iterable[bytes], since: int, most: int) -> bool:
    """Whether anything in these files and folders, which are not measured, can have changed since that `file_time`."""
    waiting = [path.rstrip(b"/") for path in paths]
    try:
        for path in waiting:
            status = os.lstat(path)
            # A pipe or a device may lead anywhere.
            plain = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
            latest = status.st_ctime_ns + (0 if status.st_ctime_ns % 10**9 else _tick(status))
            if not plain or latest >= since or len(waiting) > most:
                return True
            if stat.S_ISDIR(status.st_mode):
                waiting += (path + b"/" + name for name in os.listdir(path))
    except OSError:
        return True
    return False
