"""Every hash of a tree, kept in temporary files, so that proofs can be made for a log of any size."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO

from ledger._proof.merkle import EMPTY_ROOT, HASH_SIZE, Nodes, parents

_CHUNK = 2048 * HASH_SIZE


@contextmanager
def spooled(pages: Iterable[list[bytes]]) -> Iterator[tuple[Nodes, bytes]]:
    """The nodes and the root of the tree over these leaf hashes."""
    with ExitStack() as stack:
        levels: list[IO[bytes]] = [stack.enter_context(tempfile.TemporaryFile())]
        for hashes in pages:
            levels[0].write(b"".join(hashes))
        while (below := levels[-1]).tell() > HASH_SIZE:
            levels.append(stack.enter_context(tempfile.TemporaryFile()))
            below.seek(0)
            while chunk := below.read(_CHUNK):
                hashes = [chunk[start : start + HASH_SIZE] for start in range(0, len(chunk), HASH_SIZE)]
                levels[-1].write(b"".join(parents(hashes) + hashes[len(hashes) & ~1 :]))
        levels[-1].flush()

        @lru_cache(maxsize=256)
        def node(level: int, index: int) -> bytes:
            return os.pread(levels[level].fileno(), HASH_SIZE, index * HASH_SIZE)

        yield node, node(len(levels) - 1, 0) or EMPTY_ROOT
