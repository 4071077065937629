"""Lines over file descriptors. Threads do the blocking, because stdin and stdout may be files or terminals."""

import asyncio
import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from ledger.adapters._mcp.wire import MAX_BYTES, Message

_CHUNK = 64 * 1024
T = TypeVar("T")


def settle(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def in_thread(work: Callable[[], object]) -> "asyncio.Future[None]":
    """Unlike `asyncio.to_thread`, work that never ends does not keep the process from exiting."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[None] = loop.create_future()

    def run() -> None:
        try:
            work()
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(settle, done)

    threading.Thread(target=run, daemon=True).start()
    return done


def read_lines(descriptor: int, take: Callable[[bytes], object]) -> "asyncio.Future[None]":
    """Call `take` on the loop with each line that is not blank. A line over the limit is cut, so it will not parse."""
    loop = asyncio.get_running_loop()

    def hand_on(line: bytearray) -> None:
        if line.strip():
            loop.call_soon_threadsafe(take, bytes(line))
        line.clear()

    def read() -> None:
        line = bytearray()
        with suppress(OSError, RuntimeError):
            while chunk := _patiently(lambda: os.read(descriptor, _CHUNK), [descriptor], []):
                for index, piece in enumerate(chunk.split(b"\n")):
                    if index:
                        hand_on(line)
                    line += piece[: MAX_BYTES - len(line)]
            hand_on(line)

    return in_thread(read)


class LineWriter:
    """Owns its descriptor. A reader that has stopped reading holds up nothing else."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self.closed = in_thread(self._write)

    def send(self, message: Message) -> None:
        self._queue.put(message.text.encode() + b"\n")

    def close(self) -> None:
        """Once all that was sent has been written."""
        self._queue.put(None)

    def _write(self) -> None:
        with suppress(OSError):
            while line := self._queue.get():
                rest = memoryview(line)
                while rest:
                    rest = rest[_patiently(partial(os.write, self._descriptor, rest), [], [self._descriptor]) :]
        os.close(self._descriptor)


def _patiently(attempt: Callable[[], T], readable: list[int], writable: list[int]) -> T:
    # The client may have left its end non-blocking.
    while True:
        try:
            return attempt()
        except BlockingIOError:
            select.select(readable, writable, [])
