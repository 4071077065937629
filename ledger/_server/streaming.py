"""An answer that a thread of its own makes while it is sent, no faster than the client reads."""

import asyncio
import io
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ledger._errors import LedgerError, StoreBusyError, StoreError
from ledger._remote import reading, wire
from ledger._remote.reading import frame
from ledger._runtime.callers import log

MOST_AT_ONCE = 32
STALL_SECONDS = 600
"""How long a client may take nothing."""
_CHUNK = 1 << 17
_places = threading.BoundedSemaphore(MOST_AT_ONCE)


class _ClientLeftError(OSError):
    pass


class Outlet(io.RawIOBase):
    """The thread's end: a file, which also takes values."""

    def __init__(self) -> None:
        self.chunks, self.abandoned = asyncio.Queue[bytes | None](), False
        self.room = threading.Semaphore(4)
        self._loop, self._pending = asyncio.get_running_loop(), bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._add(reading.BYTES, data := bytes(data))
        return len(data)

    def give(self, value: Any) -> None:
        self._add(reading.VALUE, json.dumps(wire.plain(value)).encode())

    def _add(self, kind: bytes, data: bytes) -> None:
        self._pending += frame(kind, data)
        if len(self._pending) >= _CHUNK:
            self._pass_on()

    def _pass_on(self) -> None:
        if self.abandoned or not self.room.acquire(timeout=STALL_SECONDS):
            raise _ClientLeftError
        self._loop.call_soon_threadsafe(self.chunks.put_nowait, bytes(self._pending))
        self._pending.clear()

    def fill(self, make: Callable[["Outlet"], object]) -> None:
        ending = frame(reading.END)
        try:
            make(self)
        except Exception as error:
            if not isinstance(error, LedgerError | _ClientLeftError) and not self.abandoned:
                log.exception("a projection failed")
            told = error if isinstance(error, LedgerError) else StoreError("the server failed; its log has the details")
            ending = frame(reading.ERROR, json.dumps(wire.refusal_of(told)[1]).encode())
        finally:
            _places.release()
        with suppress(RuntimeError):  # The server has stopped.
            for chunk in (bytes(self._pending + ending), None):
                self._loop.call_soon_threadsafe(self.chunks.put_nowait, chunk)


class Streamed(Response):
    """The status is sent first, so a fault comes as a frame."""

    def __init__(self, make: Callable[[Outlet], object]) -> None:
        if not _places.acquire(blocking=False):
            raise StoreBusyError("too many others are reading; ask again in a moment")
        self._outlet = Outlet()
        threading.Thread(target=self._outlet.fill, args=[make], name="ledger: reading", daemon=True).start()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outlet, left = self._outlet, asyncio.ensure_future(receive())
        headers = [(b"content-type", b"application/octet-stream"), (b"x-accel-buffering", b"no")]
        try:
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while not left.done() and (chunk := await self._next()) is not None:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            left.cancel()
            outlet.abandoned = True
            outlet.room.release()

    async def _next(self) -> bytes | None:
        try:
            async with asyncio.timeout(reading.QUIET_SECONDS):
                chunk = await self._outlet.chunks.get()
        except TimeoutError:
            return frame(reading.STILL_HERE)
        self._outlet.room.release()
        return chunk
