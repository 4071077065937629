"""Serving one client on stdin and stdout."""

import asyncio
import os
from typing import Any

from ledger._errors import LedgerError
from ledger.adapters._mcp import wire
from ledger.adapters._mcp.conversation import Connect, Conversation
from ledger.adapters._mcp.governor import Governor
from ledger.adapters._mcp.pipes import LineWriter, read_lines

_DRAIN_SECONDS = 5


async def serve(governor: Governor, connect: Connect, stop: "asyncio.Future[None]") -> None:
    """Until the client leaves or `stop` is done. If the server goes first, this raises."""
    # From here on, whatever else prints goes to stderr and cannot corrupt the conversation.
    writer = LineWriter(os.dup(1))
    os.dup2(2, 1)
    session = Conversation(governor, connect, writer.send)

    def take(line: bytes) -> None:
        try:
            parsed = wire.parse(line, careful=True)
        except ValueError as error:
            writer.send(wire.error(None, wire.PARSE_ERROR, f"the line is not JSON in UTF-8: {error}"))
        else:
            session.deliver(parsed, writer.send)

    ends: list[asyncio.Future[Any]] = [stop, session.gone, writer.closed]
    try:
        await asyncio.wait([read_lines(0, take), *ends], return_when=asyncio.FIRST_COMPLETED)
        # A script may close its end and still read the replies.
        owed = [each.over for each in session.exchanges if each.request.method != "subscriptions/listen"]
        await asyncio.wait([asyncio.gather(*owed), *ends], timeout=_DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        failure = session.gone.result() if session.gone.done() else None
        try:
            await session.close()
        finally:
            writer.close()
            await asyncio.wait([writer.closed], timeout=_DRAIN_SECONDS)
    if failure:
        raise LedgerError(failure)
