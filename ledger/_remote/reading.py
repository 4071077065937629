"""Asking a server for a projection. The answer is a stream of frames, so that it may be of any length."""

import json
import struct
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import urllib3

from ledger._errors import ConfigurationError, UnreachableError
from ledger._remote import connection as connections
from ledger._remote import wire
from ledger._remote.connection import Connection

READ = "/_read/"
VALUE, BYTES, ERROR, STILL_HERE, END = b"V", b"B", b"E", b"S", b"Z"
"""A frame holds a value as JSON, a part of a file, or a refusal as JSON. The last two kinds hold nothing."""
QUIET_SECONDS = 5
"""A server that is at work is silent for no longer than this."""
_HEAD = struct.Struct(">cQ")


def frame(kind: bytes, data: bytes = b"") -> bytes:
    return _HEAD.pack(kind, len(data)) + data


def values(connection: Connection, name: str, arguments: dict[str, Any], file: BinaryIO | None) -> Iterator[Any]:
    """What the projection gives. What it writes goes to `file`. An answer that breaks off raises."""
    response = _opened(connection, name, json.dumps(arguments).encode())
    try:
        while True:
            kind, size = _HEAD.unpack(_exactly(response, _HEAD.size, connection))
            data = _exactly(response, size, connection)
            if kind == VALUE:
                yield json.loads(data)
            elif kind == BYTES and file:
                file.write(data)
            elif kind == ERROR:
                raise wire.error_of((said := json.loads(data))["kind"], said["error"])
            elif kind == END:
                response.drain_conn()
                return
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()


def _opened(connection: Connection, name: str, body: bytes) -> urllib3.BaseHTTPResponse:
    until = time.monotonic() + connections.PATIENCE_SECONDS
    while True:
        try:
            response = connection.request("POST", READ + name, body, seconds=12 * QUIET_SECONDS, stream=True)
        except UnreachableError:
            if time.monotonic() > until:
                raise
            time.sleep(0.2)
            continue
        if response.headers.get("content-type") != "application/octet-stream":
            response.close()
            raise ConfigurationError(f"{connection.url} answered, but not as a ledger server")
        return response


def _exactly(response: urllib3.BaseHTTPResponse, size: int, connection: Connection) -> bytes:
    try:
        if len(data := response.read(size) if size else b"") == size:
            return data
    except urllib3.exceptions.HTTPError:
        pass
    raise UnreachableError(f"the answer of the server at {connection.url} broke off")
