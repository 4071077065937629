"""A run and its descendants as one list, in reading order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from projections._history.fold import History
from projections._receipt.model import ToolCall
from projections._receipt.view import Receipt


@dataclass(frozen=True, slots=True)
class Line:
    depth: int
    history: History
    receipt: Receipt
    call: ToolCall | None = None
    """None where the line is the run itself."""
    number: int = 0

    @property
    def marks(self) -> set[str]:
        """What a list of calls can be narrowed to."""
        if self.call is None or self.call.same_as:
            return set()
        return {self.call.status, "doubt"} if self.in_doubt else {self.call.status}

    @property
    def in_doubt(self) -> bool:
        return self.call is not None and self.call.in_doubt


def outline(history: History, receipt: Receipt) -> list[Line]:
    """A child follows the call that launched it, or else stands where it began."""
    return list(_lines(history, receipt, 0, count(1)))


def _lines(history: History, receipt: Receipt, depth: int, numbers: Iterator[int]) -> Iterator[Line]:
    yield Line(depth, history, receipt)
    entries: dict[int, list[ToolCall | tuple[History, Receipt]]] = defaultdict(list)
    for row in receipt.tools:
        entries[history.calls[row.action_id].started.position or 0].append(row)
    for child, its_receipt in zip(history.children, receipt.children, strict=True):
        launch = history.calls.get(child.started.parent_action_id or "") or child
        entries[launch.started.position or 0].append((child, its_receipt))
    for position in sorted(entries):
        for entry in entries[position]:
            if isinstance(entry, tuple):
                yield from _lines(*entry, depth + 1, numbers)
            else:
                yield Line(depth, history, receipt, entry, next(numbers))
