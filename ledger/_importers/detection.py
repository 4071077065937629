"""Handing each record to the reader that knows it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from ledger._importers.facts import Called, Conversation, Fact, Noted, damaged
from ledger._importers.formats.atif import Atif
from ledger._importers.formats.chat import Chat
from ledger._importers.formats.claude_code import ClaudeCode
from ledger._importers.formats.codex import Codex
from ledger._importers.formats.fields import mapping, name
from ledger._importers.formats.otlp import Otlp
from ledger._importers.formats.reader import Reader
from ledger._importers.formats.wrappers import runs_in
from ledger._importers.records import Record, Scanner, line_of
from ledger._importers.scratch import Scratch
from ledger._importers.source import Source

MOST_BAD_IN_A_ROW = 1000
_READERS: tuple[type[Reader], ...] = (Atif, Otlp, ClaudeCode, Codex, Chat)
_FOREIGN = "not a record of Claude Code, Codex, chat messages, ATIF or OTLP/JSON"
_PIECES_SAMPLED = 16
_CALL = re.compile(r"tool[._-]?(?:call|use|execution)", re.IGNORECASE)


def _has_call(facts: Iterable[Fact]) -> bool:
    return any(
        _has_call(each.facts()) if isinstance(each, Conversation) else isinstance(each, Called) for each in facts
    )


def _refused(first: Noted) -> Noted:
    return damaged(first.line, f"damaged or of an unknown format, so not imported: {first.cause}")


def _is_run(value: object) -> bool:
    return any(kind.recognises(value) for kind in (Atif, Otlp, Chat))


class Detection:
    """The format is that of the records, never of the file's name, and may change where files were joined."""

    def __init__(self, source: Source, path: Path, scratch: Scratch) -> None:
        self._source, self._path, self._scratch = source, path, scratch
        self.reader: Reader | None = None
        self.line: int | None = None

    def parts(self) -> Iterator[Iterator[Fact]]:
        """The facts of one record after another.

        Other agents' logs have the odd record that looks familiar. So a file with foreign records must show a call.
        """
        if foreign := self._first_foreign():
            with closing(Scratch()) as scratch:
                if not any(map(_has_call, Detection(self._source, self._path, scratch)._parts())):
                    return iter([iter([_refused(damaged(foreign, _FOREIGN))])])
        return self._parts()

    def _first_foreign(self) -> int | None:
        """Near the start, the line of an object that no reader knows, or of a call in another shape."""
        typed = False
        for item in self._records(islice(self._source.text(), _PIECES_SAMPLED)):
            if isinstance(item, Record):
                kind, reader = name(mapping(item.value).get("type")) or "", self._reader_of(item)
                typed = typed or reader in (ClaudeCode, Codex)
                if _CALL.search(kind) or not (reader or (typed and kind)):
                    return item.line
        return None

    def _parts(self) -> Iterator[Iterator[Fact]]:
        early: list[tuple[Noted, bool]] = []
        bad = 0
        for item in self._records(self._source.text()):
            self.line = item.line
            kind = self._reader_of(item) if isinstance(item, Record) else None
            if kind and isinstance(item, Record):
                if type(self.reader) is not kind:
                    # An agent's log may open with records of a type that is new.
                    lost = (problem for problem, typed in early if not typed or kind not in (ClaudeCode, Codex))
                    yield self.reader.close() if self.reader else lost
                    self.reader = kind(self._path, self._scratch)
                assert self.reader
                bad = 0
                yield self.reader.read(item)
                continue
            problem = item if isinstance(item, Noted) else damaged(item.line, _FOREIGN)
            if self.reader:
                yield iter([problem])
            else:
                early.append((problem, isinstance(item, Record) and "type" in mapping(item.value)))
            bad += 1
            if bad >= MOST_BAD_IN_A_ROW:
                if self.reader:
                    yield iter([damaged(item.line, f"gave up on the file after {bad:,} bad records in a row")])
                break
        if self.reader:
            yield self.reader.close()
        elif early:
            yield iter([_refused(early[0][0])])
        else:
            yield iter([damaged(1, "the file holds no records")])

    def _records(self, text: Iterator[str]) -> Iterator[Record | Noted]:
        """With wrappers such as `{"runs": [...]}` taken off."""
        for item in Scanner(text):
            inner: list[Record | Noted] = []
            if isinstance(item, Record) and isinstance(item.value, dict) and not self._reader_of(item):
                inner += (Record(run, line_of(run, item.line), -item.line) for run in runs_in(item.value, _is_run))
            yield from inner or [item]

    def _reader_of(self, record: Record) -> type[Reader] | None:
        current = type(self.reader) if self.reader else None
        if current and current.recognises(record.value):
            return current
        if self.reader and self.reader.continues(record.value):
            # Only a record that opens another log ends this one.
            return next((kind for kind in (ClaudeCode, Codex) if kind.recognises(record.value)), current)
        return next((kind for kind in _READERS if kind.recognises(record.value)), None)
