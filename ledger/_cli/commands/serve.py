from contextlib import suppress
from typing import Annotated

import typer

from ledger._cli.options import DEFAULT_DB, Db, option, parse_duration
from ledger._cli.terminal import complain, log_to_stderr
from ledger._errors import ConfigurationError


def command(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Listen on this port. Default: any free one.")
    ] = 0,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Take no approvals or other answers, and write nothing.")
    ] = False,
    policy: Annotated[
        str | None, option("--policy", "FILE", "Run the server for a team, and enforce this policy file.")
    ] = None,
    tools: Annotated[
        str | None,
        option(
            "--tools", "FILE", "Take the class, surface, target and key of tools from this TOML file, not from agents."
        ),
    ] = None,
    notify: Annotated[
        str | None,
        option(
            "--notify", "FILE", "Tell the destinations in this TOML file of waiting calls, doubts and broken seals."
        ),
    ] = None,
    timestamp: Annotated[
        str | None, option("--timestamp", "URL", "Get RFC 3161 timestamps for the log from this authority.")
    ] = None,
    timestamp_every: Annotated[
        str | None,
        option("--timestamp-every", "DURATION", "Get a timestamp this often while the log grows. Default: 1h."),
    ] = None,
    no_messages: Annotated[bool, typer.Option("--no-messages", help="Keep no messages, whoever sends them.")] = False,
    host: Annotated[str | None, option("--host", "HOST", "Listen on this address. Default: 127.0.0.1.")] = None,
    tls_cert: Annotated[
        str | None, option("--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[str | None, option("--tls-key", "FILE", "The certificate's private key.")] = None,
    behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="Rely on a proxy in front of the server for TLS.")
    ] = False,
    public_url: Annotated[
        str | None, option("--public-url", "URL", "The address at which people reach the server.")
    ] = None,
    oidc_issuer: Annotated[
        str | None, option("--oidc-issuer", "URL", "Let people sign in with this OpenID Connect provider.")
    ] = None,
    oidc_client_id: Annotated[
        str | None, option("--oidc-client-id", "ID", "The OpenID client's id. Its secret is in LEDGER_OIDC_SECRET.")
    ] = None,
    oidc_roles: Annotated[
        list[str] | None, option("--oidc-role", "GROUP=ROLE", "Give a group the role approver, auditor or admin.")
    ] = None,
    oidc_groups_claim: Annotated[
        str | None, option("--oidc-groups-claim", "NAME", "Read a person's groups from this claim. Default: groups.")
    ] = None,
    oidc_scope: Annotated[
        str | None, option("--oidc-scope", "SCOPES", "Ask for these scopes besides openid, email and profile.")
    ] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Start the web viewer, or with --policy the server for a team.

    The first line that it prints is its address. The viewer alone takes only --port, --read-only and the ledger.
    """
    import gc
    import signal

    from ledger._store.location import file_of

    file_of(db)  # It refuses a server's address.
    oidc = (oidc_issuer, oidc_client_id, oidc_roles or (), oidc_groups_claim, oidc_scope)
    reach = (host, tls_cert, tls_key, behind_proxy, public_url)
    if policy is None and any((tools, notify, timestamp, no_messages, *reach, *oidc)):
        raise ConfigurationError("only the server takes those flags; give --policy FILE to start it")
    if policy is not None and read_only:
        raise ConfigurationError("a server records calls, so it cannot be --read-only")
    pause = parse_duration(timestamp_every or "1h").total_seconds()
    if timestamp_every and not (timestamp and pause):
        raise ConfigurationError("--timestamp-every needs --timestamp, and must be longer than zero")
    # A long run is many objects and no cycles. At the default, the collector takes a third of its page's time.
    gc.set_threshold(100_000)
    # So that either way of stopping seals the answers that were recorded.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if policy is None:
            _view(db, port, read_only or not isinstance(db, str))
            return
        from ledger._server import team
        from ledger._server.openid import Settings

        log_to_stderr()
        address = team.Address(
            host=host or "127.0.0.1",
            port=port,
            certificate=tls_cert,
            key=tls_key,
            behind_proxy=behind_proxy,
            public_url=public_url,
            oidc=Settings.of_flags(*oidc) if any(oidc) else None,
        )
        timestamps = (timestamp, pause) if timestamp else None
        team.serve(db, policy, tools, address, _announce, notify, timestamps, messages=not no_messages)


def _view(db: str, port: int, read_only: bool) -> None:
    from ledger._server.server import serve

    def announce(url: str) -> None:
        print(url, flush=True)
        rights = "read this ledger" if read_only else "read this ledger and approve its calls"
        complain(f"open that address in a browser; whoever has it can {rights}. Ctrl-C stops the viewer")

    serve(db, port=port, read_only=read_only, announce=announce)


def _announce(url: str) -> None:
    print(url, flush=True)
    complain("agents and people need a token for that address, from `ledger token add`. Ctrl-C stops the server")
