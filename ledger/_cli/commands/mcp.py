"""`ledger mcp`: the proxy in front of an MCP server."""

from datetime import timedelta
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, option, parse_duration
from ledger._cli.terminal import log_to_stderr
from ledger._errors import ConfigurationError


def command(
    server_command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- COMMAND", help="The command that starts the MCP server on stdio.", show_default=False
        ),
    ] = None,
    policy: Annotated[
        str | None, option("--policy", "FILE", "Enforce this policy file. Without one, every call is denied.")
    ] = None,
    tools: Annotated[
        str | None,
        option("--tools", "FILE", "Read the class, surface, target and key of its tools from this TOML file."),
    ] = None,
    agent: Annotated[
        str,
        option(
            "--agent", "NAME", "Give the caller this name in runs and rules. A ledger server uses the token's name."
        ),
    ] = "mcp-client",
    url: Annotated[
        str | None, option("--url", "URL", "Use the MCP server at this streamable HTTP address, not a command.")
    ] = None,
    header: Annotated[
        list[str] | None,
        option("--header", "'NAME: VALUE'", "Send this header to --url. ${VAR} is read from the environment."),
    ] = None,
    listen: Annotated[
        str | None, option("--listen", "[HOST:]PORT", "Serve HTTP instead of stdio, on loopback only.")
    ] = None,
    require_token: Annotated[
        bool,
        typer.Option(
            "--require-token", help="With --listen, require an agent's token, and record each caller as that agent."
        ),
    ] = False,
    server: Annotated[
        str | None,
        option("--server", "NAME", "Give the MCP server this name in runs and rules. Default: its program or host."),
    ] = None,
    observe: Annotated[bool, typer.Option("--observe", help="Record every call, and enforce nothing.")] = False,
    watch: Annotated[
        list[str] | None, option("--watch", "DIR", "Measure what each call changes in this folder.")
    ] = None,
    sandbox: Annotated[
        bool, typer.Option("--sandbox", help="Start the MCP server in a sandbox. This needs Linux.")
    ] = False,
    write: Annotated[
        list[str] | None, option("--write", "DIR", "With --sandbox, let it write in this folder, and watch that.")
    ] = None,
    read: Annotated[
        list[str] | None,
        option("--read", "DIR", "With --sandbox, let it read only this folder and the system's files."),
    ] = None,
    hide: Annotated[list[str] | None, option("--hide", "PATH", "With --sandbox, do not let it read this.")] = None,
    network: Annotated[bool, typer.Option("--network", help="With --sandbox, let it use the network.")] = False,
    timeout: Annotated[str, option("--timeout", "DURATION", "Let a call run for this long.")] = "30s",
    wait: Annotated[str, option("--wait", "DURATION", "Let a call wait this long for approval.")] = "15m",
    db: Db = DEFAULT_DB,
) -> None:
    """Govern and record the tool calls of an MCP server.

    Put it before the server's command in the client's settings. It relays all other messages unchanged.
    """
    from ledger._tools.options import Sandbox
    from ledger.adapters._mcp import proxy

    if not sandbox and (write or read or hide or network):
        raise ConfigurationError("--write, --read, --hide and --network go with --sandbox")
    log_to_stderr()
    proxy.run(
        db=db,
        policy=policy,
        tools=tools,
        agent=None if agent == "mcp-client" else agent,
        command=server_command or (),
        url=url,
        headers=header or (),
        listen=listen,
        require_token=require_token,
        server=server,
        observe=observe,
        watch=watch or (),
        sandbox=Sandbox(write or (), network, read=read or None, hide=hide or ()) if sandbox else None,
        timeout_ms=_milliseconds(timeout, "--timeout"),
        wait_ms=_milliseconds(wait, "--wait"),
    )


def _milliseconds(text: str, flag: str) -> int:
    if not timedelta(milliseconds=1) <= (span := parse_duration(text)) <= timedelta(days=365):
        raise ConfigurationError(f"{flag} must be between 1ms and 365d")
    return round(span.total_seconds() * 1000)
