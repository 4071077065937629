"""A signed statement of the tree's size and root, as in https://c2sp.org/tlog-checkpoint."""

import re
from dataclasses import dataclass
from typing import Self

from ledger._proof.errors import ProofError
from ledger._proof.merkle import HASH_SIZE
from ledger._proof.notes import Note, SigningKey, from_base64, to_base64

ORIGIN_PREFIX = "execution-ledger/"


def origin_of(ledger_id: str) -> str:
    """The first line of a ledger's checkpoints, and the name of its keys."""
    return ORIGIN_PREFIX + ledger_id


@dataclass(frozen=True)
class Checkpoint:
    """`str()` gives the text to keep."""

    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def sign(cls, key: SigningKey, size: int, root: bytes) -> Self:
        return cls(key.name, size, root, key.sign(f"{key.name}\n{size}\n{to_base64(root)}\n"))

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read one. This does not check its signatures."""
        note = Note.parse(data)
        found = re.fullmatch(r"(.+)\n(0|[1-9][0-9]{0,18})\n(.+)\n(?:.+\n)*", note.text)
        if found is None or len(root := from_base64(found[3])) != HASH_SIZE:
            raise ProofError("it does not start with an origin, a size and a root hash")
        return cls(found[1], int(found[2]), root, note)

    def __str__(self) -> str:
        return str(self.note)

    def as_json(self) -> dict[str, str | int]:
        return {"origin": self.origin, "size": self.size, "root": to_base64(self.root), "checkpoint": str(self)}
