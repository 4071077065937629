"""What the commands that use the search index share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ledger._cli.terminal import progress

if TYPE_CHECKING:
    from projections._query.source import Source


@contextmanager
def indexed(db: str) -> Iterator["Source"]:
    """The ledger with its index up to date. That can take a while after an import, so it shows progress."""
    from projections._query.served import is_remote
    from projections._query.source import opened
    from projections._search.indexing import catch_up

    if is_remote(db):
        with progress("Searching"):
            yield db
        return
    with opened(db, "write") as store:
        with progress("Indexing") as advance:
            catch_up(store, advance)
        with progress("Searching"):
            yield store
