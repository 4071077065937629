"""A rule's `under`: whether a call's targets lie in some folders."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from ledger._policy.judging import CannotTell, Gaps
from ledger._policy.protocol import PolicyRequest
from ledger._policy.readings import entry, readings

_URL = re.compile(r"\s*(?:[a-z][a-z0-9+.-]*://|file:)", re.IGNORECASE)
_LONGEST_PATH = 4096
GLOB = re.compile(r"[*?]|\{[^{}]*,[^{}]*\}")
VARIABLE = re.compile(r"\$[\w{(]")
"""A rule's folder may hold neither."""


class Folders:
    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = tuple(folders)

    def needs(self, request: PolicyRequest, gaps: Gaps) -> bool:
        relative = (is_path(target) and not os.path.isabs(target) for target in request.targets)
        return gaps.targets or (gaps.cwd and any(relative))

    def holds(self, request: PolicyRequest, *, allowing: bool) -> bool:
        """To allow, every reading of every target must be inside. To ask or deny, one is enough."""
        if not request.targets:
            raise CannotTell("the call has no target")
        if not all(map(is_path, request.targets)):
            raise CannotTell("the target is not a path")
        try:
            folders, places = self._here(request) if request._places is None else self._elsewhere(request, allowing)
        except (OSError, ValueError, RecursionError):
            raise CannotTell("the target cannot be resolved") from None
        if not allowing and (sys.platform == "darwin" or request._places is not None):
            # Its file systems usually ignore case, and a server cannot know that the agent's do not.
            folders, places = set(map(str.casefold, folders)), set(map(str.casefold, places))
        inside = (any(os.path.commonpath((folder, place)) == folder for folder in folders) for place in places)
        return all(inside) if allowing else any(inside)

    def _here(self, request: PolicyRequest) -> tuple[set[str], set[str]]:
        # Links are followed now, not on loading: they may have changed.
        folders = {place for folder in self._folders for place in (os.path.realpath(folder), entry(folder))}
        return folders, {place for target in request.targets for place in readings(target, request.cwd)}

    def _elsewhere(self, request: PolicyRequest, allowing: bool) -> tuple[set[str], set[str]]:
        """A server's own disk says nothing of the agent's links, so only names are compared."""
        told = [(request._places or {}).get(target, ()) for target in request.targets]
        if not all(places and all(map(os.path.isabs, places)) for places in told):
            raise CannotTell("the client did not say where the target leads")
        places = [place for places in told for place in places]
        if not allowing:  # The rule may name a folder by a link, as the call does.
            places += filter(os.path.isabs, (os.path.join(request.cwd or "", target) for target in request.targets))
        return set(map(_plain, self._folders)), set(map(_plain, places))


def _plain(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/")


def places_of(targets: Iterable[str], cwd: str | None) -> dict[str, tuple[str, ...]]:
    """For a server. A target that is left out fails closed there."""
    found = {}
    for target in filter(is_path, targets):
        with suppress(OSError, ValueError, RecursionError):
            found[target] = tuple(sorted(readings(target, cwd)))
    return found


def is_path(target: str) -> bool:
    return 0 < len(target) <= _LONGEST_PATH and "\0" not in target and not _URL.match(target)
