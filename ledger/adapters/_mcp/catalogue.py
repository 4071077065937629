"""The server's tools: learned from the pages that the client reads, or else by listing them ourselves."""

import asyncio
from typing import Any

from ledger._domain.text import label
from ledger.adapters._mcp import wire
from ledger.adapters._mcp.link import Link, Lost, new_id
from ledger.adapters._mcp.listing import Listed
from ledger.adapters._mcp.wire import Message, part

_ENVELOPE_KEYS = [f"{wire.RESERVED}{name}" for name in ("protocolVersion", "clientCapabilities", "clientInfo")]


class UnlistableError(Exception):
    """The server did not say what its tools are."""


class Catalogue:
    def __init__(self, link: Link, timeout_ms: int) -> None:
        self.first_offer: dict[str, str] = {}
        """Each tool's digest as it was first seen."""
        self._link = link
        self._timeout_ms = timeout_ms
        self._tools: dict[str, Listed] = {}
        self._complete = False
        self._listing: asyncio.Task[None] | None = None

    def forget(self) -> None:
        self._tools, self._complete = {}, False

    def read_page(self, reply: Message) -> dict[str, Listed]:
        entries = reply.result.get("tools")
        page = {
            entry["name"]: Listed(entry)
            for entry in (entries if isinstance(entries, list) else ())
            if isinstance(entry, dict) and is_name(entry.get("name"))
        }
        self._tools.update(page)
        for name, listed in page.items():
            self.first_offer.setdefault(name, listed.digest)
        return page

    def overhear(self, reply: Message) -> None:
        """What the client was told counts, since a server could tell us something else."""
        self.read_page(reply)
        self._complete |= "tools" in reply.result and reply.result.get("nextCursor") is None

    async def find(self, name: object, call: Message) -> Listed | None:
        """None if the server does not offer it."""
        if not isinstance(name, str):
            return None
        if name not in self._tools or not self._complete:
            if self._listing is None or self._listing.done():
                self._listing = asyncio.create_task(self._list(call))
            await self._listing
        return self._tools.get(name)

    async def _list(self, call: Message) -> None:
        envelope = {key: call.meta[key] for key in _ENVELOPE_KEYS if key in call.meta}
        params: dict[str, Any] = {"_meta": envelope} if envelope else {}
        tools: dict[str, Listed] = {}
        cursors: set[str] = set()
        try:
            async with asyncio.timeout(self._timeout_ms / 1000):
                while True:
                    reply = await self._page(params)
                    tools.update(self.read_page(reply))
                    # An empty cursor is a cursor.
                    if not isinstance(cursor := reply.result.get("nextCursor"), str) or cursor in cursors:
                        break
                    cursors.add(cursor)
                    params = {**params, "cursor": cursor}
        except TimeoutError:
            raise UnlistableError(f"the server did not list its tools within {self._timeout_ms} ms") from None
        self._tools, self._complete = tools, True

    async def _page(self, params: dict[str, Any]) -> Message:
        ends: asyncio.Queue[Message | Lost] = asyncio.Queue()
        request = wire.compose(id=new_id(), method="tools/list", params=params)
        self._link.request(request, lambda _: None, ends.put_nowait)
        end = await ends.get()
        if isinstance(end, Lost):
            raise UnlistableError(end.reason)
        if "error" in end.body:
            raise UnlistableError(f"the server did not list its tools: {part(end.body, 'error').get('message')}")
        return end


def is_name(name: object) -> bool:
    """Whether the policy and the record can have this name exactly."""
    return isinstance(name, str) and bool(name.strip()) and label(name) == name
