"""Spans that a server has taken, and cannot record until more of their trace has come. They are no part of the log."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ledger._store.database import Database
from ledger._store.rights import grant_to_erasers

_TABLE = "held_spans"
_CREATE = (
    """CREATE TABLE IF NOT EXISTS held_spans (
        trace TEXT NOT NULL, span TEXT NOT NULL, parent TEXT, ended INTEGER NOT NULL, body TEXT NOT NULL,
        recorded INTEGER NOT NULL, agent TEXT NOT NULL, heard TEXT NOT NULL, PRIMARY KEY (trace, span))""",
    "CREATE INDEX IF NOT EXISTS held_spans_by_age ON held_spans (recorded, heard)",
    "CREATE INDEX IF NOT EXISTS held_spans_roots ON held_spans (trace) WHERE parent IS NULL",
)
# A span may be exported while it is open, and again when it has ended.
_ADD = """
INSERT INTO held_spans VALUES (?, ?, ?, ?, ?, 0, ?, ?) ON CONFLICT (trace, span) DO UPDATE
SET ended = 1, body = excluded.body, recorded = 0, heard = excluded.heard WHERE excluded.ended > held_spans.ended"""
_OLD = """
SELECT trace, span FROM held_spans h WHERE recorded = 1 AND heard < ?
AND trace NOT IN (SELECT trace FROM held_spans WHERE recorded = 0) LIMIT 5000"""
_PAGE = 200


class Held(NamedTuple):
    trace: str
    span: str
    parent: str | None
    ended: int
    body: str
    recorded: int = 0


class HeldSpans:
    """The table is made by the first span. Each transaction is short, since on SQLite it holds up every append."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def exists(self) -> bool:
        return self._database.has_table(_TABLE)

    def prepare(self) -> None:
        """On PostgreSQL, a server's role may be unable to make the table, so `ledger rebuild` does that for it."""
        with self._database.transaction(_TABLE) as transaction:
            for statement in () if self.exists else _CREATE:
                transaction.execute(statement)
            if self._database.dialect == "postgres":
                grant_to_erasers(transaction, [_TABLE])

    def add(self, agent: str, now: str, rows: Iterable[Held]) -> None:
        if not self.exists:
            self.prepare()
        self._write(_ADD, [(*row[:3], int(row.ended), row.body, agent, now) for row in rows])

    def rooted(self, traces: Collection[str]) -> list[str]:
        listed, found = sorted(traces), []
        for some in (listed[at : at + _PAGE] for at in range(0, len(listed), _PAGE)):
            marks = ", ".join("?" * len(some))
            statement = f"SELECT DISTINCT trace FROM held_spans WHERE parent IS NULL AND trace IN ({marks})"
            found += [trace for (trace,) in self._database.query(statement, some)]
        return found

    def parents(self, trace: str) -> dict[str, str | None]:
        return dict(self._database.query("SELECT span, parent FROM held_spans WHERE trace = ?", [trace]))

    def read(self, trace: str) -> Iterator[Held]:
        statement = f"SELECT {', '.join(Held._fields)} FROM held_spans WHERE trace = ? AND span > ? ORDER BY span LIMIT"
        after: str | None = ""
        while after is not None:
            page = [Held(*row) for row in self._database.query(f"{statement} {_PAGE}", [trace, after])]
            yield from page
            after = page[-1].span if len(page) == _PAGE else None

    def mark_recorded(self, now: str, rows: Iterable[Held]) -> None:
        """Their bodies replace those that were held."""
        statement = "UPDATE held_spans SET recorded = 1, body = ?, heard = ? WHERE trace = ? AND span = ? AND ended = ?"
        self._write(statement, [(row.body, now, row.trace, row.span, row.ended) for row in rows])

    def waiting_since(self, last: str, first: str) -> list[tuple[str, str]]:
        """The traces whose last waiting span came before `last`, or their first before `first`, with their agents."""
        statement = """SELECT trace, agent FROM held_spans WHERE recorded = 0
            GROUP BY trace, agent HAVING max(heard) < ? OR min(heard) < ?"""
        return [(trace, agent) for trace, agent in self._database.query(statement, [last, first])]

    def forget(self, before: str) -> None:
        while old := self._database.query(_OLD, [before]):
            self._write("DELETE FROM held_spans WHERE trace = ? AND span = ? AND recorded = 1", old)

    def _write(self, statement: str, rows: list[tuple[object, ...]]) -> None:
        for at in range(0, len(rows), 5 * _PAGE):
            with self._database.transaction(_TABLE) as transaction:
                transaction.execute_many(statement, rows[at : at + 5 * _PAGE])
