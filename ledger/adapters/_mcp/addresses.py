"""Reading where to listen and whom to wrap, and naming the server."""

import ipaddress
import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from ledger._errors import ConfigurationError

_LAUNCHER = re.compile(r"npx|uvx|bunx|pipx|uv|node|bun|deno|python[\d.]*|run|-y|--yes|-m|-u")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def host_of(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return None
    return parts.hostname if parts.scheme in ("http", "https") and url.isprintable() else None


def listening_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    host = host.strip("[]") or "localhost"
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise ConfigurationError(f"--listen takes PORT or HOST:PORT, not {text!r}")
    if not is_loopback(host):
        raise ConfigurationError(
            f"--listen serves loopback only, since it asks for no credentials; {host!r} is not that"
        )
    return "127.0.0.1" if host == "localhost" else host, int(port)


def server_name(command: Sequence[str], url: str | None) -> str:
    """From what the operator typed. The server's own word will not do, since trust goes by this name."""
    if url is not None:
        if host := host_of(url):
            return host
        raise ConfigurationError("--url must be an http:// or https:// address")
    words = [os.path.basename(word) for word in command]
    program = next((word for word in words if not _LAUNCHER.fullmatch(word)), "")
    found = re.fullmatch(r"(\w[\w.-]*)(@[\w.-]+)?", program)
    return found[1] if found else words[0]


def request_headers(given: Sequence[str]) -> dict[str, str]:
    """`Name: value` pairs, with each `${VARIABLE}` filled in. No value is shown in an error: it may be a secret."""

    def fill(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise ConfigurationError(f"--header uses ${{{variable[1]}}}, which is not set")
        return os.environ[variable[1]]

    filled = [re.sub(r"\$\{(\w+)\}", fill, header).strip() for header in given]
    pairs = [re.fullmatch(r"([\w-]+): *([ -~]+)", header, re.ASCII) for header in filled]
    if not all(pairs):
        raise ConfigurationError("--header takes 'Name: value', in printable ASCII")
    return {pair[1].lower(): pair[2] for pair in pairs if pair}
