"""How calls ended, by the agent's own log. Hooks ask this, so it imports little and parses few lines."""

import mmap
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Called, Fact, Launched
from ledger._importers.formats.claude_code import ClaudeCode
from ledger._importers.formats.claude_tasks import POLLS, STOPS
from ledger._importers.formats.codex import Codex
from ledger._importers.formats.reader import Reader
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch

# With each reader, the words that mark a notification or a poll, which tell a later end without naming its call.
_READERS: dict[str, tuple[type[Reader], tuple[str, ...]]] = {
    "claude-code": (ClaudeCode, ("-notification>", *(f'"{tool}"' for tool in (*POLLS, *STOPS)))),
    "codex": (Codex, ('"write_stdin"',)),
}


def answers(path: str, vendor: str, call_ids: Collection[str]) -> dict[str, Answered]:
    """The endings that one transcript or rollout holds for these calls. A log that cannot be read holds none.

    Lines are not counted, so each `line` is 0.
    """
    kind, later = _READERS[vendor]
    found: dict[str, Answered] = {}
    # An empty file cannot be mapped, and that is a ValueError.
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        lines = _lines_with(log, call_ids, 0)
        facts = list(_facts(kind, path, log, lines))
        ended = {fact.ref for fact in facts if isinstance(fact, Answered)}
        if any(isinstance(fact, Launched) and fact.ref not in ended for fact in facts):
            start = min(lines)[0]
            lines |= _lines_with(log, later, start)
            polls = {fact.ref for fact in _facts(kind, path, log, lines) if isinstance(fact, Called)}
            lines |= _lines_with(log, polls.difference(call_ids), start)
            facts = list(_facts(kind, path, log, lines))
        for fact in facts:
            if isinstance(fact, Answered) and fact.ref in call_ids:
                found.setdefault(fact.ref, fact)
    return found


def _lines_with(log: mmap.mmap, words: Collection[str], start: int) -> set[tuple[int, int]]:
    """Where each line begins and ends."""
    wanted = [word.encode(errors="replace") for word in words if word]
    lines = set()
    for word in wanted:
        end = start
        while (at := log.find(word, end)) >= 0:
            end = len(log) if (end := log.find(b"\n", at)) < 0 else end
            lines.add((log.rfind(b"\n", 0, at) + 1, end))
    return lines


def _facts(kind: type[Reader], path: str, log: mmap.mmap, lines: set[tuple[int, int]]) -> Iterator[Fact]:
    with closing(Scratch()) as scratch:
        reader = kind(Path(path), scratch)
        for start, end in sorted(lines):
            value = unpacked(log[start:end].decode(errors="surrogateescape"))
            if reader.continues(value):
                yield from reader.read(Record(value, 0))
        yield from reader.close()
