"""From a file or a pipe to text, whatever its compression, encoding and line ends."""

import codecs
import gzip
import hashlib
import io
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

from ledger._encoding import wide_encoding
from ledger._importers import opencode_store, protobuf

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = Path("-")
CHUNK = 64 * 1024
LARGEST_PIPE = 2 * 1024**3
ALWAYS_UNPACKED = 256 * 1024**2
LARGEST_RATIO = 250

_PACKING = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_OTHER_PACKING = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh": "bzip2"}


class UnreadableError(Exception):
    """No more of this file can be read."""


class Source:
    """A log as it was when it was opened. An agent may still be appending to it."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.name = "stdin" if path == STDIN else str(path)
        self.full_name = "stdin" if path == STDIN else os.path.abspath(path)
        self.path, self._file = path, file
        self.size = os.fstat(file.fileno()).st_size
        self.position = 0
        self.growing = False
        """More is expected, so that its last record may be half written, and its end is not the end of a run."""
        self.since = 0.0
        """Of a database, only the sessions that changed since this Unix time are wanted."""

    def sha256(self) -> str:
        """Of the file's own bytes, as `sha256sum` gives it."""
        self.seek(0)
        digest = hashlib.sha256()
        while block := self.read(CHUNK):
            digest.update(block)
        return digest.hexdigest()

    def seek(self, position: int, /) -> None:
        self.position = self._file.seek(position)

    def seekable(self) -> bool:
        return True

    def read(self, size: int = CHUNK, /) -> bytes:
        block = self._file.read(min(size, self.size - self.position))
        self.position += len(block)
        return block

    def text(self) -> Iterator[str]:
        """Pieces of the text, with line ends as newlines. Bytes that are not UTF-8 come as lone surrogates."""
        blocks = self._blocks()
        if not (head := next(blocks, b"")):
            return
        try:
            if head.startswith(opencode_store.SQLITE):
                yield from opencode_store.database_lines(self.path, self.since)
            elif opencode_store.is_session_file(self.path):
                yield from opencode_store.file_lines(self.path)
            elif protobuf.is_otlp(head):
                yield from protobuf.lines(chain([head], blocks))
            else:
                decoder = _decoder(head)
                yield from map(decoder.decode, chain([head], blocks))
                yield decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            raise UnreadableError(f"the {error.encoding} text is damaged: {error.reason}") from None
        except ValueError as error:
            raise UnreadableError(str(error)) from None

    def _blocks(self) -> Iterator[bytes]:
        self.seek(0)
        head = self.read(4)
        self.seek(0)
        packing = next((packing for mark, packing in _PACKING.items() if head.startswith(mark)), None)
        try:
            yield from self._unpacked(packing) if packing else iter(self.read, b"")
        except EOFError:
            raise UnreadableError(f"the {packing} data is cut short") from None
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            raise UnreadableError(f"the {packing} data is damaged: {error}") from None

    def _unpacked(self, packing: str) -> Iterator[bytes]:
        total, packed = 0, cast("IO[bytes]", self)
        with gzip.GzipFile(fileobj=packed, mode="rb") if packing == "gzip" else zstd.ZstdFile(packed) as unpacking:
            while block := unpacking.read1(CHUNK):
                total += len(block)
                if total > max(ALWAYS_UNPACKED, LARGEST_RATIO * self.size):
                    raise UnreadableError(
                        f"it unpacks to over {LARGEST_RATIO} times its size; if it is a log, unpack it first"
                    )
                yield block


def _decoder(head: bytes) -> io.IncrementalNewlineDecoder:
    for mark, packing in _OTHER_PACKING.items():
        if head.startswith(mark):
            raise UnreadableError(f"it is packed with {packing}; unpack it first")
    encoding = wide_encoding(head)
    inner = codecs.getincrementaldecoder(encoding or "utf-8")("surrogatepass" if encoding else "surrogateescape")
    return io.IncrementalNewlineDecoder(inner, translate=True)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    if path == STDIN:
        if sys.stdin is None:
            raise UnreadableError("it is closed")
        with _copied(sys.stdin.buffer) as copy:
            yield Source(path, copy)
        return
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISFIFO(mode):
        raise UnreadableError("it is neither a file nor a pipe")
    with path.open("rb") as file:
        if stat.S_ISREG(mode):
            yield Source(path, file)
        else:
            with _copied(file) as copy:
                yield Source(path, copy)


@contextmanager
def _copied(pipe: IO[bytes]) -> Iterator[IO[bytes]]:
    """The first event already carries the digest of the whole, so a pipe has to be read twice."""
    with tempfile.TemporaryFile() as copy:
        while block := pipe.read(CHUNK):
            copy.write(block)
            if copy.tell() > LARGEST_PIPE:
                raise UnreadableError(f"a pipe may hold {LARGEST_PIPE // 1024**3} GiB at most; save it as a file")
        copy.flush()
        yield copy
