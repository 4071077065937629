"""A run's receipt and those of its descendants, taken together."""

from collections.abc import Iterable, Iterator
from itertools import chain

from projections._history.fold import ERASED
from projections._receipt.model import Check, ReceiptFields


def family(*receipts: ReceiptFields) -> Iterator[ReceiptFields]:
    """Each parent before its children."""
    waiting = list(reversed(receipts))
    while waiting:
        yield (member := waiting.pop())
        waiting += reversed(member.children)


def standing_checks(own: Iterable[Check], children: Iterable[ReceiptFields]) -> list[Check]:
    """The last of each name, failed ones first and then the latest. With no times, the run's own are the latest."""
    checks = chain(*(member.checks for member in family(*children)), own)
    ordered = sorted((check for check in checks if not check.superseded), key=lambda check: check.checked_at or "")
    last: dict[object, Check] = {}
    for number, check in enumerate(reversed(ordered)):
        last.setdefault(number if check.name == ERASED else check.name, check)
    return sorted(last.values(), key=lambda check: ("failed", "skipped", "passed").index(check.status))
