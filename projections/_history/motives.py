"""The nearest goal, reasoning and decision behind a call."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from ledger._domain.action import ActionStarted
from ledger._domain.causes import CauseKind, CauseRecorded
from ledger._domain.event import Event
from ledger._store import Store
from projections._history.fold import History

Motives = dict[CauseKind, CauseRecorded]


class MotiveFinder:
    """Follows causes upwards, into other runs too. Each link is walked once, however many calls share it."""

    def __init__(self, store: Store, history: History | None = None) -> None:
        own: dict[str, Event] = {}
        if history:
            own = {**history.causes, **{call.id: call.started for call in history.calls.values()}}
        self._first: Callable[[str], Event | None] = lru_cache(1024)(
            lambda record_id: own.get(record_id) or next(iter(store.stream(record_id)), None)
        )
        self._found: dict[str, Motives] = {}

    def behind(self, event: Event) -> Motives:
        """Of several causes, the one that was named first wins."""
        waiting, opened = list(_causes(event)), set[str]()
        while waiting:
            record_id = waiting[-1]
            if record_id in self._found:
                waiting.pop()
            elif record_id in opened:
                self._found[record_id] = self._at(self._first(record_id))
            else:
                opened.add(record_id)
                waiting += (cause for cause in _causes(self._first(record_id)) if cause not in opened)
        return self._merged(_causes(event))

    def _at(self, record: Event | None) -> Motives:
        above = self._merged(_causes(record))
        if isinstance(record, CauseRecorded):
            above[record.kind] = record
        elif isinstance(record, ActionStarted):
            # An earlier call passes on its goal. Its reasoning was about itself.
            return {"goal": above["goal"]} if "goal" in above else {}
        return above

    def _merged(self, causes: Iterable[str]) -> Motives:
        merged: Motives = {}
        for cause in causes:
            merged = {**self._found.get(cause, {}), **merged}
        return merged


def _causes(event: Event | None) -> tuple[str, ...]:
    return getattr(event, "causes", None) or ()
