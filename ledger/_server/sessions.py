"""Cookies that any server of this ledger can read, and nobody else can read or make."""

import base64
import zlib
from typing import Any

import orjson
from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from ledger._store import Store

_LONGEST_VALUE = 3900
"""A browser drops a longer cookie, and says nothing."""


class Cookie:
    def __init__(self, store: Store, purpose: str, seconds: int, *, secure: bool, secret: str = "") -> None:
        """With a `secret`, a copy of the store is not enough to make one."""
        # An agent sees the fingerprints of its inputs. Those are text, which this byte never starts.
        key = store.fingerprint(b"\xffcookie " + f"{purpose} {secret}".encode(errors="replace"))
        self._cipher = Fernet(base64.urlsafe_b64encode(bytes.fromhex(key)))
        # A browser sends a cookie to every port of a host. The prefix keeps sibling hosts from setting it.
        self._name = f"{'__Host-' * secure}ledger_{purpose}_{store.ledger_id[-8:]}"
        self._seconds, self._secure = seconds, secure

    def read(self, request: Request) -> dict[str, Any]:
        """Empty if there is none, or it has expired or been changed."""
        sealed = request.cookies.get(self._name, "").encode(errors="replace")
        sealed += b"=" * (-len(sealed) % 4)
        try:
            held: dict[str, Any] = orjson.loads(zlib.decompress(self._cipher.decrypt(sealed, self._seconds)))
        except InvalidToken:
            return {}
        return held

    def fits(self, held: dict[str, Any]) -> bool:
        return len(self._sealed(held)) <= _LONGEST_VALUE

    def write(self, response: Response, held: dict[str, Any]) -> None:
        # Lax, so that a link in a chat, and the way back from the provider, arrive signed in.
        response.set_cookie(
            self._name, self._sealed(held), self._seconds, secure=self._secure, httponly=True, samesite="lax"
        )

    def clear(self, response: Response) -> None:
        response.delete_cookie(self._name, secure=self._secure, httponly=True, samesite="lax")

    def _sealed(self, held: dict[str, Any]) -> str:
        return self._cipher.encrypt(zlib.compress(orjson.dumps(held))).decode().rstrip("=")
