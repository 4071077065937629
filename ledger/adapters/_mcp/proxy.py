"""Putting the proxy together, and running it until it is told to stop."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ledger._api.ledger import Ledger
from ledger._api.private import private_paths
from ledger._domain.actors import identity_of
from ledger._domain.arguments import required_text
from ledger._domain.event import Event
from ledger._domain.invocation import ToolEscalated
from ledger._errors import ConfigurationError, MissingExtraError, NotPermittedError
from ledger._gate.gate import Gate
from ledger._policy.rules import Rules, trusts
from ledger._runtime import processes
from ledger._runtime.callers import log
from ledger._sandbox.walls import UnenforceableError, Walls, walls_of
from ledger._store.location import is_served
from ledger._tools.options import Sandbox, real_paths
from ledger._tools.tool_map import ToolMap
from ledger.adapters._approving import approve_command
from ledger.adapters._mcp import addresses, callers, stdio_front
from ledger.adapters._mcp.conversation import Connect
from ledger.adapters._mcp.governor import Governor, Trust
from ledger.adapters._mcp.pipes import settle
from ledger.adapters._mcp.process import Process

if TYPE_CHECKING:
    from ledger._remote.gate import RemoteGate
    from ledger._remote.wire import Welcome

Front = Callable[..., Coroutine[Any, Any, None]]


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
    require_token: bool,
    server: str | None,
    observe: bool,
    watch: Sequence[str],
    sandbox: Sandbox | None,
    timeout_ms: int,
    wait_ms: int,
) -> None:
    """Everything given is checked before the ledger is made or the server started."""
    connect, front = _upstream(command, url, headers), _front(listen)
    name = addresses.server_name(command, url)
    name = name if server is None else required_text(server, "--server")
    if agent is not None:
        required_text(agent, "--agent")
    if require_token and (listen is None or agent is not None):
        raise ConfigurationError("--require-token goes with --listen, and without --agent: each token names its agent")
    if policy is not None and is_served(db):
        raise ConfigurationError("a server has its own policy; give no --policy with its address")
    rules = None if policy is None else Rules.load(policy)
    tool_map, watched = ToolMap(tools), real_paths(watch, "--watch")
    for folder in watched:
        if not os.path.isdir(folder):
            raise ConfigurationError(f"--watch needs a folder that exists, and {folder} is none")
    if sandbox:
        if url is not None:
            raise ConfigurationError("--sandbox confines a command that the proxy starts, so it cannot go with --url")
        # The map of tools says how calls are judged, so it is kept from the server as the policy is.
        connect = partial(Process, command, walls=_walls(sandbox, [*private_paths(db, rules), *filter(None, [tools])]))
    if observe:
        log.warning("observing only: calls are recorded, and go ahead whatever the policy says")
    elif rules is None and not is_served(db):
        log.warning("there is no --policy, so every call will be denied")

    location = db

    def announce(event: Event) -> None:
        if isinstance(event, ToolEscalated):
            log.info("%s waits for approval: %s", event.tool_id, approve_command(location, event.action_id))

    def opened(token: str | None = None) -> Ledger:
        return stack.enter_context(Ledger(db, policy=rules, timeout_ms=timeout_ms, observers=[announce], token=token))

    def govern(ledger: Ledger) -> Governor:
        executor = ledger._executor
        remote = None if isinstance(executor.gate, Gate) else executor.gate
        return Governor(
            executor=executor,
            tools=tool_map,
            agent=_agent_of(remote.caller, agent) if remote else agent or "mcp-client",
            server=name,
            trust=_trust_of(remote, name) if remote else Trust(rules is not None and trusts(rules, name)),
            observe=observe,
            watch=watched,
            sandbox=sandbox,
            timeout_ms=timeout_ms,
            wait_ms=wait_ms,
        )

    with ExitStack() as stack:
        if require_token and is_served(db):
            issuer = callers.ServersTokens(db, lambda token: govern(opened(token)))
            location, serving = issuer.url, partial(front, callers.Callers(issuer))
        else:
            governor = govern(opened())
            location = governor.executor.gate.store.location
            serving = partial(front, callers.Callers(callers.OwnTokens(governor)) if require_token else governor)
        try:
            asyncio.run(_serve(serving, connect))
        finally:
            # Clients send this two seconds after they leave, when the ledger may still be sealing.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _agent_of(caller: "Welcome", agent: str | None) -> str:
    if caller.role != "agent":
        raise NotPermittedError(f"{caller.name!r} has the role {caller.role}, and the proxy needs the role agent")
    if agent and identity_of(agent) != caller.name:
        raise NotPermittedError(f"this token is that of {caller.name!r}; leave --agent out, or give {caller.name}/NAME")
    return agent or caller.name


def _trust_of(remote: "RemoteGate", server: str) -> Trust:
    ask = partial(remote.store.connection.send, "trusts", {"server": server}, patience=0)
    return Trust(remote.trusts(server), lambda: ask()["value"] is True)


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


def _walls(sandbox: Sandbox, private: Sequence[str]) -> Walls:
    try:
        return walls_of(sandbox, private)
    except UnenforceableError as error:
        raise ConfigurationError(f"sandbox_unavailable: {error}") from None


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


async def _serve(front: Front, connect: Connect) -> None:
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, settle, stop)
    try:
        await front(connect, stop)
    finally:
        # Late outcomes are written by other threads.
        for _ in range(500):
            if not processes.at_work:
                break
            await asyncio.sleep(0.01)
