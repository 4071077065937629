"""Committing events, then telling observers."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ledger._domain.event import Event
from ledger._errors import ConfigurationError
from ledger._store import Store
from ledger._store.committer import Write
from ledger._store.database import Absent
from ledger._store.mapper import decode, encode

log = logging.getLogger("ledger")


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
    def __init__(self, store: Store, observers: Iterable[Observer | Callable[[Event], object]]) -> None:
        self.committer = store.recorder.committer
        self._listeners: dict[str, list[Callable[[Event], object]]] = {family: [] for family in _METHODS}
        self._observed = False
        self.on_commit: Callable[[], None] | None = None
        if not isinstance(observers, Iterable):
            raise ConfigurationError("observers must be a list")
        for observer in observers:
            methods = {family: getattr(observer, name) for family, name in _METHODS.items() if hasattr(observer, name)}
            if not methods and not callable(observer):
                raise ConfigurationError(f"an observer must be an Observer or a function, not {observer!r}")
            for family, listener in (methods or dict.fromkeys(_METHODS, observer)).items():
                self._listeners[family].append(listener)
            self._observed = True

    def append(self, events: Sequence[Event], absent: Absent = ()) -> None:
        write = to_write(events, absent)
        self.committer.commit(write)
        self.announce(write)

    def announce(self, write: Write) -> None:
        if self.on_commit:
            self.on_commit()
        if not self._observed:
            return
        for position, (_, _, topic, state, content, _) in enumerate(write.rows, write.position - len(write.rows) + 1):
            for listener in self._listeners.get(topic.partition(".")[0], self._listeners["run"]):
                try:
                    # Decoded from the stored bytes: redacted, and the observer's own copy.
                    listener(decode(state, content, position))  # type: ignore[arg-type]
                except KeyboardInterrupt:
                    raise
                except BaseException:
                    log.exception("an observer failed on %s", topic)


def to_write(events: Sequence[Event], absent: Absent = ()) -> Write:
    return Write([encode(event) for event in events], absent)
