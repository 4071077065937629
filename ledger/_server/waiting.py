"""Requests that are held until something happens. One reader of the log serves them all, whichever server wrote."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from ledger._errors import StoreBusyError, StoreError
from ledger._store import Store

MOST_HELD, MOST_HELD_EACH = 4000, 2000
_NEWS = ("tool.approved", "tool.denied", "tool.cancelled", "cancel.requested")
_PAUSE_SECONDS = 0.05


class Waiting:
    """It belongs to the server's event loop."""

    def __init__(self, store: Store) -> None:
        self._store, self._closed = store, False
        self._by_stream: dict[str, set[asyncio.Event]] = {}
        self._by_watcher: dict[tuple[str, str], asyncio.Event] = {}
        self.held: Counter[str] = Counter()

    @contextmanager
    def on(self, streams: Collection[str], who: str, watcher: str | None = None) -> Iterator[asyncio.Event]:
        """An event that is set when one of these streams may have news. Look at them only after entering."""
        woken = asyncio.Event()
        if watcher and (earlier := self._by_watcher.get((who, watcher))):
            earlier.set()
        if self._closed:
            raise StoreBusyError("the server is stopping")
        if self.held.total() >= MOST_HELD or self.held[who] >= MOST_HELD_EACH:
            raise StoreBusyError("too many requests are waiting; ask again in a moment")
        self.held[who] += 1
        if watcher:
            self._by_watcher[who, watcher] = woken
        for stream in (streams := {*streams, ""}):
            self._by_stream.setdefault(stream, set()).add(woken)
        try:
            yield woken
        finally:
            self.held[who] -= 1
            if watcher and self._by_watcher.get((who, watcher)) is woken:
                del self._by_watcher[who, watcher]
            for stream in streams:
                self._by_stream[stream].remove(woken)
                if not self._by_stream[stream]:
                    del self._by_stream[stream]

    async def follow(self, after: int) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(StoreError):
                after, streams = await asyncio.to_thread(self._news, after)
                for stream in streams:
                    self._wake(stream)

    def _news(self, after: int) -> tuple[int, set[str]]:
        head = self._store.head()
        # Whoever enters after this look reads the streams for itself.
        rows = self._store.scan(after, head, topics=_NEWS) if head > after and self._by_stream else ()
        return head, {row.originator_id for row in rows}

    def _wake(self, stream: str) -> None:
        for woken in self._by_stream.get(stream, ()):
            woken.set()

    def close(self) -> None:
        self._closed = True
        self._wake("")


async def at_most(woken: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await woken.wait()
