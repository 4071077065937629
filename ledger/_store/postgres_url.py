"""Reading a PostgreSQL URL, without ever showing its password."""

import re
from typing import NamedTuple
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ledger._errors import ConfigurationError
from ledger._store.database import LOCK_TIMEOUT


class Address(NamedTuple):
    parameters: dict[str, str]
    schema: str | None
    shown: str
    timeout: float


def parse(url: str) -> Address:
    """Everything is libpq's, but for our own `schema` and `timeout` parameters."""
    base, _, query = re.sub(r"^\w+(\+\w+)?://", "postgresql://", url).partition("?")
    pairs = [pair for pair in query.split("&") if pair]
    schema = next((unquote(pair[7:]) for pair in pairs if pair.startswith("schema=")), None)
    timeout = next((pair[8:] for pair in pairs if pair.startswith("timeout=")), str(LOCK_TIMEOUT))
    rest = "&".join(pair for pair in pairs if not pair.startswith(("schema=", "timeout=")))
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", timeout) and 0.1 <= float(timeout) <= 86400):
        raise ConfigurationError("the timeout in the PostgreSQL URL must be a number of seconds, from 0.1 to 86400")
    if schema is not None and not (schema.isprintable() and 0 < len(schema.encode()) < 64):
        raise ConfigurationError("the schema in the PostgreSQL URL must be a name of 1 to 63 bytes")
    try:
        found = {name: str(value) for name, value in conninfo_to_dict(f"{base}?{rest}" if rest else base).items()}
    except (psycopg.Error, UnicodeError):
        found = None
    # An unescaped @ or / puts part of the password where the host or database belongs, and errors quote those.
    if found is None or "@" in found.get("host", "") + found.get("dbname", "") or not _is_port(found.get("port", "")):
        raise ConfigurationError(
            "the PostgreSQL URL is malformed: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "percent-encode any of @ / ? % in the password, and check the names of its parameters"
        )
    user = f"{found['user']}@" if "user" in found else ""
    port = f":{found['port']}" if "port" in found else ""
    shown = f"postgresql://{user}{found.get('host', '')}{port}/{found.get('dbname', '')}"
    return Address(found, schema, f"{shown}?schema={schema}" if schema else shown, float(timeout))


def _is_port(text: str) -> bool:
    return all(not port or (port.isdigit() and int(port) < 65536) for port in text.split(","))
