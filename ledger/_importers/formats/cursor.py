"""Cursor's agent transcripts. They have no ids, times or results, and only the file's name says which session it is."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ledger._importers.facts import Asked, Described, Ended, Fact, Instructed, LoggedRun, Said
from ledger._importers.formats import anthropic
from ledger._importers.formats.fields import items, mapping, name, text
from ledger._importers.formats.reader import Kept, Reader
from ledger._importers.records import Record

_SESSION = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.|\Z)")
_QUERY = re.compile(r"<user_query>(.*)</user_query>", re.DOTALL)


def is_child(path: Path) -> bool:
    return path.absolute().match("agent-transcripts/*/subagents/*")


def request_in(content: Any) -> str:
    """Without the context that Cursor puts around it."""
    said = text(content)
    return found[1].strip() if (found := _QUERY.search(said)) else said


class Cursor(Reader):
    name = "cursor"
    _records = 0
    _kept: Kept | None = None
    """Under any other name, a transcript is known by what it holds."""

    @staticmethod
    def recognises(value: Any) -> bool:
        entry = mapping(value)
        if entry.get("role") not in ("user", "assistant", "system") or "type" in entry:
            return False
        return "content" in mapping(entry.get("message")) and "role" not in entry["message"]

    @classmethod
    def opens(cls, value: Any) -> bool:
        return False

    def continues(self, value: Any) -> bool:
        return "type" in mapping(value) or "role" in mapping(value)

    def read(self, record: Record) -> Iterator[Fact]:
        if not self._records:
            yield from self._begin(record.line)
        self._records += 1
        for fact in _facts(record.value, record.line, str(self._records)):
            if self._kept:
                self._kept.add(fact)
            else:
                yield fact

    def _begin(self, line: int) -> Iterator[Fact]:
        if found := _SESSION.match(self.path.name):
            parent = (self.name, self.path.absolute().parents[1].name) if is_child(self.path) else None
            fuller = ("cursor-stream", found[0])
            yield LoggedRun(key=(self.name, found[0]), agent=self.name, parent=parent, fuller=fuller, line=line)
            yield Described(outside_id=found[0])
        else:
            self._kept = Kept(LoggedRun(key=(self.name,), agent=self.name, line=line), self.scratch)

    def close(self) -> Iterator[Fact]:
        if self._kept:
            yield self._kept.conversation()


def _facts(entry: dict[str, Any], line: int, turn: str) -> Iterator[Fact]:
    role, blocks = entry.get("role"), items(mapping(entry.get("message")).get("content"))
    if entry.get("type") == "turn_ended":
        yield Ended("completed" if entry.get("status") == "success" else None)
    for block in blocks:
        kind = name(mapping(block).get("type"))
        if kind in anthropic.USES:
            yield anthropic.called(block, line, turn=turn)
        elif kind == "tool_result":
            yield anthropic.answered(block, line, None)
        elif role == "assistant" and (said := anthropic.thought(block)):
            yield Said(said, thinking=kind == "thinking")
            yield Ended(None if kind == "thinking" else "completed")
        elif problem := anthropic.unread_call(block, line):
            yield problem
    if role == "user" and (request := request_in(blocks)):
        yield Asked(request)
    elif role == "system" and (said := text(blocks)):
        yield Instructed(said)
    elif any(mapping(block).get("type") in anthropic.USES for block in blocks):
        yield Ended(None)
