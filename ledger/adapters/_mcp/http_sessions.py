"""The sessions of HTTP clients, and the open responses that can carry the server's messages to them."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable

from ledger._errors import LedgerError
from ledger._runtime.callers import log
from ledger.adapters._mcp.conversation import Connect, Conversation
from ledger.adapters._mcp.governor import Governor
from ledger.adapters._mcp.wire import Message

Stream = asyncio.Queue[Message | None]
"""What one HTTP response is to carry. None ends it."""

SHARED = ""
"""The key of the one session that serves all requests of the revisions without a handshake."""
MAX_SESSIONS = 32
_BACKLOG = 100


class Hosted:
    def __init__(self, key: str, governor: Governor, connect: Connect) -> None:
        self.key = key
        self.posts: list[Stream] = []
        self.listeners: list[Stream] = []
        self.used = time.monotonic()
        self._backlog: deque[Message] = deque(maxlen=_BACKLOG)
        self.conversation = Conversation(governor, connect, self._stray)

    def listen(self, stream: Stream) -> None:
        self.listeners.append(stream)
        while self._backlog:
            stream.put_nowait(self._backlog.popleft())

    def _stray(self, message: Message) -> None:
        if self.key == SHARED:
            # With several requests open, it could reach the wrong client.
            if len(self.posts) == 1:
                self.posts[0].put_nowait(message)
            return
        about_a_request = message.is_request or message.method == "notifications/message"
        streams = (self.posts or self.listeners) if about_a_request else (self.listeners or self.posts)
        put: Callable[[Message], None] = streams[-1].put_nowait if streams else self._backlog.append
        put(message)


class Sessions:
    def __init__(self, governor: Governor, connect: Connect) -> None:
        self._governor = governor
        self._connect = connect
        self._hosted: dict[str, Hosted] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._accepting = True

    @property
    def in_use(self) -> bool:
        return bool(self._hosted)

    def find(self, key: str) -> Hosted | None:
        if hosted := self._hosted.get(key):
            hosted.used = time.monotonic()
        return hosted

    def shared(self) -> Hosted:
        return self.find(SHARED) or self._open(SHARED)

    def new(self) -> Hosted:
        """Each has a server process, and clients often leave without a word, so the longest idle makes room."""
        if len(self._hosted) >= MAX_SESSIONS:
            idle = [each for each in self._hosted.values() if not (each.listeners or each.conversation.busy)]
            if not idle:
                raise LedgerError(f"all {MAX_SESSIONS} sessions are in use")
            self.close(min(idle, key=lambda each: each.used))
        return self._open(secrets.token_urlsafe(24))

    def _open(self, key: str) -> Hosted:
        if not self._accepting:
            raise LedgerError("the proxy is shutting down")
        self._hosted[key] = hosted = Hosted(key, self._governor, self._connect)
        hosted.conversation.gone.add_done_callback(lambda _: self.close(hosted))
        return hosted

    def close(self, hosted: Hosted) -> "asyncio.Task[None] | None":
        if self._hosted.get(hosted.key) is not hosted:
            return None
        del self._hosted[hosted.key]
        task = asyncio.create_task(self._close(hosted))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task

    async def _close(self, hosted: Hosted) -> None:
        if hosted.conversation.gone.done():
            log.error("%s", hosted.conversation.gone.result())
        try:
            await hosted.conversation.close()
        except LedgerError as error:
            log.error("the end of a run could not be recorded: %s", error)
        for stream in hosted.listeners:
            stream.put_nowait(None)

    async def close_all(self) -> None:
        self._accepting = False
        for hosted in list(self._hosted.values()):
            self.close(hosted)
        await asyncio.gather(*self._closing)
