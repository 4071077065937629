"""Long work takes turns, and a request that would wait behind too many others is refused at once."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ledger._server.door import RefusalError


class Turns:
    """It belongs to the server's event loop."""

    def __init__(self, what: str, *, at_work: int, admitted: int, admitted_each: int) -> None:
        self._what, self._most, self._most_each = what, admitted, admitted_each
        self._admitted: Counter[str] = Counter()
        self.working = asyncio.Semaphore(at_work)

    @contextmanager
    def admitting(self, who: str) -> Iterator[None]:
        if self._admitted.total() >= self._most or self._admitted[who] >= self._most_each:
            message = f"too many {self._what} are under way; send it again in a moment"
            raise RefusalError(503, message, "StoreError", retry_after="2")
        self._admitted[who] += 1
        try:
            yield
        finally:
            self._admitted[who] -= 1
