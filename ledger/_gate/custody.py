"""The commands that decide how long a run's content is kept: subjects, holds, retention and erasure."""

from collections.abc import Iterable
from functools import partial

from ledger import _clock as clock
from ledger._content.redaction import Redactor
from ledger._domain import retention, subjects
from ledger._domain.actors import By
from ledger._domain.arguments import required_text
from ledger._domain.erasure import Request, change_hold
from ledger._domain.event import Content, Decided
from ledger._domain.retention import Change
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError
from ledger._gate.journal import Journal
from ledger._gate.records import Records
from ledger._proof.erasure import Eraser, Erasure
from ledger._proof.unknown_events import custody, retention_in_force
from ledger._runtime.callers import caller
from ledger._store import Store


class Custody:
    def __init__(self, store: Store, journal: Journal, records: Records, redactor: Redactor) -> None:
        self._store, self._journal, self._records, self._redactor = store, journal, records, redactor

    async def hold(self, run_id: str, held: bool, by: By | None, reason: str | None) -> None:
        content = self._records.noted(by, reason=reason)
        await self._journal.transact(
            lambda: custody(self._store, self._store.run(run_id).id),
            lambda before: Decided([change_hold(run_id, before, clock.now(), held, content)], None),
        )

    async def add_subjects(self, run_id: str, people: Iterable[str], by: By | None) -> int:
        """How many of them the run did not name yet."""
        store, signed = self._store, self._records.noted(by) or {}
        wanted: dict[str, Content | None] = {}
        for one in people:
            key = store.blind("subject", required_text(one, "a subject"))
            wanted[key] = {**(self._redactor.content(subjects=[one]) or {}), **signed}

        def load() -> tuple[RunStarted, set[str]]:
            started, added = store.run(run_id).started, store.search.rows(filed=(run_id, 0), topics=["subject.added"])
            return started, {row.originator_id for row in added}

        def decide(state: tuple[RunStarted, set[str]]) -> Decided[int]:
            return Decided(events := subjects.add(*state, clock.now(), wanted), len(events))

        return await self._journal.transact(load, decide)

    async def retain(self, minimum: Change, maximum: Change, by: By | None, reason: str | None) -> None:
        said = self._records.noted(by, reason=reason)
        await self._journal.transact(
            partial(retention_in_force, self._store),
            lambda last: Decided(retention.change(last, clock.now(), minimum, maximum, said), None),
        )

    async def erase(self, request: Request, by: By | None, reason: str, dry_run: bool) -> Erasure:
        """An erasure holds the store's lock while it decides, so it has no rivals and needs no `transact`."""
        required_text(request.target, "what to erase")
        if request.basis != "subject" and (request.mentions or request.override is not None):
            raise ConfigurationError("only a subject's request can take in mentions, or override the retention")
        why = None if request.override is None else required_text(request.override, "the reason for an override")
        said = self._records.noted(by, reason=required_text(reason, "an erasure's reason"), override=why) or {}
        return await self._erase(Eraser(self._store, request, said), dry_run)

    async def expire(self, run_ids: list[str], reason: str) -> tuple[Erasure, set[str]]:
        """Erase those of these runs that have outlived the maximum retention. Also gives those with nothing left."""
        eraser = Eraser(self._store, Request("age", clock.now()), {"reason": reason}, run_ids)
        return await self._erase(eraser, False), eraser.bare

    async def _erase(self, eraser: Eraser, dry_run: bool) -> Erasure:
        try:
            return await caller().blocking(partial(eraser.erase, dry_run=dry_run))
        finally:
            if eraser.recordings:
                self._journal.announce(eraser.recordings)
