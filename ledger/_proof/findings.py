"""What a check finds as it goes. `projections.verify` turns that into its report."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Fault(NamedTuple):
    position: int | None
    """The event that it concerns, where one can be named."""
    problem: str


@dataclass
class Findings:
    origin: str | None = None
    events: int = 0
    sealed: int = 0
    erased: int = 0
    problems: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fault(self, problem: object, position: int | None = None) -> None:
        self.problems.append(Fault(position, str(problem)))
