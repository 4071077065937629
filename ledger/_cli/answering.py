"""What approving, rejecting and resolving share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ledger._cli.terminal import plain
from ledger._errors import ConfigurationError

if TYPE_CHECKING:
    from ledger import Ledger


@contextmanager
def answering(db: str, action: str) -> Iterator[tuple["Ledger", str, str]]:
    """The open ledger, the id of the call that a person named, and how to name that call back to them."""
    from ledger import Ledger
    from projections._query.ids import resolve

    with Ledger(db, create=False) as ledger:
        if action.strip().lower() == "last":
            raise ConfigurationError("name the call by its id: the last one may be newer than any that you have seen")
        call = ledger._store.action(resolve(ledger._store, action, "action"))
        yield ledger, call.id, f"{plain(call.started.tool_id)} ({call.id})"
