"""The events that may answer a question, newest first: from the index where it reaches, and else all of them."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ledger._errors import StoreError
from ledger._store.mapper import Stored
from ledger._store.word_index import Shelf, WordIndex, shelf_of
from projections._extract import Extract
from projections._search.entries import ANY_WORD, tag
from projections._search.indexing import catch_up
from projections._search.words import Piece, completions

_MOST_CHOICES = 500
"""A condition that more terms than this would meet is left to the confirmation."""
_MOST_PIECES, _FEW, _PAGE = 24, 16, 64


class Wanted(NamedTuple):
    tags: Sequence[str]
    pieces: Sequence[Piece] = ()
    joints: Collection[str] = ()


class Candidates:
    """A candidate may not fit. Each must be held against the extract's `covers`, and against the question itself."""

    def __init__(self, extract: Extract) -> None:
        store, selection = extract.store, extract.selection
        self.extract, self._index, self._shelves = extract, WordIndex(store.database), catch_up(store)
        self._search, self._runs = store.search, selection.labelled
        if selection.run_id:
            self._runs = frozenset(filter(extract.covers_run, store.family(selection.run_id)))
        given = {"agent": selection.agent, "tool": selection.tool}
        self._filters = [[tag(kind, value)] for kind, value in given.items() if value is not None]
        if self._runs and len(self._runs) <= _MOST_CHOICES:
            self._filters.append([tag("run", run_id) for run_id in self._runs])
        # Nothing of a run or its descendants precedes its start.
        self._after = (run.position or 1) - 1 if (run := extract.run(selection.run_id)) else 0

    def rows(
        self, topics: Collection[str] | None, *any_of: Wanted, before: int | None = None, any_time: bool = False
    ) -> Iterator[Stored]:
        """With their content. `topics` stand in for the tags where there is no index."""
        last = self.extract.head if before is None else min(self.extract.head, before - 1)
        for shelf in self._shelves_up_to(last):
            found = self._indexed(shelf, any_of, any_time)
            yield from self._unindexed(shelf.after if found is None else shelf.through, min(shelf.end, last), topics)
            positions = sorted((at for at in found or () if at <= last), reverse=True)
            for start in range(0, len(positions), _PAGE):
                yield from self._search.rows(
                    positions=positions[start : start + _PAGE], newest_first=True, content=True
                )

    def _shelves_up_to(self, last: int) -> Iterator[Shelf]:
        if self._runs is None or self._runs:
            for number in range(shelf_of(last), shelf_of(self._after + 1) - 1, -1):
                yield self._shelves.get(number) or Shelf.empty(number)

    def _unindexed(self, after: int, through: int, topics: Collection[str] | None) -> Iterator[Stored]:
        select = partial(self._search.rows, topics=topics, newest_first=True, limit=_PAGE, content=True)
        after = max(after, self._after)
        while after < through and (page := select(after=after, through=through)):
            yield from page
            through = page[-1].id - 1

    def _indexed(self, shelf: Shelf, any_of: Sequence[Wanted], any_time: bool) -> set[int] | None:
        """None if the shelf cannot be used after all."""
        since, until = self.extract.selection.since, self.extract.selection.until
        outside = (since is not None and shelf.latest < since) or (until is not None and shelf.earliest >= until)
        if shelf.through == shelf.after or (outside and not any_time):
            return set()
        try:
            found = {position for wanted in any_of for position in self._positions(shelf, wanted)}
            return found if self._index.stands(shelf) else None
        except StoreError:
            return None

    def _positions(self, shelf: Shelf, wanted: Wanted) -> list[int]:
        tags = [*([one] for one in wanted.tags), *self._filters]
        pieces = sorted(wanted.pieces, key=lambda piece: -len(piece.letters))[:_MOST_PIECES]
        whole = (*(piece.letters for piece in pieces if piece.is_word), *sorted(wanted.joints)[:_MOST_PIECES])
        terms: list[Collection[str]] = [*tags, *([term] for term in whole)]
        parts = [piece for piece in pieces if not piece.is_word]
        unknown = self._index.positions(shelf, [*tags, [ANY_WORD]]) if pieces else []
        # Where whole words leave few events, the parts are not worth looking up.
        if whole and (len(found := self._index.positions(shelf, terms)) <= _FEW or not parts):
            return found + unknown
        for piece in parts:
            choices = completions(piece, self._index.words(shelf, piece.spaced), _MOST_CHOICES)
            if choices == set():
                return unknown
            terms += [choices] if choices else []
        return self._index.positions(shelf, terms) + unknown
