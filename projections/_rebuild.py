"""Making the caches again."""

from contextlib import suppress

from ledger._errors import ReadOnlyStoreError
from ledger._store import Store
from ledger._store.held_spans import HeldSpans
from projections._index.writing import build_afresh
from projections._query.source import Source, opened
from projections._search import indexing


def rebuild(source: Source) -> int:
    """Throw the indexes away and make them again from the log. Returns how many events they now cover."""
    with opened(source, "write") as store:
        return rebuild_in(store)


def rebuild_in(store: Store, progress: indexing.Progress = indexing.silent) -> int:
    events = build_afresh(store)
    with suppress(ReadOnlyStoreError):  # A role may have rights on the first index alone.
        indexing.rebuild(store, progress)
        if store.database.dialect == "postgres":
            HeldSpans(store.database).prepare()
    return events
