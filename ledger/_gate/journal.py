"""The one loop that records: load, decide, save, and start again on a conflict. Then observers hear of it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import orjson
from eventsourcing.persistence import Recording

from ledger._domain.event import Decided, Event
from ledger._errors import ConfigurationError, ConflictError, OvertakenError, StoreBusyError
from ledger._runtime.callers import caller, log
from ledger._store import Store
from ledger._store.database import ConnectionLostError
from ledger._store.mapper import decode

S = TypeVar("S")
R = TypeVar("R")
Listener = Callable[[Event], object]
Recordings = Sequence[Recording[str]]


class Observer:
    """Override what you need. Each method runs after the commit, on the caller's thread, and cannot fail the call."""

    def on_action_event(self, event: Any) -> None:
        """An `action.*` event."""

    def on_tool_event(self, event: Any) -> None:
        """A `tool.*` event."""

    def on_run_event(self, event: Any) -> None:
        """Any other event: a run's start and finish, causes, checks and the like."""


_METHODS = {"action": "on_action_event", "tool": "on_tool_event", "run": "on_run_event"}


class Journal:
    def __init__(self, store: Store, observers: Iterable[Observer | Listener]) -> None:
        self._store = store
        self._listeners: dict[str, list[Listener]] = {}
        self.on_commit: Callable[[], None] | None = None
        if not isinstance(observers, Iterable):
            raise ConfigurationError("observers must be a list")
        for observer in observers:
            methods = {family: getattr(observer, name) for family, name in _METHODS.items() if hasattr(observer, name)}
            if not methods and not callable(observer):
                raise ConfigurationError(f"an observer must be an Observer or a function, not {observer!r}")
            for family, listener in (methods or dict.fromkeys(_METHODS, observer)).items():
                self._listeners.setdefault(family, []).append(listener)

    async def transact(self, load: Callable[[], S], decide: Callable[[S], Decided[R]], assumed: S | None = None) -> R:
        """The decision's reply, once its events are durable.

        `assumed` spares the first load. That is safe wherever being wrong about it makes the save conflict.
        """
        this, lost = caller(), None
        state = await this.blocking(load) if assumed is None else assumed
        while (decided := decide(state)).events:
            # Each conflict means that a rival got its turn, so this ends, unless loading cannot see what it wrote.
            if lost and _claims(decided) == lost:
                raise OvertakenError("another writer recorded this step first")
            saved = await this.together(self._save, decided)
            if not isinstance(saved, Exception):
                self.announce(saved)
                break
            if not isinstance(saved, ConflictError):
                raise saved
            lost, state = _claims(decided), await this.blocking(load)
        return decided.reply

    async def record(self, *events: Event) -> None:
        """For events that rest on nothing that a rival could change, or whose caller looks again by itself."""
        await self.transact(lambda: (), lambda _: Decided(events, None), ())

    def _save(self, group: list[Decided[Any]]) -> list[Recordings | Exception]:
        """What the tasks of one loop decide at the same moment shares a commit."""
        heard = bool(self._listeners)
        try:
            if len(group) == 1:
                events, _, absent = group[0]
                return [self._store.append(events, absent, numbered=heard, on_interrupt=caller().hold)]
            events = [event for decided in group for event in decided.events]
            absent = tuple({event for decided in group for event in decided.absent})
            saved = iter(self._store.append(events, absent, numbered=heard))
            return [list(islice(saved, len(decided.events))) for decided in group]
        except Exception as error:
            if len(group) == 1 or isinstance(error, StoreBusyError | ConnectionLostError):
                return [error] * len(group)
        # One task's conflict or oversized row must not fail the others.
        return [self._save([decided])[0] for decided in group]

    def announce(self, recordings: Recordings) -> None:
        if self.on_commit:
            self.on_commit()
        for recording in recordings if self._listeners else ():
            stored, event = recording.notification, recording.domain_event
            assert isinstance(event, Event)
            family = stored.topic.partition(".")[0]
            for listener in self._listeners.get(family if family in _METHODS else "run", ()):
                try:
                    # Each observer gets its own copy, as a reader of the store would.
                    content = orjson.dumps({"salt": "", **event.content}) if event.content else None
                    listener(decode(stored.state, content, stored.id))  # type: ignore[arg-type]
                except KeyboardInterrupt as interrupt:
                    caller().hold(interrupt)
                except BaseException:
                    log.exception("an observer failed on %s", stored.topic)


def _claims(decided: Decided[Any]) -> object:
    return [(event.originator_id, event.originator_version) for event in decided.events], decided.absent
