"""The files that shell text names as ones to write, move or delete."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from ledger._policy.shell.parser import parse_shell
from ledger._policy.shell.script import Command, Unreadable
from ledger._tools.inference.forms import UNSHOWN, has_option, look_up, spelt, split, started
from ledger._tools.inference.programs import ELSEWHERE, WRITERS

_MOST_FILES = 100
_LONGEST_PATH = 4096
_MOVES_FOR_A_WHILE = re.compile(r"[(`]\s*cd\b|\bpushd\b")
_ADD_ARGUMENTS = ("xargs", "parallel", "find", "fd")


def named_files(text: str) -> tuple[str, ...]:
    """A path follows any `cd` before it, and is left out if part of it is not known from the text."""
    try:
        commands = parse_shell(text).readings
    except Unreadable:
        return ()
    found: dict[str, None] = {}
    folder, follows = "", not _MOVES_FOR_A_WHILE.search(text)
    for command in commands:
        for path in islice(filter(None, _changed(command)), _MOST_FILES):
            path = _within(folder, path)
            if UNSHOWN not in path and not path.startswith("/dev/") and len(path) <= _LONGEST_PATH:
                found[path] = None
        if command.program in ("cd", "pushd", "popd"):
            place = (split(spelt(command.words[1:]), "")[1] or ["~"])[0]
            folder = _within(folder, place if follows and place != "-" else UNSHOWN)[: _LONGEST_PATH + 1]
        if len(found) >= _MOST_FILES:
            break
    return tuple(found)[:_MOST_FILES]


def _within(folder: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.join(folder, path)


def _changed(outer: Command) -> Iterator[str]:
    yield from spelt(outer.writes)
    for command in started(outer):
        if command.program in (*ELSEWHERE, *_ADD_ARGUMENTS, "cd"):
            return
        yield from spelt(command.writes)
        if entry := look_up(command, WRITERS):
            folder = dict(split(entry.before, "-C=")[0]).get("-C", "")
            yield from (_within(folder, path) for path in _operands(entry.name, spelt(entry.arguments)) if path)


def _operands(name: str, arguments: tuple[str, ...]) -> list[str]:
    writer = WRITERS[name]
    if has_option(arguments, writer.unless) or (writer.needs and not has_option(arguments, writer.needs)):
        return []
    # The empty word is the suffix of `sed -i ''`.
    options, operands = split(tuple(filter(None, arguments)), f"{writer.valued} {writer.to}")
    values = [value for option, value in options if f"{option}=" in writer.to.split() and value != "-"]
    scripted = any(f"{option}=" in writer.valued.split() for option, _ in options)
    chosen = {
        "all": operands,
        "last": [] if values else operands[1:][-1:],
        "after first": operands if scripted else operands[1:],
        "none": [],
    }
    return [*chosen[writer.which], *values]
