"""A TLS connection whose certificate and name are verified.

To load all of a system's authorities takes longer than the whole hook. So the one that vouched for the server is kept
for an hour and tried first.
"""

import _ssl
import posix
import time

from ledger.adapters._hooks.served.access import Access

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

UntrustedError = _ssl.SSLCertVerificationError
_ANCHOR_SECONDS = 3600


def verified(access: Access, host: str, dial: "Callable[[], Any]") -> "Any":
    if context := _with_anchor(access):
        try:
            return _greet(context, host, dial())
        except UntrustedError:
            pass  # The server may have changed its authority.
    context = _context()
    context.set_default_verify_paths()
    for given in ((access.authorities[0], None), (None, access.authorities[1])):
        if any(given) and posix.access(given[0] or given[1] or "", posix.R_OK):
            context.load_verify_locations(*given)
    stream = _greet(context, host, dial())
    _keep_anchor(access, stream.get_verified_chain()[-1].public_bytes())
    return stream


def _context() -> "Any":
    context: Any = _ssl._SSLContext(_ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode, context.check_hostname = _ssl.CERT_REQUIRED, True
    return context


def _greet(context: "Any", host: str, socket: "Any") -> "Any":
    stream = context._wrap_socket(socket, False, host)
    stream.do_handshake()
    return stream


def _with_anchor(access: Access) -> "Any":
    try:
        if not 0 <= time.time() - posix.stat(access.anchor_file).st_mtime < _ANCHOR_SECONDS:
            return None
        (context := _context()).load_verify_locations(access.anchor_file)
    except OSError:
        return None
    return context


def _keep_anchor(access: Access, pem: str) -> None:
    """Only beside a token file. A file that is half written does not load, and is written again."""
    try:
        posix.stat(access.token_file)
        with open(posix.open(access.anchor_file, posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600), "w") as file:
            file.write(pem)
    except OSError:
        return
