"""Putting the proxy together, and running it until it is told to stop."""

import asyncio
import shutil
import signal
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from ledger._api.ledger import Ledger
from ledger._domain.arguments import required_text
from ledger._domain.event import Event
from ledger._domain.invocation import ToolEscalated
from ledger._errors import ConfigurationError, MissingExtraError
from ledger._policy.rules import Rules, trusts
from ledger._runtime import processes
from ledger._runtime.callers import log
from ledger._store.location import is_served
from ledger._tools.tool_map import ToolMap
from ledger.adapters._approving import approve_command
from ledger.adapters._mcp import addresses, stdio_front
from ledger.adapters._mcp.conversation import Connect
from ledger.adapters._mcp.governor import Governor
from ledger.adapters._mcp.pipes import settle
from ledger.adapters._mcp.process import Process

Front = Callable[[Governor, Connect, "asyncio.Future[None]"], Coroutine[Any, Any, None]]


def run(
    *,
    db: str,
    policy: str | None,
    tools: str | None,
    agent: str | None,
    command: Sequence[str],
    url: str | None,
    headers: Sequence[str],
    listen: str | None,
    server: str | None,
    observe: bool,
    timeout_ms: int,
    wait_ms: int,
) -> None:
    """Everything given is checked before the ledger is made or the server started."""
    connect, front = _upstream(command, url, headers), _front(listen)
    name = addresses.server_name(command, url)
    name = name if server is None else required_text(server, "--server")
    if agent is not None:
        required_text(agent, "--agent")
    rules = None if policy is None else Rules.load(policy)
    tool_map = ToolMap(tools)
    if observe:
        log.warning("observing only: calls are recorded, and go ahead whatever the policy says")
    elif rules is None and not is_served(db):
        log.warning("there is no --policy, so every call will be denied")

    def announce(event: Event) -> None:
        if isinstance(event, ToolEscalated):
            log.info(
                "%s waits for approval: %s",
                event.tool_id,
                approve_command(ledger._gate.store.location, event.action_id),
            )

    with Ledger(db, policy=rules, timeout_ms=timeout_ms, observers=[announce]) as ledger:
        remote = ledger._remote
        governor = Governor(
            executor=ledger._executor,
            tools=tool_map,
            agent=agent or (remote.caller.name if remote else "mcp-client"),
            server=name,
            trusted=remote.trusts(name) if remote else rules is not None and trusts(rules, name),
            observe=observe,
            timeout_ms=timeout_ms,
            wait_ms=wait_ms,
        )
        try:
            asyncio.run(_serve(front, governor, connect))
        finally:
            # Clients send this two seconds after they leave, when the ledger may still be sealing.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _upstream(command: Sequence[str], url: str | None, headers: Sequence[str]) -> Connect:
    if bool(command) == (url is not None):
        raise ConfigurationError("name one server: either its command after --, or its address with --url")
    if url is None:
        if headers:
            raise ConfigurationError("--header goes with --url")
        if shutil.which(command[0]) is None:
            raise ConfigurationError(f"the server {command[0]!r} was not found, or is not executable")
        return partial(Process, command)
    _require("--url", "httpx")
    from ledger.adapters._mcp.remote import Remote

    return partial(Remote, url, addresses.request_headers(headers))


def _front(listen: str | None) -> Front:
    if listen is None:
        return stdio_front.serve
    address = addresses.listening_address(listen)
    _require("--listen", "starlette", "uvicorn")
    from ledger.adapters._mcp import http_front

    return partial(http_front.serve, address)


def _require(flag: str, *packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise MissingExtraError(flag, "mcp")


async def _serve(front: Front, governor: Governor, connect: Connect) -> None:
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, settle, stop)
    try:
        await front(governor, connect, stop)
    finally:
        # Late outcomes are written by other threads.
        for _ in range(500):
            if not processes.at_work:
                break
            await asyncio.sleep(0.01)
