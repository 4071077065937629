"""The events themselves."""

import time
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import filter as matching
from typing import Any

from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.event import Event
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError
from projections._query import ids
from projections._query.arguments import several, whole
from projections._query.ids import RunId
from projections._query.log import head_of, id_of, stretch
from projections._query.served import reached, served
from projections._query.source import Source, opened

_POLL_SECONDS = 0.2


def events(
    source: Source,
    *,
    run: "RunId | None" = None,
    types: Iterable[str] = (),
    after: int = 0,
    follow: bool = False,
) -> Iterator[Event]:
    """Events in the order of the log, from the position after `after`. With `follow`, it waits for more for ever.

    `run` takes in that run's children. `types` are names or globs, such as `tool.*`.
    """
    topics, after = _topics(several(types, "types")), whole(after, "after", least=0)
    with reached(source) as store:
        head, family = head_of(store), set[str | None]()
        if run is None:
            yield from stretch(store, after, head, topics, content=True)
        else:
            family.update(store.family(run_id := id_of(store, run)))
            yield from of_family(store, run_id, after, head, topics)
        while follow:
            time.sleep(_POLL_SECONDS)
            after, head = max(after, head), head_of(store)
            for event in stretch(store, after, head, topics and [*topics, "run.started"], True) if head > after else ():
                if run is not None and isinstance(event, RunStarted) and event.parent_run_id in family:
                    family.add(event.run_id)
                if (run is None or event.run_id in family) and (not topics or event.type in topics):
                    yield event


@served
def of_family(source: Source, run_id: str, after: int, through: int, topics: list[str]) -> Iterator[Event]:
    with opened(source) as store:
        own = (event for member in store.family(ids.resolve(store, run_id)) for event in store.run_events(member))
        for event in sorted(own, key=lambda event: event.position or 0):
            if after < (event.position or 0) <= through and (not topics or event.type in topics):
                yield event


def fields(event: Event) -> dict[str, Any]:
    """An event as JSON shows it."""
    envelope = event.model_dump(mode="json", exclude={"content"}, exclude_none=True)
    return {**envelope, "content": event.content, "erased": event.erased}


def _topics(patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not matching(EVENT_TYPES, pattern):
            raise ConfigurationError(f"no event type fits {pattern!r}; the types are {', '.join(sorted(EVENT_TYPES))}")
    return sorted({topic for pattern in patterns for topic in matching(EVENT_TYPES, pattern)})
