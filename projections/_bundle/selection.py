"""Which events and receipts a bundle holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from ledger._domain.erasure import custody_id
from ledger._errors import StoreError
from ledger._proof.lookup_check import check_lookups
from ledger._proof.unknown_events import erasure_after
from ledger._store import Store
from ledger._store.mapper import Stored
from projections._history import fold as history


@dataclass(frozen=True)
class Selection:
    """A run with its descendants, a time range, both, or the whole log, among the first `size` events."""

    store: Store
    size: int
    run_id: str | None
    since: str | None
    until: str | None

    def rows(self, *, content: bool) -> Iterator[tuple[Stored, dict[str, Any]]]:
        """In order, with their envelopes. The erasure that accounts for missing content comes too, whenever it was."""
        members = set(self.store.family(self.run_id)) if self.run_id else None
        erasures: dict[str, int] = {}
        for row in self._candidates(members, content):
            envelope = orjson.loads(row.state)
            run_id = envelope.get("run_id")
            if erasures.get(run_id) == row.id:
                del erasures[run_id]
            elif (members and run_id not in members) or not self._in_range(
                envelope.get("source_time") or envelope["timestamp"]
            ):
                continue
            elif content and (self.since or self.until) and envelope["type"].startswith("token."):
                continue  # Whoever is handed a period has no use for the names and digests of tokens.
            if content and row.content is None and "content_digest" in envelope and run_id not in erasures:
                erasures[run_id] = self._erasure_after(run_id or "", row.id)
            yield row, envelope

    def misfiling(self) -> str | None:
        """How the lookups and columns that lead to events are wrong. Only envelopes are signed, so they decide."""
        if self.run_id is None:
            if fault := check_lookups(self.store, self.size):
                return f"at position {fault.position}, {fault.problem}" if fault.position else fault.problem
            return None
        position = self._first_misfiled(self.run_id)
        return f"the event at position {position} is not filed under its own run" if position else None

    def _first_misfiled(self, run_id: str) -> int | None:
        """An event that the lookups leave out, or a run that they add."""
        filed, family = self._owned(self.store.family(run_id)), {run_id}
        for row in self.store.scan((self.store.run(run_id).started.position or 1) - 1, self.size):
            envelope = orjson.loads(row.state)
            if envelope.get("parent_run_id") in family:
                family.add(envelope["run_id"])
            if envelope.get("run_id") in family and row.id not in filed:
                return row.id
        strangers = (self.store.run(member).started for member in set(self.store.family(run_id)) - family)
        return min((run.position for run in strangers if run.position and run.position <= self.size), default=None)

    def _owned(self, run_ids: Iterable[str]) -> set[int]:
        return {row.id for run_id in run_ids for row in self.store.owned(run_id, content=False)}

    def histories(self) -> Iterator[history.History]:
        """The runs that the bundle holds whole, each once: a child comes inside its parent."""
        nested: set[str] = set()
        starts = (
            event.originator_id
            for event in self.store.read(0, self.size, topics=["run.started"])
            if self._in_range(event.source_time or event.timestamp)
        )
        for run_id in self.store.family(self.run_id) if self.run_id else starts:
            if run_id in nested:
                nested.remove(run_id)
            elif (self.store.run(run_id).started.position or 0) <= self.size:
                run = history.load(self.store, run_id, through=self.size)
                if all(map(self._is_whole, run.family())):
                    nested.update(member.id for member in run.family() if member is not run)
                    yield run

    def _is_whole(self, run: history.History) -> bool:
        custody = custody_id(run.id)
        own = (event for event in run.events if event.originator_id != custody)
        return all(self._in_range(event.source_time or event.timestamp) for event in own)

    def _in_range(self, time: str) -> bool:
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)

    def _candidates(self, members: set[str] | None, content: bool) -> Iterator[Stored]:
        if members is None:
            yield from self.store.scan(0, self.size, content=content)
            return
        positions = sorted(position for position in self._owned(members) if position <= self.size)
        for start in range(0, len(positions), 100):
            yield from self.store.search.rows(positions=positions[start : start + 100], content=content)

    def _erasure_after(self, run_id: str, position: int) -> int:
        if (erasure := erasure_after(self.store, run_id, position)) is None:
            raise StoreError(f"the content of the event at position {position} is missing; run `ledger verify`")
        if erasure > self.size:
            raise StoreError(f"run {run_id} was erased during the export; export it again")
        return erasure
