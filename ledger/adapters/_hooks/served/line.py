"""One connection to the server: as much of HTTP as a POST needs, and never past the deadline."""

import _socket
import _thread
import time

from ledger.adapters._hooks.plain_json import object_in
from ledger.adapters._hooks.served.access import Access
from ledger.adapters._hooks.served.troubles import RefusedError, UndeliveredError, UnreachableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGEST_HEAD, _LARGEST_ANSWER, _PIECE = 64 * 1024, 64 * 1024**2, 256 * 1024
_CONNECT_SECONDS = 5
_PASSING = (408, 429, 502, 503, 504)


class _Socket(_socket.socket):
    """TLS holds its socket by a weak reference, which the bare type does not allow."""


class Line:
    def __init__(self, access: Access, seconds: float) -> None:
        self._access, self.deadline = access, time.monotonic() + seconds
        self._socket: Any = None
        self._stream: Any = None
        self._unread = bytearray()
        self.used = False
        """Something may have reached the server."""
        self._scheme, _, rest = access.url.partition("://")
        self._authority, slash, prefix = rest.partition("/")
        self._prefix = slash + prefix

    def post(self, path: str, body: bytes) -> "dict[str, Any]":
        url = self._access.url
        try:
            status, content = self._exchange(path, body)
        except (OSError, ValueError) as error:
            self.close()
            if isinstance(error, OSError):
                cause = "it took too long" if isinstance(error, TimeoutError) else error.strerror or str(error)
                raise UnreachableError(f"the server at {url} gave no answer: {cause}") from None
            raise UndeliveredError(f"{url} answered, but not as a ledger server") from None
        said = object_in(content)
        if status == 200 and said is not None:
            return said
        self.close()
        ours = said is not None and isinstance(said.get("error"), str) and "kind" in said
        message = said["error"] if said and ours else f"{url} answered with the status {status}, not as a ledger server"
        if said and said.get("kind") == "ReadOnlyStoreError":  # As while a database fails over.
            raise UnreachableError(message)
        if status == 413 or (ours and status in (400, 403, 409, 500)):
            raise RefusedError(message)
        raise (UnreachableError if status in _PASSING else UndeliveredError)(message)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._stream, self._unread = None, None, bytearray()

    def _exchange(self, path: str, body: bytes) -> tuple[int, bytes]:
        if self._stream is None:
            self._connect()
        head = (
            f"POST {self._prefix}{path} HTTP/1.1\r\nHost: {self._authority}\r\n"
            f"Authorization: Bearer {self._access.token}\r\nContent-Length: {len(body)}\r\n"
            f"Content-Type: application/octet-stream\r\n\r\n"
        )
        left, self.used = memoryview(head.encode() + body), True
        send = self._stream.send if self._stream is self._socket else self._stream.write
        while left:
            self._socket.settimeout(self._left())
            try:
                left = left[send(left[:_PIECE]) :]
            except OSError:
                break  # A refusal may have come before all was sent.
        return self._answer()

    def _answer(self) -> tuple[int, bytes]:
        while len(self._unread) < 5:
            self._receive()
        if not self._unread.startswith(b"HTTP/"):
            raise ValueError
        first, *lines = self._until(b"\r\n\r\n").lower().split(b"\r\n")
        status, parts = int(first[9:12]), [line.partition(b":") for line in lines]
        headers, content = {name: value.strip() for name, _, value in parts}, bytearray()
        if status < 200:
            return self._answer()
        if headers.get(b"transfer-encoding") == b"chunked":
            while size := int(self._until(b"\r\n").partition(b";")[0], 16):
                content += self._take(size + 2, len(content))[:-2]
            while self._until(b"\r\n"):
                pass
        else:
            content += self._take(int(headers.get(b"content-length", b"0")), 0)
        if headers.get(b"connection") == b"close" or first.startswith(b"http/1.0"):
            self.close()
        return status, bytes(content)

    def _until(self, mark: bytes) -> bytes:
        while (at := self._unread.find(mark)) < 0:
            if len(self._unread) > _LARGEST_HEAD:
                raise ValueError
            self._receive()
        return self._take(at + len(mark), 0)[:at]

    def _take(self, size: int, had: int) -> bytes:
        if not 0 <= size <= _LARGEST_ANSWER - had:
            raise ValueError
        while len(self._unread) < size:
            self._receive()
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def _receive(self) -> None:
        self._socket.settimeout(self._left())
        if not (more := (self._stream.recv if self._stream is self._socket else self._stream.read)(_PIECE)):
            raise ConnectionError("it closed the connection")
        self._unread += more

    def _left(self) -> float:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def _connect(self) -> None:
        host, colon, port = self._authority.rpartition(":")
        if not colon or "]" in port:
            host, port = self._authority, "443" if self._scheme == "https" else "80"
        host = host.strip("[]")
        if self._scheme != "https":
            self._stream = self._dial(host, port)
            return
        from ledger.adapters._hooks.served import tls

        try:
            self._stream = tls.verified(self._access, host, lambda: self._dial(host, port))
        except tls.UntrustedError as error:
            self.close()
            message = f"{self._access.url} is not trusted ({error}); SSL_CERT_FILE can name its CA"
            raise UndeliveredError(message) from None

    def _dial(self, host: str, port: str) -> "Any":
        trouble = OSError("its name has no address")
        for family, kind, protocol, _, address in _addresses(host, port, self._left()):
            self.close()
            try:
                self._socket = _Socket(family, kind, protocol)
                self._socket.settimeout(min(_CONNECT_SECONDS, self._left()))
                self._socket.connect((address[0].encode(), *address[1:]))
                self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
                self._socket.settimeout(self._left())
                return self._socket
            except OSError as error:
                trouble = error
        raise trouble


def _addresses(host: str, port: str, seconds: float) -> "list[Any]":
    """On a thread, since a name server's silence knows no timeout of ours. A name as text would load a codec."""
    found: list[Any] = []
    done = _thread.allocate_lock()

    def look_up() -> None:
        try:
            found.extend(_socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM))
        except OSError:
            found.clear()
        finally:
            done.release()

    done.acquire()
    _thread.start_new_thread(look_up, ())
    if not done.acquire(True, seconds):
        raise TimeoutError
    return found
