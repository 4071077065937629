"""Putting files back as they were. Each step can be made twice, so an undo that was cut off can be run again.

Every path is walked from the root of the file system one folder at a time, and no link is followed on the way.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from typing import NamedTuple

from ledger._domain.measurement import FileChange, Version, net
from ledger._errors import LedgerError
from ledger._watch.keep import Contents
from ledger._watch.scanning import examine

_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_BLOCKED = (errno.ENOTDIR, errno.ELOOP)


class CannotUndoError(LedgerError):
    """It names the file."""


class Plan(NamedTuple):
    steps: list[FileChange]
    """Each is to be taken from its `after` back to its `before`."""
    obstacles: list[str]
    strays: list[str]
    """Files that will go although they are older than the call, which may have moved them here."""


def plan(changes: Iterable[FileChange]) -> Plan:
    """What is left to put back, and all that forbids it. Nothing is written."""
    wholes = [whole for whole in net(changes) if whole.change.before != whole.change.after]
    made = {change.path for change, _ in wholes if _is_folder(change.before) and not _is_folder(change.after)}
    gone = {change.path for change, _ in wholes if not _is_folder(change.before)}
    restored = [change.before.sha256 for change, _ in wholes if change.before]
    found, contents, known = Plan([], [], []), Contents(restored), {*restored}
    for change, mixed in wholes:
        try:
            now = _present(change.path, made, gone)
            if now != change.before:
                _check(change, now, mixed, gone, contents)
                if now and now.kind == "file" and not (now.sha256 and now.sha256 in known) and _is_older(change):
                    if now.sha256 is None or contents.get(now.sha256) is None:
                        why = "is older than the call, and its content was not kept; move or remove it yourself"
                        raise CannotUndoError(f"{change.path} {why}")
                    found.strays.append(change.path)
                found.steps.append(change)
        except CannotUndoError as obstacle:
            found.obstacles.append(str(obstacle))
        except OSError as error:
            found.obstacles.append(f"{change.path} cannot be looked at: {error.strerror}")
    found.obstacles.extend(f"{folder} cannot be written in" for folder in _read_only(found.steps))
    return found


def _is_older(change: FileChange) -> bool:
    """A file's clock lags a little."""
    return os.lstat(change.path).st_mtime_ns < (change.since - 10**5) * 1000


def _read_only(steps: list[FileChange]) -> list[str]:
    """A folder that is itself a step is made writable first."""
    needed = {os.path.dirname(step.path) for step in steps if not (_is_folder(step.before) and _is_folder(step.after))}
    folders = filter(os.path.isdir, sorted(needed - {step.path for step in steps}))
    return [folder for folder in folders if not os.access(folder, os.W_OK | os.X_OK)]


def _present(path: str, made: set[str], gone: set[str]) -> Version | None:
    """`made` are the folders that the undo will make, and `gone` the paths at which it will leave none."""
    try:
        with _parent(path) as (folder, name):
            return examine(folder, name)
    except OSError as error:
        if not isinstance(error, FileNotFoundError) and error.errno not in _BLOCKED:
            raise
        top = path
        while not os.path.lexists(parent := os.path.dirname(top)) or os.path.realpath(parent) != parent:
            top = parent
        top = top if os.path.isdir(os.path.dirname(top)) else os.path.dirname(top)
        if top in made or top in gone or (path in gone and not os.path.lexists(path)):
            return None
        raise CannotUndoError(f"{path} cannot be reached: {top} has since gone, or become a link or a file") from None


def _check(change: FileChange, now: Version | None, mixed: bool, gone: set[str], contents: Contents) -> None:
    path, before, after = change.path, change.before, change.after
    # To turn a file into a folder or back takes two steps, and nothing is there in between.
    halfway = now is None and after is not None and _is_folder(before) != _is_folder(after)
    if not (_alike(now, after) or _alike(now, before) or halfway):
        raise CannotUndoError(f"{path} has changed since")
    if mixed and change.type:
        raise CannotUndoError(f"{path} was also changed by something else in between")
    if before and before.kind != "folder" and (before.sha256 is None or contents.get(before.sha256) is None):
        why = "it is a pipe, a socket or a device" if before.kind == "special" else "its content was not kept"
        raise CannotUndoError(f"{path} cannot be restored: {why}")
    if before and before.kind != "folder" and _is_folder(now):
        for name in os.listdir(path):
            if os.path.join(path, name) not in gone:
                raise CannotUndoError(f"{os.path.join(path, name)} is in the way of restoring {path}")


def _alike(one: Version | None, other: Version | None) -> bool:
    """Not everyone may give a file its owner back, and a folder's mode is restored last."""
    if one is None or other is None:
        return one is other
    return _is_folder(one) == _is_folder(other) and (_is_folder(one) or one._replace(owner=other.owner) == other)


def _is_folder(version: Version | None) -> bool:
    return version is not None and version.kind == "folder"


def restore(steps: list[FileChange]) -> list[str]:
    """Take the steps of a plan. The answer lists the folders that stay, since they hold something else too."""
    steps = sorted(steps, key=lambda step: step.path.split("/"))
    contents = Contents(step.before.sha256 for step in steps if step.before)
    for step in steps:
        with _at(step) as (folder, name, now):
            if now and _is_folder(now):  # Nothing can be done in one that is read-only.
                _give(folder, name, now._replace(mode=now.mode | 0o700))
    left = [step.path for step in reversed(steps) if not _clear(step)]
    for step in steps:
        if step.before:
            with _at(step, needed=True) as (folder, name, now):
                if not _is_folder(step.before):
                    _write(folder, name, step.before, contents.get(step.before.sha256 or ""))
                elif now is None:
                    os.mkdir(name, 0o700, dir_fd=folder)
    for step in reversed(steps):  # A folder's mode comes last, since it may be read-only.
        if step.before and _is_folder(step.before):
            with _at(step, needed=True) as (folder, name, _):
                _give(folder, name, step.before)
    return left


def _clear(step: FileChange) -> bool:
    """Remove what was not there, or was of another kind. False for a new folder that holds something else too."""
    with _at(step) as (folder, name, now):
        if now and not _is_folder(now) and (step.before is None or _is_folder(step.before)):
            os.unlink(name, dir_fd=folder)
        elif _is_folder(now) and not _is_folder(step.before):
            try:
                os.rmdir(name, dir_fd=folder)
            except OSError as error:
                if step.before or error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
                return False
    return True


def has_begun(steps: list[FileChange]) -> bool:
    """Whether any of them may have been taken."""
    for step in steps:
        with suppress(CannotUndoError), _at(step) as (_, _, now):
            if now != step.after:
                return True
    return False


@contextmanager
def _at(step: FileChange, *, needed: bool = False) -> Iterator[tuple[int, bytes, Version | None]]:
    """The file's folder, its name, and what is there: looked at again, since time has passed since the plan."""
    try:
        with ExitStack() as stack:
            try:
                folder, name = stack.enter_context(_parent(step.path))
                now = examine(folder, name)
            except OSError as error:
                if needed or error.errno not in (errno.ENOENT, *_BLOCKED):
                    raise
                folder, name, now = -1, b"", None
            if now and not (_alike(now, step.after) or _alike(now, step.before)):
                raise CannotUndoError(f"{step.path} has changed since")
            yield folder, name, now
    except OSError as error:
        raise CannotUndoError(f"{step.path} cannot be restored: {error.strerror}") from None


@contextmanager
def _parent(path: str) -> Iterator[tuple[int, bytes]]:
    *names, last = os.fsencode(path).split(b"/")[1:]
    folder = os.open("/", _THROUGH)
    try:
        for name in names:
            above, folder = folder, os.open(name, _THROUGH, dir_fd=folder)
            os.close(above)
        yield folder, last
    finally:
        os.close(folder)


def _write(folder: int, name: bytes, version: Version, content: bytes | None) -> None:
    """A new file takes its place, so no other name of the old one, outside the folder, sees the write."""
    if content is None:
        raise OSError(errno.ENODATA, "its content is no longer kept")
    draft = f".ledger-undo-{sha256(name).hexdigest()[:16]}"
    with suppress(FileNotFoundError):  # From an undo that was cut off.
        os.unlink(draft, dir_fd=folder)
    try:
        if version.kind == "link":
            os.symlink(content, draft, dir_fd=folder)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
        _give(folder, os.fsencode(draft), version)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _give(folder: int, name: bytes, version: Version) -> None:
    """Its owner and its mode."""
    mode = version.mode
    try:
        os.chown(name, *version.owner, dir_fd=folder, follow_symlinks=False)
    except OSError:
        mode &= ~(stat.S_ISUID | stat.S_ISGID) if version.kind == "file" else mode
    if version.kind != "link":
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
