"""Recomputing the tree, comparing it with checkpoints, and finding the event that a wrong root is due to."""

from collections.abc import Sequence

from ledger._proof.anchors import Anchor
from ledger._proof.findings import Fault
from ledger._proof.merkle import Frontier
from ledger._proof.tables import MARK_SIZE, PAGE, marks_of
from ledger._store import Store


class TreeCheck:
    def __init__(self, store: Store, anchors: Sequence[Anchor]) -> None:
        self._store = store
        self._due = sorted(anchors, key=lambda anchor: -anchor.checkpoint.size)
        self._marked = self._due[0].checkpoint.size if self._due else 0
        self._tree = Frontier()
        self._matched = 0
        self._failed: Anchor | None = None
        self._unmarked: int | None = None
        self._changed: int | None = None
        self.sealed = 0

    def add(self, hashes: list[bytes]) -> None:
        """The next leaves. All calls but the last bring a multiple of `PAGE`."""
        tree = self._tree
        if hashes and not self._changed:
            self._compare_marks(tree.size, hashes)
        while self._due and (count := self._due[-1].checkpoint.size - tree.size) <= len(hashes):
            anchor = self._due.pop()
            if tree.extended(hashes[:count]).root() != anchor.checkpoint.root:
                self._failed = self._failed or anchor
            elif not self._failed:
                self._matched = anchor.checkpoint.size
                self.sealed = anchor.checkpoint.size if anchor.trusted else self.sealed
        self._tree = tree.extended(hashes)

    def finish(self, *, whole: bool) -> list[Fault]:
        """`whole` is False if reading had to stop before the newest event."""
        self.add([])
        found, size, changed = [], self._tree.size, self._changed
        if changed and changed <= self._matched:
            found.append(Fault(changed, "the event is as sealed, but its mark in the table leaf_marks is not"))
            changed = None
        if changed:
            found.append(Fault(changed, "its envelope is not the one that was sealed"))
        elif self._failed:
            first, last = min(self._matched + 1, self._failed.checkpoint.size), self._failed.checkpoint.size
            text = f"events {first} to {last} do not give the root of {self._failed.name}: at least one was changed"
            found.append(Fault(first, text))
        if self._due and whole:
            longest = self._due[0]
            text = f"the log ends after {size} events, but {longest.name} covers {longest.checkpoint.size}"
            found.append(Fault(size + 1, text))
        if whole and not found:
            found += self._stray_marks()
        return found

    def _compare_marks(self, after: int, hashes: list[bytes]) -> None:
        first = after // PAGE
        statement = "SELECT page, marks FROM leaf_marks WHERE page >= ? AND page < ?"
        stored = dict(self._store.database.query(statement, (first, first - len(hashes) // -PAGE)))
        for page, start in enumerate(range(0, len(hashes), PAGE), first):
            ours, theirs = marks_of(hashes[start : start + PAGE]), stored.get(page, b"")
            if type(theirs) is not bytes or len(theirs) % MARK_SIZE or len(theirs) > PAGE * MARK_SIZE:
                self._unmarked = self._unmarked or page * PAGE + 1
            elif ours[: len(theirs)] != theirs[: len(ours)]:
                offset = next(at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1])
                self._changed = page * PAGE + offset // MARK_SIZE + 1
                return
            elif len(theirs) < len(ours) and (lacking := page * PAGE + len(theirs) // MARK_SIZE + 1) <= self._marked:
                self._unmarked = self._unmarked or lacking

    def _stray_marks(self) -> list[Fault]:
        if self._unmarked:
            return [Fault(self._unmarked, "its mark in the table leaf_marks is missing or damaged")]
        query = self._store.database.query
        if query("SELECT 1 FROM leaf_marks WHERE page < 0 OR length(marks) = 0 LIMIT 1"):
            return [Fault(None, "the table leaf_marks has a row that no seal wrote")]
        for page, length in query("SELECT page, length(marks) FROM leaf_marks ORDER BY page DESC LIMIT 1"):
            if page * PAGE + (length or 0) // MARK_SIZE > (head := self._store.head()):
                return [Fault(head + 1, f"the log ends after {head} events, but more were marked as sealed")]
        return []
