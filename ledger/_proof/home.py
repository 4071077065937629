"""What is kept outside the store, under LEDGER_HOME: a ledger's keys, and the last checkpoint that was signed."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeVar

from ledger._domain.ids import is_id
from ledger._errors import NewerFormatError
from ledger._files import home_folder, make_private_folder, replacing
from ledger._proof.checkpoint import Checkpoint, origin_of, parse_checkpoint
from ledger._proof.errors import NoKeyError, ProofError
from ledger._proof.lock import locked
from ledger._proof.merkle import Frontier
from ledger._proof.notes import SigningKey, VerifierKey

T = TypeVar("T")


def _readable(root: Path | None) -> Path:
    """The first layout has no marker. A later one is to name itself in the file `format`."""
    root = root or home_folder()
    try:
        layout = (root / "format").read_text(errors="replace").strip()[:20]
    except OSError:
        return root
    if layout != "1":
        raise NewerFormatError(
            f"{root} is a LEDGER_HOME of format {layout}, and this release reads format 1; upgrade execution-ledger"
        )
    return root


class Home:
    """One ledger's files. Reading creates nothing. Writing needs `lock`."""

    def __init__(self, ledger_id: str, root: Path | None = None) -> None:
        if not is_id(ledger_id):
            raise ProofError("the ledger's id is not a UUID")
        self.origin = origin_of(ledger_id)
        self.folder = _readable(root) / "ledgers" / ledger_id

    def lock(self, wait: float) -> AbstractContextManager[None]:
        make_private_folder(self.folder)
        return locked(self.folder / "lock", wait)

    @property
    def known(self) -> bool:
        """This machine has had a key for the ledger."""
        return os.path.exists(self.folder / "verifier.keys")

    @property
    def can_sign(self) -> bool:
        return os.path.exists(self.folder / "signing.key")

    def signing_key(self) -> SigningKey:
        if key := _read(self.folder / "signing.key", lambda data: SigningKey.parse("".join(_words(data)))):
            return key
        raise NoKeyError(
            f"the signing key of this ledger is not in {self.folder}; set LEDGER_HOME to the folder that holds it, "
            "or run `ledger seal` to make one"
        )

    def verifier_keys(self) -> list[VerifierKey]:
        """Oldest first."""
        return _read(self.folder / "verifier.keys", lambda data: list(map(VerifierKey.parse, _words(data)))) or []

    def make_key(self) -> SigningKey:
        """A new signing key. The one before it is destroyed, and its verifier key kept."""
        key = SigningKey(self.origin)
        _write(self.folder / "verifier.keys", "".join(f"{known}\n" for known in (*self.verifier_keys(), key.verifier)))
        _write(self.folder / "signing.key", key.secret_text() + "\n")
        return key

    def checkpoint(self) -> Checkpoint | None:
        return _read(self.folder / "checkpoint", parse_checkpoint)

    def sealed_within(self, seconds: float) -> bool:
        try:
            return 0 <= time.time() - (self.folder / "checkpoint").stat().st_mtime < seconds
        except OSError:
            return False

    def witness(self, checkpoint: Checkpoint) -> None:
        _write(self.folder / "checkpoint", str(checkpoint))

    def frontier(self) -> Frontier:
        """Only a shortcut: it is believed once it has led to the checkpoint's root."""
        try:
            size, *peaks = (self.folder / "frontier").read_text().split()
            return Frontier(int(size), list(map(bytes.fromhex, peaks)))
        except (FileNotFoundError, ValueError, ProofError):
            return Frontier()

    def keep_frontier(self, frontier: Frontier) -> None:
        _write(self.folder / "frontier", "\n".join([str(frontier.size), *(peak.hex() for peak in frontier.peaks), ""]))


class Pin(NamedTuple):
    """What a copy answers to, in place of the later checkpoints of its original."""

    events: int
    """How many were copied."""
    checkpoint: Checkpoint | None


class Place:
    """Which ledger was last seen at a path or URL. Without it, a forged history under a new id would pass as new."""

    def __init__(self, address: str, root: Path | None = None) -> None:
        self._root = _readable(root)
        self._file = self._root / "places" / sha256(os.fsencode(address)).hexdigest()

    def ledger_ids(self) -> list[str]:
        """The present one, then the one that it replaced, if any."""
        try:
            return self._file.read_text(errors="replace").split()
        except (FileNotFoundError, NotADirectoryError):
            return []

    def usurped(self, ledger_id: str) -> str | None:
        """The id of the ledger that should be here, if that is another."""
        return next((expected for expected in self.ledger_ids()[:1] if expected != ledger_id), None)

    def pin(self, ledger_id: str, pin: Pin) -> None:
        """A copy was made here."""
        _write(self._file.with_suffix(".copy"), f"{ledger_id}\n{pin.events}\n{pin.checkpoint or ''}")

    def pinned(self, ledger_id: str) -> Pin | None:
        def parse(data: bytes) -> Pin | None:
            copied, events, note = data.split(b"\n", 2)
            return Pin(int(events), parse_checkpoint(note) if note else None) if copied.decode() == ledger_id else None

        return _read(self._file.with_suffix(".copy"), parse)

    def witnessed(self, ledger_id: str) -> Checkpoint | None:
        """The checkpoint that this machine holds the store here to."""
        pin = self.pinned(ledger_id)
        return pin.checkpoint if pin else Home(ledger_id, self._root).checkpoint()

    def settle(self, ledger_id: str) -> None:
        """The ledger lives here, so it is no longer a copy."""
        self._file.with_suffix(".copy").unlink(missing_ok=True)
        if (before := self.ledger_ids()[:1]) != [ledger_id]:
            _write(self._file, "\n".join([ledger_id, *before, ""]))


def _read(path: Path, parse: Callable[[bytes], T]) -> T | None:
    try:
        return parse(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ProofError, ValueError) as error:
        raise ProofError(f"{path} is damaged: {error}") from None


def _words(data: bytes) -> list[str]:
    """Keys are put here by hand too, from a backup or a secret store."""
    return data.decode("utf-8-sig").split()


def _write(path: Path, text: str) -> None:
    make_private_folder(path.parent)
    with replacing(path) as file:
        file.write(text.encode())
