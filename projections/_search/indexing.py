"""Bringing the search index up to date, a short transaction at a time. It is a cache, and only readers write it."""

from collections.abc import Callable
from contextlib import suppress

from ledger._errors import ConflictError, StoreError
from ledger._proof.sweeping import ERASURES, outdated_drawers
from ledger._store import Store
from ledger._store.database import LOCK_TIMEOUT
from ledger._store.scrub import scrub
from ledger._store.word_index import DRAWERS, Shelf, WordIndex, shelf_of
from projections._extract import Extract, Selection
from projections._search.entries import entry_of

Progress = Callable[[int, int], object]

BACKLOG = 256
"""Fewer new events than this are quicker to read than to index."""

_MOST_EVENTS, _MOST_TERMS = 4000, 15_000
"""To a transaction. Writers wait only while these are written."""
_PATIENCE = 0.5
"""Seconds that a reader waits for the lock before it does without."""


def silent(done: int, total: int) -> None:
    """Progress that nobody is shown."""


def catch_up(store: Store, progress: Progress = silent) -> dict[int, Shelf]:
    """The shelves that can be relied on, which is all but the last few events if this reader may write."""
    if store.database.access != "read":
        with suppress(StoreError):  # Read-only, busy or full: none of them need stop a reader.
            return _update(store, _PATIENCE, progress)
    try:
        head, shelves = store.head(), WordIndex(store.database).shelves()
    except StoreError:  # As when the tables were made after this role was given its rights.
        return {}
    return _without(shelves, outdated_drawers(store, shelves, head))


def rebuild(store: Store, progress: Progress = silent) -> None:
    index = WordIndex(store.database)
    with index.writing(LOCK_TIMEOUT) as transaction:
        index.prepare(transaction)
    _swept(store, index, LOCK_TIMEOUT)
    for drawer in range(DRAWERS):
        with index.writing(LOCK_TIMEOUT) as transaction:
            index.empty(transaction, [drawer])
    _update(store, LOCK_TIMEOUT, progress)


def _update(store: Store, wait: float, progress: Progress) -> dict[int, Shelf]:
    index, goal = WordIndex(store.database), store.head()
    while True:
        head, shelves = _swept(store, index, wait)
        lacking = goal - sum(min(shelf.through, goal) - min(shelf.after, goal) for shelf in shelves.values())
        if lacking < BACKLOG:
            return shelves
        with index.writing(wait) as transaction:
            index.prepare(transaction)
        with suppress(ConflictError):  # Another reader is at it, or something was erased meanwhile.
            log, done = Extract(store, Selection()), 0
            for number in range(shelf_of(goal) + 1):
                shelf = shelves.get(number) or Shelf.empty(number)
                known = set(index.words(shelf).split()) if shelf.after < shelf.through < min(shelf.end, goal) else set()
                while (after := shelf.through) < min(shelf.end, goal):
                    shelf = _extended(log, index, shelf, goal, head, known, wait)
                    head, done = shelf.checked, done + shelf.through - after
                    progress(done, lacking)


def _swept(store: Store, index: WordIndex, wait: float) -> tuple[int, dict[int, Shelf]]:
    """The head, and the shelves that no erasure up to it has outdated. The others are emptied."""
    head, shelves = store.head(), index.shelves()
    drawers = outdated_drawers(store, shelves, head)
    shelves = _without(shelves, drawers)
    if drawers or any(head - shelf.checked >= BACKLOG for shelf in shelves.values()):
        with index.writing(wait) as transaction:
            index.empty(transaction, drawers)
            index.note_checked(transaction, shelves.values(), head)
    if drawers:
        scrub(store.database, rewrite=False)
    return head, shelves


def _without(shelves: dict[int, Shelf], drawers: set[int]) -> dict[int, Shelf]:
    return {number: shelf for number, shelf in shelves.items() if shelf.drawer not in drawers}


def _extended(
    log: Extract, index: WordIndex, shelf: Shelf, goal: int, checked: int, known: set[str], wait: float
) -> Shelf:
    """Add one batch. `known` are the shelf's words, and no erasure up to `checked` has left text in it."""
    store, through = log.store, min(shelf.through + _MOST_EVENTS, shelf.end, goal)
    entries: list[tuple[int, str]] = []
    new: set[str] = set()
    earliest, latest, terms = shelf.earliest, shelf.latest, 0
    for row in store.scan(shelf.through, through, content=True):
        if entry := entry_of(row, log):
            entries.append((row.id, " ".join((*entry.others, *entry.words))))
            new |= entry.words - known
            earliest, latest = min(earliest, entry.time), max(latest, entry.time)
            if (terms := terms + len(entry.others) + len(entry.words)) >= _MOST_TERMS:
                through = row.id
                break
    with index.writing(wait) as transaction:
        if store.search.count(after=checked, through=(head := store.head()), topics=ERASURES):
            raise ConflictError("what was read may have been erased since")
        grown = shelf._replace(through=through, checked=head, earliest=earliest, latest=latest)
        index.add(transaction, shelf, grown, entries, new)
    known |= new
    return grown
