"""Where a path leads on this machine. A server's hooks use this, so it imports nothing slow."""

import os


def readings(target: str, cwd: str | None) -> set[str]:
    """Each place that a tool may take the target to mean.

    It may expand `~` or not, drop `..` before following links or after, and follow a last link or act on the link.
    """
    paths = {os.path.join(cwd or "", path) for path in (target, os.path.expanduser(target))}
    paths |= {os.path.abspath(path) for path in paths}
    return {place for path in paths for place in (_resolved(path), entry(path))}


def _resolved(path: str) -> str:
    # On meeting a loop, realpath leaves the links after it unresolved.
    return os.path.realpath(os.path.realpath(path))


def entry(path: str) -> str:
    parent, name = os.path.split(path)
    return _resolved(path) if name in ("", ".", "..") else os.path.join(_resolved(parent), name)
