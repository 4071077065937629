"""Asking a server. A request that gets no answer is sent again, so its first copy may arrive at any later time."""

import ipaddress
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson
import urllib3

from ledger import _clock as clock
from ledger._errors import ConfigurationError, LedgerError, NotPermittedError, UnreachableError
from ledger._remote import wire

PATIENCE_SECONDS = 15.0
"""How long a request is tried. A server that restarts within this time is not noticed."""
_ANSWER_SECONDS = 10.0
_KEPT_CONNECTIONS = 64
_PASSING = (429, 500, 502, 503, 504)


def base_of(url: str) -> str:
    """The server's address, checked. It is never quoted, since it may hold a token."""
    try:
        parts = urllib3.util.parse_url(url.strip())
    except ValueError:
        raise ConfigurationError("the server's address is not a URL") from None
    if not parts.host or parts.auth or parts.query or parts.fragment:
        raise ConfigurationError("a server's address is like https://HOST:PORT; give the token in LEDGER_TOKEN")
    if parts.scheme == "http" and not is_loopback(parts.host) and not os.environ.get("LEDGER_ALLOW_HTTP"):
        raise ConfigurationError(
            "over http:// the token would cross the network in the clear; use https://, "
            "or set LEDGER_ALLOW_HTTP=1 on a network that is private"
        )
    return parts.url.rstrip("/")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def token_of(given: str | None) -> str:
    token = os.environ.get("LEDGER_TOKEN", "") if given is None else given
    if not isinstance(token, str) or not token.strip():
        raise ConfigurationError("a server needs a token; set LEDGER_TOKEN to one from `ledger token add`")
    if not (token.isascii() and token.strip().isprintable()):
        raise ConfigurationError("the token has characters that no token has; copy it again")
    return token.strip()


class Connection:
    """Threads and forks may share it."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url = base_of(url)
        self._prefix = urllib3.util.parse_url(self.url).path or ""
        self._headers = {"Authorization": f"Bearer {token_of(token)}", "Content-Type": "application/json"}
        self._pool: tuple[int, urllib3.HTTPConnectionPool] | None = None

    def ask(self, operation: str, /, **arguments: Any) -> Any:
        return self.send(operation, wire.plain(arguments))["value"]

    def send(
        self,
        operation: str,
        arguments: dict[str, Any],
        *,
        request_id: str | None = None,
        again: bool = False,
        resend: bool = True,
        observed: bool = False,
        patience: float | None = None,
        answer_seconds: float = _ANSWER_SECONDS,
        stop: Callable[[], bool] = lambda: False,
        before: Callable[[], object] = lambda: None,
    ) -> dict[str, Any]:
        """The whole answer, or the error that the gate raised. `UnreachableError` leaves open whether it arrived.

        `again`, given or answered, says that another copy of the request went unanswered, and may yet arrive.
        """
        headers = {wire.REQUEST_ID: request_id or clock.new_id()} | ({wire.OBSERVED: "1"} if observed else {})
        body, pause = orjson.dumps(arguments), 0.0
        until = time.monotonic() + (PATIENCE_SECONDS if patience is None else patience)
        while True:
            if again:
                headers[wire.AGAIN] = "1"
            try:
                before()
                sent_at = clock.now()
                response = self.request("POST", wire.GATE + operation, body, headers, answer_seconds)
                return {"events": (), **self._answer(response), "sent_at": sent_at, "again": again}
            except UnreachableError:
                # The first pause is none, since a kept connection may just have been closed.
                if not resend or (pause and (time.monotonic() + pause > until or stop())):
                    raise
            time.sleep(pause)
            again, pause = True, min(1.0, 2 * pause or 0.05)

    def _answer(self, response: urllib3.BaseHTTPResponse) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(answer := orjson.loads(response.data), dict) and "value" in answer:
                return answer
        raise UnreachableError(f"{self.url} answered, but not as a ledger server")

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: dict[str, str] | None = None,
        seconds: float = _ANSWER_SECONDS,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """One try at any route. A refusal is raised."""
        try:
            response = self._connections().urlopen(
                method,
                self._prefix + path,
                body,
                self._headers | (headers or {}),
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(connect=5, read=seconds),
                preload_content=not stream,
            )
            if response.status < 300:
                return response
            raise self._refusal(response)
        except urllib3.exceptions.SSLError as error:
            if "CERTIFICATE" in str(error) or "match" in str(error):
                raise NotPermittedError(f"{self.url} is not trusted ({error}); SSL_CERT_FILE can name its CA") from None
            raise UnreachableError(f"the server at {self.url} gave no answer: {error}") from None
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            raise UnreachableError(f"the server at {self.url} gave no answer: {cause}") from None

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> LedgerError:
        said: Any = None
        with suppress(ValueError):
            said = orjson.loads(response.data)
        if not (isinstance(said, dict) and isinstance(said.get("error"), str)):
            said = {"error": f"{self.url} answered with the status {response.status}, and not as a ledger server"}
        if response.status in _PASSING and said.get("kind") != "NotPermittedError":
            return UnreachableError(said["error"])
        return wire.error_of(said.get("kind", "NotPermittedError" * (response.status in (401, 403))), said["error"])

    def _connections(self) -> urllib3.HTTPConnectionPool:
        if (pool := self._pool) is None or pool[0] != os.getpid():
            made = urllib3.connection_from_url(self.url, maxsize=_KEPT_CONNECTIONS)
            pool = self._pool = os.getpid(), made
        return pool[1]

    def close(self) -> None:
        """Later use connects again. Requests that are under way keep their connections until they end."""
        self._pool = None
