"""Destroying the content of runs. Envelopes stay, so the tree, the counts and the receipts' shape do too."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from eventsourcing.persistence import Recording

from ledger import _clock as clock
from ledger._domain import retention
from ledger._domain.action import EXPIRED, withdraw
from ledger._domain.approvals import revoke_all
from ledger._domain.erasure import ErasureRecorded, Request, custody_id, next_version, standing_hold
from ledger._domain.event import Content
from ledger._domain.retention import Bounds
from ledger._errors import IllegalTransitionError
from ledger._proof.erasure_plan import Plan, last_active, plan_of
from ledger._proof.mentions import Traces, trace
from ledger._proof.sweeping import sweep
from ledger._proof.unknown_events import all_run_events, custody, retention_in_force
from ledger._store import Store
from ledger._store.database import Transaction
from ledger._store.raw import delete_contents
from ledger._store.scrub import scrub

_RUNS_PER_COMMIT = 100
"""Writers wait while a commit is made, so a large request is made in parts. Each run is erased whole or not at all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Erasure:
    """What a request erased, or with `dry_run` would erase."""

    dry_run: bool
    runs: list[str]
    contents: int
    """How many events lost their content."""
    approvals_expired: int
    held: list[str]
    """Runs that a hold kept from being erased."""
    residue: str | None
    """Why erased text may still be in SQLite's files, or in the search index. Erasing again clears it."""
    mentions: list[str] = field(default_factory=list)
    """Other runs in which the subject still stands."""
    near_misses: list[str] = field(default_factory=list)
    """Subjects and names on record that differ from this one only in letter case or spacing."""
    mentions_outside_runs: int = 0
    """How many policy texts, tokens and changes of retention hold the subject. They are never erased."""
    names_erased: list[str] = field(default_factory=list)
    """Runs that lost only the events in which the subject decided something, such as an approval."""
    names_lost: int = 0
    """How many approvals, rejections and resolutions took another person's name along, as it was not stored apart."""
    overridden: list[str] = field(default_factory=list)
    """Runs that the minimum retention would have kept."""


class Eraser:
    """One request. With `among`, the maximum retention asks for it, of those runs."""

    def __init__(self, store: Store, request: Request, said: Content, among: Collection[str] | None = None) -> None:
        self._store, self._request, self._said, self._among = store, request, said, among
        self._scheduled = among is not None
        self._request_id = clock.new_id()
        self._traces = Traces()
        self._held: dict[str, None] = {}
        self.recordings: list[Recording[str]] = []
        """What was committed, for observers."""
        self.bare: set[str] = set()
        """Runs that turned out to have nothing left to erase."""

    def erase(self, *, dry_run: bool) -> Erasure:
        store, chosen = self._store, self._choose()
        if self._request.basis == "run" and (held := next(filter(self._on_hold, chosen), None)):
            raise IllegalTransitionError(f"run {held} is on hold, so nothing was erased; see `ledger hold`")
        # A refusal comes before anything is erased, and writers do not wait for runs that have nothing to lose.
        bounds = retention.bounds_of(retention_in_force(store))
        plans = (self._plan(run_id, only, bounds) for run_id, only in chosen.items())
        due = [plan._replace(affected=[]) for plan in plans if plan]
        if dry_run:
            return self._report(due, True, None)
        self._said = self._without_subjects(chosen)
        done, waiting = list[Plan](), (plan.run_id for plan in due)
        while part := list(islice(waiting, _RUNS_PER_COMMIT)):
            # Nothing can be appended meanwhile, so what is read is what gets erased, under the rules that then stand.
            with store.database.transaction() as transaction:
                bounds, recordings = retention.bounds_of(retention_in_force(store)), list[Recording[str]]()
                for run_id in part:
                    if plan := self._plan(run_id, chosen[run_id], bounds):
                        recordings += self._carry_out(plan, transaction)
                        done.append(plan._replace(affected=[]))
            self.recordings += recordings
        return self._report(done, False, clear_files(store) if done or not self._scheduled else None)

    def _choose(self) -> dict[str, set[int] | None]:
        """Each run, with the positions that it loses if it is not erased whole."""
        store, (basis, target, mentions, _) = self._store, self._request
        if basis == "run":
            return dict.fromkeys(store.family(store.run(target).started.run_id))
        if basis == "age":
            old = (run for run in store.read(topics=["run.started"]) if (run.source_time or run.timestamp) < target)
            return dict.fromkeys((run.originator_id for run in old) if self._among is None else self._among)
        found = self._traces = trace(store, target)
        chosen: dict[str, set[int] | None] = dict.fromkeys(found.named | found.mentioning if mentions else found.named)
        for events in (found.decided, found.oversaw) if mentions else (found.decided,):
            for run_id, positions in events.items():
                if (only := chosen.setdefault(run_id, set())) is not None:
                    only |= positions
        return chosen

    def _on_hold(self, run_id: str) -> bool:
        line = self._store.lineage(run_id)
        return any(standing_hold(custody(self._store, run.started.run_id)) for run in line)

    def _without_subjects(self, run_ids: Iterable[str]) -> Content:
        """A reason such as "asked by ann@example.com" must not put back what is being erased."""
        store, target = self._store, self._request.target
        subjects = {target} if self._request.basis == "subject" else set()
        text = " ".join(map(str, self._said.values())).lower()
        for run_id in () if self._scheduled else run_ids:
            added = store.search.events(filed=(run_id, 0), topics=["subject.added"], content=True)
            for event in (store.run(run_id).started, *added):
                subjects.update(subject for subject in event.said("subjects", ()) if subject.lower() in text)
        if not subjects:
            return self._said
        pattern = re.compile("|".join(map(re.escape, sorted(subjects, key=len, reverse=True))), re.IGNORECASE)
        kept = {"authenticated"}
        # An agent names its runs' subjects, and must not thereby strike out who erased them.
        if "authenticated" in self._said and self._said["by"].casefold() != target.casefold():
            kept.add("by")
        return {
            name: value if name in kept else pattern.sub("[erased]", str(value)) for name, value in self._said.items()
        }

    def _plan(self, run_id: str, only: set[int] | None, bounds: Bounds) -> Plan | None:
        """None if the run is not due, has nothing to lose, or is on hold. Raises if the minimum retention keeps it."""
        basis, target, _, override = self._request
        # Only a look at the content shows rows that were put back from a backup.
        events = all_run_events(self._store, run_id, content=basis != "age")
        active, now = last_active(events), clock.now()
        if (basis == "age" and active >= target) or (self._scheduled and not bounds.is_overdue(active, now)):
            return None
        if not (plan := plan_of(run_id, events, self._request, only, self._traces.positions)):
            self.bare.add(run_id)
            return None
        if self._on_hold(run_id):
            self._held[run_id] = None
            return None
        by_subject, excused = basis == "subject", bool(override)
        overrides = retention.overrides(bounds, run_id, active, now, by_subject=by_subject, excused=excused)
        return plan._replace(overrides=overrides)

    def _carry_out(self, plan: Plan, transaction: Transaction) -> list[Recording[str]]:
        now = clock.now()
        new = [event for call in plan.waiting for event in withdraw(call, now, clock.new_id(), EXPIRED)]
        new += revoke_all(plan.affected, now)
        recorded = ErasureRecorded(
            originator_id=custody_id(plan.run_id),
            originator_version=next_version(custody(self._store, plan.run_id)),
            timestamp=now,
            run_id=plan.run_id,
            request_id=self._request_id,
            basis=self._request.basis,
            contents=len(plan.doomed),
            only=None if plan.whole else tuple(plan.doomed),
            kept=tuple(plan.kept) or None,
            overrode_retention=plan.overrides or None,
            scheduled=self._scheduled or None,
            content={name: value for name, value in self._said.items() if name != "override" or plan.overrides},
        )
        delete_contents(transaction, plan.doomed)
        return self._store.append([*new, recorded], transaction=transaction)

    def _report(self, plans: list[Plan], dry_run: bool, residue: str | None) -> Erasure:
        found = self._traces
        left = () if self._request.mentions else found.mentioning | found.oversaw
        return Erasure(
            dry_run=dry_run,
            runs=[plan.run_id for plan in plans if plan.whole],
            contents=sum(len(plan.doomed) for plan in plans),
            approvals_expired=sum(len(plan.waiting) for plan in plans),
            held=list(self._held),
            residue=residue,
            mentions=[run_id for run_id in left if run_id not in found.named],
            near_misses=sorted(found.spellings),
            mentions_outside_runs=found.outside_runs,
            names_erased=[plan.run_id for plan in plans if not plan.whole],
            names_lost=sum(plan.names_lost for plan in plans),
            overridden=[plan.run_id for plan in plans if plan.overrides],
        )


def clear_files(store: Store) -> str | None:
    """Get erased text out of the search index and SQLite's files. Returns why it may remain, if it may."""
    return "; ".join(filter(None, (sweep(store), scrub(store.database)))) or None
