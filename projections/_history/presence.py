"""Whether anyone still holds an unfinished run: as a server recorded it, or as this host's processes show."""

from collections.abc import Iterable

from ledger._domain.event import Event
from ledger._domain.invocation import ToolStarted
from ledger._domain.lease import NEWS, LeaseLapsed, LeaseTaken
from ledger._domain.run import RunStarted
from ledger._runtime.processes import is_gone
from ledger._store import Store


def is_deserted(started: RunStarted, events: Iterable[Event]) -> bool:
    """Whether each process that started the run, attached to it or ran a call in it is known to be gone."""
    if not _starter_is_gone(started):
        return False
    places: dict[str | None, str | None] = {}
    for event in events:
        if isinstance(event, LeaseTaken):
            places[event.runner] = event.runner_place
        elif isinstance(event, ToolStarted):
            places.setdefault(event.runner, started.runner_place)
    return all(is_gone(runner, place) for runner, place in places.items())


def has_lapsed(store: Store, started: RunStarted) -> bool:
    """As `History.lapsed`, but a run is read only if its first process is gone."""
    if started.authenticated:
        return isinstance(store.newest(started.run_id, NEWS), LeaseLapsed)
    return _starter_is_gone(started) and is_deserted(started, store.run_events(started.run_id, content=False))


def _starter_is_gone(started: RunStarted) -> bool:
    return is_gone(started.runner, started.runner_place)
