"""The tables of the search index: which events hold which terms, and the words in which a part can be looked up.

The log is cut into shelves of equal length, which take turns among a fixed set of drawers. A drawer has tables of its
own, and is only ever emptied whole. FTS5 and GIN both keep the terms of a deleted row, but not those of a dropped file.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from ledger._errors import ConflictError
from ledger._store.database import Database, Transaction
from ledger._store.rights import grant_to_erasers

SHELF = 65_536
"""Positions to a shelf."""
DRAWERS = 16
SHELVES = "index_search_1"
"""Releases share a store, so one that changes what the terms mean must give the tables new names, and drop these."""

Terms = Sequence[Collection[str]]
"""One term of each collection must be there. A term is made of small ASCII letters, digits and underscores."""

_LINE = 1800
"""Characters to a row of words. It then fits a page, and is not compressed."""


class Shelf(NamedTuple):
    number: int
    through: int
    """The last position that it covers."""
    checked: int
    """No erasure up to this position has left text in it."""
    earliest: str
    latest: str
    """The times of its events lie between these."""
    mark: str
    """It tells this shelf from one that was made again."""

    @classmethod
    def empty(cls, number: int) -> "Shelf":
        return cls(number, number * SHELF, 0, "~", "", os.urandom(8).hex())

    @property
    def after(self) -> int:
        return self.number * SHELF

    @property
    def end(self) -> int:
        return self.after + SHELF

    @property
    def drawer(self) -> int:
        return self.number % DRAWERS


def shelf_of(position: int) -> int:
    return (position - 1) // SHELF


class WordIndex:
    def __init__(self, database: Database) -> None:
        self._database, self._sqlite = database, database.dialect == "sqlite"

    def shelves(self) -> dict[int, Shelf]:
        rows = self._database.query(f"SELECT * FROM {SHELVES}") if self._database.has_table(SHELVES) else []
        return {row[0]: Shelf(*row) for row in rows}

    def stands(self, shelf: Shelf) -> bool:
        """Whether it has not been emptied since. If it has, what was read from it may lack anything."""
        return bool(self._database.query(f"SELECT 1 FROM {SHELVES} WHERE mark = ?", (shelf.mark,)))

    def positions(self, shelf: Shelf, terms: Terms) -> list[int]:
        """In no order."""
        table = _terms(shelf.drawer)
        if self._sqlite:
            asked = " AND ".join(f"({' OR '.join(any_of)})" for any_of in terms)
            statement = f"SELECT rowid FROM {table} WHERE {table} MATCH ? AND rowid > ? AND rowid <= ?"
        else:
            asked = " & ".join(f"({' | '.join(any_of)})" for any_of in terms)
            statement = f"SELECT position FROM {table} WHERE terms @@ ?::tsquery AND position > ? AND position <= ?"
        return [position for (position,) in self._database.query(statement, (asked, shelf.after, shelf.through))]

    def words(self, shelf: Shelf, part: str = "") -> str:
        """Each between spaces: at least those in which this part stands. A space in it is a word's start or end."""
        holds, pattern = ("GLOB", f"*{part}*") if self._sqlite else ("LIKE", f"%{part}%")
        statement = f"SELECT words FROM {_words(shelf.drawer)} WHERE shelf = ? AND words {holds} ?"
        return "".join(words for (words,) in self._database.query(statement, (shelf.number, pattern)))

    def writing(self, wait: float) -> AbstractContextManager[Transaction]:
        return self._database.transaction("cache:search", wait=wait)

    def prepare(self, transaction: Transaction) -> None:
        """Make the tables that are missing. Whoever may erase must be able to empty them, so they get that right."""
        if not self._database.has_table(SHELVES):
            transaction.execute(
                f"CREATE TABLE {SHELVES} (number INTEGER PRIMARY KEY, through BIGINT NOT NULL, "
                "checked BIGINT NOT NULL, earliest TEXT NOT NULL, latest TEXT NOT NULL, mark TEXT NOT NULL)"
            )
            self.empty(transaction, range(DRAWERS))
        if not self._sqlite:
            grant_to_erasers(transaction, [SHELVES, *map(_terms, range(DRAWERS)), *map(_words, range(DRAWERS))])

    def add(
        self, transaction: Transaction, was: Shelf, now: Shelf, entries: Sequence[tuple[int, str]], words: Iterable[str]
    ) -> None:
        """Each entry is a position and its terms. Raises `ConflictError` if the shelf is no longer as it was."""
        found = transaction.execute(f"SELECT through, mark FROM {SHELVES} WHERE number = ?", (was.number,))
        if found != ([(was.through, was.mark)] if was.through > was.after else []):
            raise ConflictError("another reader has changed the search index")
        if self._sqlite and not found:
            for statement in _sqlite_drawer(now.drawer):
                transaction.execute(statement)
        transaction.execute(f"DELETE FROM {SHELVES} WHERE number = ?", (now.number,))
        transaction.execute(f"INSERT INTO {SHELVES} VALUES (?, ?, ?, ?, ?, ?)", now)
        values = "(rowid, terms) VALUES (?, ?)" if self._sqlite else "VALUES (?, ?::tsvector)"
        transaction.execute_many(f"INSERT INTO {_terms(now.drawer)} {values}", entries)
        lines = [(now.number, line) for line in _lines(words)]
        transaction.execute_many(f"INSERT INTO {_words(now.drawer)} VALUES (?, ?)", lines)

    def note_checked(self, transaction: Transaction, shelves: Iterable[Shelf], position: int) -> None:
        """But not of a shelf that has changed since."""
        statement = f"UPDATE {SHELVES} SET checked = ? WHERE mark = ? AND through = ? AND checked < ?"
        transaction.execute_many(statement, [(position, one.mark, one.through, position) for one in shelves])

    def empty(self, transaction: Transaction, drawers: Iterable[int]) -> None:
        for drawer in drawers:
            transaction.execute(f"DELETE FROM {SHELVES} WHERE number % {DRAWERS} = ?", (drawer,))
            tables = _terms(drawer), _words(drawer)
            if not self._sqlite and all(map(self._database.has_table, tables)):
                # Dropping them would also drop the rights that were given on them.
                transaction.execute(f"TRUNCATE {', '.join(tables)}")
                continue
            for table in tables:
                transaction.execute(f"DROP TABLE IF EXISTS {table}")
            # On SQLite a drawer is made when it is needed, since every connection has to read the schema.
            for statement in () if self._sqlite else _postgres_drawer(drawer):
                transaction.execute(statement)


def _terms(drawer: int) -> str:
    return f"{SHELVES}_terms_{drawer}"


def _words(drawer: int) -> str:
    return f"{SHELVES}_words_{drawer}"


def _sqlite_drawer(drawer: int) -> list[str]:
    options = "content='', detail=none, columnsize=0, tokenize=\"ascii tokenchars '_'\""
    return [
        f"CREATE VIRTUAL TABLE IF NOT EXISTS {_terms(drawer)} USING fts5(terms, {options})",
        f"CREATE TABLE IF NOT EXISTS {_words(drawer)} (shelf INTEGER NOT NULL, words TEXT NOT NULL)",
    ]


def _postgres_drawer(drawer: int) -> list[str]:
    terms, words = _terms(drawer), _words(drawer)
    return [
        f"CREATE TABLE {terms} (position BIGINT NOT NULL, terms TSVECTOR NOT NULL)",
        f"CREATE TABLE {words} (shelf INTEGER NOT NULL, words TEXT NOT NULL)",
        # Every search reads the whole list of pending entries, so that is kept short.
        f"CREATE INDEX ON {terms} USING gin (terms) WITH (gin_pending_list_limit = 512)",
        # ANALYZE would copy samples into pg_statistic, where erasure cannot reach.
        f"ALTER TABLE {terms} ALTER terms SET STATISTICS 0",
        f"ALTER TABLE {words} ALTER words SET STATISTICS 0",
    ]


def _lines(words: Iterable[str]) -> list[str]:
    text, lines, start = f" {' '.join(words)} ", [], 0
    while start < len(text) - 2:
        end = text.rindex(" ", start, start + _LINE)
        lines.append(text[start : end + 1])
        start = end
    return lines
