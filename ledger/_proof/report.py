"""What a verification found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["intact", "broken", "unanchored", "empty"]


@dataclass(frozen=True)
class Problem:
    position: int | None
    """The event that it concerns, where one can be named."""
    problem: str


@dataclass
class Verification:
    """Of a store or a bundle. In a broken one, the counts say only how far the check came."""

    origin: str | None = None
    events: int = 0
    sealed: int = 0
    """How many of the events a trusted checkpoint covers."""
    erased: int = 0
    """How many lack their content because of a recorded erasure."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.problems:
            return "broken"
        return "empty" if not self.events else "intact" if self.sealed else "unanchored"

    @property
    def unsealed(self) -> int:
        return max(0, self.events - self.sealed)

    def in_order(self) -> list[Problem]:
        """The first bad position first. What names no position comes last."""
        return sorted(self.problems, key=lambda found: (found.position is None, found.position or 0))

    def as_json(self) -> dict[str, Any]:
        problems = [asdict(found) for found in self.in_order()]
        return {
            "verdict": self.verdict,
            **(problems[0] if problems else {"position": None, "problem": None}),
            "origin": self.origin,
            "events": self.events,
            "sealed": self.sealed,
            "unsealed": self.unsealed,
            "erased": self.erased,
            "problems": problems,
            "notes": self.notes,
        }
