"""The one loop that records: load, decide, save, and start again on a conflict. Then observers hear of it."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import orjson
from eventsourcing.persistence import Recording

from ledger._domain.claims import source_claim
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


class Observers:
    def __init__(self, observers: Iterable[Observer | Listener]) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        if not isinstance(observers, Iterable):
            raise ConfigurationError("observers must be a list")
        for observer in observers:
            methods = {family: getattr(observer, name) for family, name in _METHODS.items() if hasattr(observer, name)}
            if not methods and not callable(observer):
                raise ConfigurationError(f"an observer must be an Observer or a function, not {observer!r}")
            for family, listener in (methods or dict.fromkeys(_METHODS, observer)).items():
                self._listeners.setdefault(family, []).append(listener)

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def tell(self, topic: str, copy: Callable[[], Event | None]) -> None:
        """Each observer gets its own copy, as a reader of the store would."""
        family = topic.partition(".")[0]
        for listener in self._listeners.get(family if family in _METHODS else "run", ()):
            try:
                if event := copy():
                    listener(event)
            except KeyboardInterrupt as interrupt:
                caller().hold(interrupt)
            except BaseException:
                log.exception("an observer failed on %s", topic)


@dataclass(slots=True)
class Errand:
    """A client's request, while a server works on it."""

    receipt: str | None = None
    """A stream to claim in the first commit, so that the same request cannot be carried out twice."""
    recorded: list[Recording[str]] = field(default_factory=list)


errand: ContextVar[Errand | None] = ContextVar("ledger_errand", default=None)


def as_stored(recording: Recording[str]) -> Event | None:
    stored, event = recording.notification, recording.domain_event
    assert isinstance(event, Event)
    return decode(stored.state, orjson.dumps({"salt": "", **event.content}) if event.content else None, stored.id)


class Journal:
    def __init__(self, store: Store, observers: Iterable[Observer | Listener]) -> None:
        self._store, self._observers = store, Observers(observers)
        self.numbered = bool(self._observers)
        """Someone wants to know where each event landed."""
        self.on_commit: Callable[[], None] | None = None

    async def transact(self, load: Callable[[], S], decide: Callable[[S], Decided[R]], assumed: S | None = None) -> R:
        """The decision's reply, once its events are durable.

        `assumed` spares the first load. That is safe wherever being wrong about it makes the save conflict.
        """
        this, lost, asked = caller(), None, errand.get()
        state = await this.blocking(load) if assumed is None else assumed
        while (decided := decide(state)).events:
            # Each conflict means that a rival got its turn, so this ends, unless loading cannot see what it wrote.
            if lost and _claims(decided) == lost:
                raise OvertakenError("another writer recorded this step first")
            saved = await this.together(self._save, _with_receipt(decided, asked) if asked else decided)
            if not isinstance(saved, Exception):
                if asked:
                    asked.receipt = None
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
        heard = self.numbered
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
        if asked := errand.get():
            asked.recorded += recordings
        for recording in recordings if self._observers else ():
            self._observers.tell(recording.notification.topic, partial(as_stored, recording))


def _with_receipt(decided: Decided[R], asked: Errand) -> Decided[R]:
    if asked.receipt is None:
        return decided
    first = decided.events[0]
    return decided._replace(
        events=[*decided.events, source_claim(asked.receipt, 1, first.originator_id, first.timestamp)]
    )


def _claims(decided: Decided[Any]) -> object:
    return [(event.originator_id, event.originator_version) for event in decided.events], decided.absent
