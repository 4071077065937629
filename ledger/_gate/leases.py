"""Recording that a server has heard a run's client anew, or that the client has fallen silent."""

from ledger import _clock as clock
from ledger._domain import lease
from ledger._domain.event import Decided, Event
from ledger._domain.lease import LeaseLapsed, lease_id
from ledger._domain.run import Run
from ledger._domain.times import shifted
from ledger._gate.journal import Journal
from ledger._store import Store

_FINISH = 2
"""The version of a run's `run.finished`."""


def is_held(leased_at_start: bool | None, last: Event | None) -> bool:
    """`last` is the newest event of the run's lease."""
    return not isinstance(last, LeaseLapsed) and bool(leased_at_start or last)


async def take(store: Store, journal: Journal, run_id: str) -> None:
    def decide(state: tuple[Run, Event | None]) -> Decided[None]:
        run, last = state
        if run.finished or is_held(run.started.leased, last):
            return Decided([], None)
        return Decided([lease.take(run_id, last, clock.now())], None, ((run_id, _FINISH),))

    await journal.transact(lambda: (store.run(run_id), store.latest(lease_id(run_id))), decide)


async def lapse(store: Store, journal: Journal, run_id: str, renewed_at: str) -> bool:
    """Whether the lease is over. It is not if the run has shown life in another way."""

    def load() -> tuple[Event | None, Event | None, bool]:
        last, news = store.latest(lease_id(run_id)), store.newest(run_id, lease.NEWS)
        return last, news, news is not None and store.run(run_id).finished is not None

    def decide(state: tuple[Event | None, Event | None, bool]) -> Decided[bool]:
        (last, news, finished), now = state, clock.now()
        if news is None or isinstance(news, LeaseLapsed) or finished:
            return Decided([], True)
        if now < shifted(news.timestamp, lease.LEASE_SECONDS):
            return Decided([], False)
        return Decided([lease.lapse(run_id, last, now, max(news.timestamp, renewed_at))], True, ((run_id, _FINISH),))

    return await journal.transact(load, decide)
