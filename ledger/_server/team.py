"""Putting the ledger server together: the gate for agents and the viewer for people, on one port."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from ledger._api.ledger import Ledger
from ledger._errors import ConfigurationError, MissingExtraError

try:
    import fastapi  # noqa: F401
    import google.rpc  # noqa: F401
    import httptools  # noqa: F401 - Uvicorn would fall back to a slower parser, and say nothing.
    import opentelemetry.proto  # noqa: F401
    import uvicorn
    from starlette.types import ASGIApp, Receive, Scope, Send
except ImportError as error:
    raise MissingExtraError("the server", "server") from error

from ledger._proof.timestamps import Authority
from ledger._remote.connection import is_loopback
from ledger._server import notifying, openid, signing_in, v1
from ledger._server.door import Door
from ledger._server.policy_files import RELOADING, PolicyFiles
from ledger._server.server import UVICORN, listen
from ledger._server.service import Service

MOST_CONNECTIONS = 8000
_RELOAD_SECONDS = 0.5
_THREADS = 64
"""Hooks, imports and large calls share them with the reader that wakes waiting calls. Two cores get 6 by default."""


@dataclass(frozen=True, kw_only=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 0
    certificate: str | None = None
    key: str | None = None
    behind_proxy: bool = False
    """A proxy in front ends TLS."""
    public_url: str | None = None
    oidc: openid.Settings | None = None

    @property
    def origin(self) -> str | None:
        """That of `public_url`."""
        return self.public_url and openid.web_address(self.public_url, "--public-url")

    @property
    def secure(self) -> bool:
        return bool(self.certificate or self.behind_proxy or (self.origin or "").startswith("https:"))

    def check(self) -> None:
        if self.origin and urlsplit(self.public_url).path not in ("", "/"):
            raise ConfigurationError("--public-url can have no path; give the server a host or a port of its own")
        if self.key and not self.certificate:
            raise ConfigurationError("--tls-key goes with --tls-cert")
        if not (is_loopback(self.host) or self.certificate or self.behind_proxy):
            raise ConfigurationError(
                f"on {self.host} tokens would cross the network in the clear; "
                "give --tls-cert and --tls-key, or --behind-proxy if a proxy ends TLS"
            )
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password=lambda: "")
            except OSError as error:
                cause = "they are no matching pair in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
                raise ConfigurationError(f"cannot use the certificate and its key: {cause}") from None

    def url(self, listener: socket.socket) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        scheme = "https" if self.certificate else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "ledger"))
        self._follower = asyncio.create_task(self._service.waiting.follow(self._service.store.head()))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Held requests end at once. The others get a moment to finish."""
        self._service.stopping.set()
        self._service.waiting.close()
        self._follower.cancel()
        await super().shutdown(sockets)


def serve(
    location: str,
    policy: str,
    tools: str | None,
    address: Address,
    announce: Callable[[str], object],
    notify: str | None = None,
    timestamps: tuple[str, float] | None = None,
    messages: bool = True,
) -> None:
    """Serve until interrupted. All that was given is checked before a ledger is made."""
    address.check()
    files = PolicyFiles(policy, tools)
    loaded = files.load()
    destinations = [] if notify is None else notifying.load(notify)
    if timestamps:
        Authority(timestamps[0])
    _allow_many_files()
    with listen(address.port, address.host) as listener, Ledger(location, messages=messages) as ledger:
        service = Service(ledger, *loaded)
        with prepared(service, address) as server:
            service.keep_up(RELOADING, lambda: files.reload(service), _RELOAD_SECONDS)
            if timestamps:
                service.keep_timestamping(*timestamps)
            notifying.start(service, destinations, address.url(listener))
            announce(address.url(listener))
            server.run([listener])


@contextmanager
def prepared(service: Service, address: Address) -> Iterator[Server]:
    with ExitStack() as stack:
        stack.callback(service.stop)
        service.public_url = address.origin
        viewer = signing_in.viewer(service, secure=address.secure, oidc=address.oidc)
        service.start()
        door = Door(service, v1.app(service), viewer, v1.largest_body)
        config = uvicorn.Config(
            _behind_proxy(door) if address.behind_proxy else door,
            http="httptools",
            proxy_headers=address.behind_proxy,
            forwarded_allow_ips="*" if address.behind_proxy else None,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
            ssl_certfile=address.certificate,
            ssl_keyfile=address.key,
            **UVICORN,
        )
        yield Server(config, service)


def _behind_proxy(app: ASGIApp) -> ASGIApp:
    """Uvicorn believes the first forwarded address, which the client may have written. The last is the proxy's word."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if told := [value for name, value in scope.get("headers", ()) if name == b"x-forwarded-for"]:
            scope["client"] = _without_port(told[-1].rpartition(b",")[2].strip().decode("latin-1")), 0
        await app(scope, receive, send)

    return serve


def _without_port(address: str) -> str:
    return address.rpartition(":")[0] if address.count(":") == 1 or "]:" in address else address


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = MOST_CONNECTIONS + 1000
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted if hard < 0 else min(wanted, hard)), hard))
