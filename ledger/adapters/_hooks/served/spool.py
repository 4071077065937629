"""Events that the server has not taken yet: one private file each, as the agent sent them, secrets and all."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ledger._files import replacing
from ledger.adapters._hooks.served.troubles import HookError, RefusedError, UnreachableError

MOST_LETTERS, MOST_BYTES = 10_000, 256 * 1024**2
_ENDING = ".event"


def letters(folder: str) -> list[Path]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        return [Path(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(_ENDING)]
    return []


def keep(folder: str, letter: bytes) -> None:
    """Durably. When the folder is full the newest is lost, so that what is kept has no gap."""
    for step in (*reversed(Path(folder).parents[:2]), Path(folder)):
        step.mkdir(mode=0o700, parents=True, exist_ok=True)
    waiting, size = letters(folder), len(letter)
    for path in (held := list(Path(folder).iterdir())):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    if len(held) >= MOST_LETTERS or size > MOST_BYTES:
        raise HookError(f"{folder} is full")
    # The order must hold though the clock is set back.
    number = max(time.time_ns(), int(waiting[-1].name[:20]) + 1 if waiting else 0)
    with replacing(Path(folder, f"{number:020}-{os.getpid()}{_ENDING}")) as file:
        file.write(letter)


def deliver(folder: str, send: Callable[[bytes], object], deadline: float) -> list[str]:
    """Send all, or raise. The answer says why the server refused some, which are then set aside."""
    refusals, lock = [], os.open(folder, os.O_RDONLY)
    try:
        while not _take(lock):
            if time.monotonic() > deadline:
                raise UnreachableError("another hook is still sending earlier events")
            time.sleep(0.02)
        while waiting := letters(folder):
            for path in waiting:
                try:
                    send(path.read_bytes())
                except RefusedError as refusal:
                    refusals.append(f"{refusal}; it is set aside as {path.rename(path.with_suffix('.refused'))}")
                else:
                    path.unlink()
    finally:
        os.close(lock)
    return refusals


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
