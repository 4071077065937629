"""Where an export goes: a file that appears whole or not at all, and that only its owner can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ledger import _files
from ledger._errors import ConfigurationError, LedgerError
from ledger._store import Store


def refuse_the_ledger(store: Store, path: str | os.PathLike[str]) -> None:
    """Raise if writing here would replace the store or one of its side files, under whatever name."""
    if store.database.dialect != "sqlite":
        return
    ledger, target = (os.path.realpath(os.path.expanduser(name)) for name in (store.database.location, path))
    for own in (ledger + suffix for suffix in ("", "-wal", "-shm", "-journal", "-queue")):
        with suppress(FileNotFoundError, NotADirectoryError):
            if target == own or os.path.samefile(target, own):
                raise ConfigurationError(f"{path} is the ledger itself or a part of it; choose another file")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once the block has ended well. Until then, what is there stays."""
    given = Path(os.path.expanduser(path))
    if given.is_dir() or os.fspath(path).endswith(os.sep):
        raise ConfigurationError(f"{path} is a folder; name a file")
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device is written to, never replaced.
            with given.open("wb") as stream:
                yield stream
        else:
            with _files.replacing(Path(os.path.realpath(given))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LedgerError(f"cannot write {path}: {error.strerror or error}") from error
