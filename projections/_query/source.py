"""What a projection reads from: an open ledger, a store, or a location."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from ledger._errors import ConfigurationError
from ledger._store import Store
from ledger._store.database import Access

if TYPE_CHECKING:
    from ledger import Ledger
    from ledger._remote.store import RemoteStore

Source: TypeAlias = "Ledger | Store | RemoteStore | str | os.PathLike[str]"
"""Only what is marked `served`, or uses `reached`, takes a server."""


class PartialStore(Store):
    """It has its ledger's id, but only some of the events, as a bundle does."""


def held_by(source: Source) -> object:
    """The store of a `Ledger` or a `Bundle`. Any other source stands for itself."""
    return getattr(source, "_store", source)


@contextmanager
def opened(source: Source, access: Access = "read") -> Iterator[Store]:
    """A location is opened, never created, and closed again. What was already open stays so."""
    held = held_by(source)
    if isinstance(held, Store):
        yield held
    elif isinstance(held, str | os.PathLike):
        with closing(Store(held, access)) as store:
            yield store
    else:
        raise ConfigurationError(f"a projection reads a Ledger, a path or a URL, not {type(source).__name__}")


@contextmanager
def all_opened(sources: "Source | Sequence[Source]", access: Access = "read") -> Iterator[list[Store]]:
    """One source or several. A ledger that is named twice, or beside a copy of itself, counts once."""
    several = sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    with ExitStack() as stack:
        stores: dict[str, Store] = {}
        for source in several:
            store = stack.enter_context(opened(source, access))
            if (known := stores.setdefault(store.ledger_id, store)) is store:
                continue
            if isinstance(known, PartialStore) or isinstance(store, PartialStore):
                raise ConfigurationError("a bundle cannot be read together with more of its own ledger; name it alone")
            if store.head() > known.head():
                stores[store.ledger_id] = store
        yield list(stores.values())
