"""The lines of a log that hold some words. A server's hooks use this, so it imports nothing slow."""

import mmap
import posix
from stat import S_ISREG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


def mapped(path: str) -> mmap.mmap | None:
    """None if it is empty, is no plain file or cannot be read."""
    try:
        if not S_ISREG(posix.stat(path).st_mode):
            return None
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None


def lines_with(log: mmap.mmap, words: "Collection[str]", start: int) -> dict[int, bytes]:
    """By where each begins."""
    lines = {}
    for word in (word.encode(errors="replace") for word in words if word):
        end = start
        while (at := log.find(word, end)) >= 0:
            end = len(log) if (end := log.find(b"\n", at + 1)) < 0 else end
            begin = log.rfind(b"\n", 0, at) + 1
            lines[begin] = log[begin:end]
    return lines
