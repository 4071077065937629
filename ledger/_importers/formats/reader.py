"""What every reader offers, and how one holds back a run that has no id."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from ledger._importers.facts import Conversation, Fact, LoggedRun
from ledger._importers.formats.fields import mapping
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch


class Reader(ABC):
    name: ClassVar[str]

    def __init__(self, path: Path, scratch: Scratch) -> None:
        self.path = path
        self.scratch = scratch

    @staticmethod
    @abstractmethod
    def recognises(value: Any) -> bool:
        """Whether this record alone shows the format."""

    @classmethod
    def opens(cls, value: Any) -> bool:
        """Whether a log of the format starts with this record, even if it follows another agent's."""
        return cls.recognises(value)

    def continues(self, value: Any) -> bool:
        """Whether this record may belong to a log that is known to be of the format."""
        return isinstance(mapping(value).get("type"), str)

    @abstractmethod
    def read(self, record: Record) -> Iterator[Fact]: ...

    def close(self) -> Iterator[Fact]:
        """What could only be said at the end."""
        return iter(())


class Kept:
    """The facts of a run that is known by what it holds, and so has to be read more than once."""

    def __init__(self, session: LoggedRun, scratch: Scratch) -> None:
        self._session, self._scratch, self._count = session, scratch, 0
        self.number = scratch.count("kept runs")

    def add(self, fact: Fact) -> None:
        self._scratch.put("kept", self.number, self._count, value=fact)
        self._count += 1

    def conversation(self) -> Conversation:
        return Conversation(session=self._session, facts=self._facts)

    def _facts(self) -> Iterator[Fact]:
        return (self._scratch.get("kept", self.number, place) for place in range(self._count))
