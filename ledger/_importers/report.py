"""What an import did, and what it could not do."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Remark:
    """A `problem` is input that could not be read. Any other remark is about input that was understood."""

    file: str
    line: int | None
    cause: str
    problem: bool

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}" if self.problem else f"{place}: note: {self.cause}"


@dataclass(kw_only=True)
class ImportReport:
    """Everything but `files` counts what this import added."""

    files: Counter[str] = field(default_factory=Counter)
    """How many were read, by format."""
    runs: int = 0
    calls: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    """By status. It includes results for calls that an earlier import left `unknown`."""
    corrections: int = 0
    """Outcomes on record that were replaced by a truer reading."""
    links: int = 0
    """Calls that proved to have another record, which is the one that counts."""
    events: int = 0
    problems: int = 0
    notes: int = 0
    remarks: list[Remark] = field(default_factory=list)
    """The first 1,000 problems and the first 1,000 notes."""
