"""A signed statement of the tree's size and root, as in https://c2sp.org/tlog-checkpoint."""

import re
from dataclasses import dataclass, field

from ledger._proof.errors import ProofError
from ledger._proof.merkle import HASH_SIZE
from ledger._proof.notes import Note, SigningKey, from_base64, to_base64

ORIGIN_PREFIX = "execution-ledger/"


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """What a seal signed. Keep `text`, which `str()` gives too; the other fields are read from it."""

    origin: str
    """`execution-ledger/` and the ledger's id."""
    size: int
    """How many events it covers."""
    root: bytes
    """The Merkle root of those events."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def origin_of(ledger_id: str) -> str:
    """The first line of a ledger's checkpoints, and the name of its keys."""
    return ORIGIN_PREFIX + ledger_id


def statement(origin: str, size: int, root: bytes) -> str:
    """What a key signs, and an authority timestamps."""
    return f"{origin}\n{size}\n{to_base64(root)}\n"


def sign_checkpoint(key: SigningKey, size: int, root: bytes) -> Checkpoint:
    note = key.sign(statement(key.name, size, root))
    return Checkpoint(origin=key.name, size=size, root=root, text=str(note))


def parse_checkpoint(data: bytes) -> Checkpoint:
    """This does not check its signatures. Lines after the root are a later release's, and are passed over."""
    note = Note.parse(data)
    found = re.fullmatch(r"(.+)\n(0|[1-9][0-9]{0,18})\n(.+)\n(?:.+\n)*", note.text)
    if found is None or len(root := from_base64(found[3])) != HASH_SIZE:
        raise ProofError("it does not start with an origin, a size and a root hash")
    return Checkpoint(origin=found[1], size=int(found[2]), root=root, text=str(note))


def note_of(checkpoint: Checkpoint) -> Note:
    return Note.parse(checkpoint.text.encode())


def signer_of(checkpoint: Checkpoint) -> str:
    """Who it says sealed it. Any further signers are witnesses."""
    return note_of(checkpoint).signers[0]
