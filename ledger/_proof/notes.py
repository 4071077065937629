"""Signed notes and their Ed25519 keys, as in https://c2sp.org/signed-note."""

import os
import re
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from ledger._proof.errors import ProofError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

MAX_NOTE_BYTES = 100_000
_ED25519 = b"\1"
_PRIVATE = "PRIVATE+KEY+"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+(\S+)")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S+)")

# cryptography is imported on first use, by the sealer's thread. A child forked meanwhile would get half a module.
_loading = threading.RLock()
os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Only the one standard spelling is taken."""
    try:
        if to_base64(data := b64decode(text)) == text:
            return data
    except ValueError:
        pass
    raise ProofError("a value is not standard base64")


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith(_PRIVATE):
            raise ProofError("this is a signing key, which must stay secret; `ledger key` prints the verifier key")
        name, signer, public = _key_parts(text)
        if (key := cls(name, public)).signer != signer:
            raise ProofError("the key's id does not match the rest of it")
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    @property
    def signer(self) -> str:
        """Its name and id, by which a signature refers to it."""
        return f"{self.name}+{self.id.hex()}"

    def __str__(self) -> str:
        return f"{self.signer}+{to_base64(_ED25519 + self.public)}"

    def accepts(self, signature: bytes, message: bytes) -> bool:
        with _loading:
            from cryptography.exceptions import InvalidSignature
            from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

            try:
                Ed25519PublicKey.from_public_bytes(self.public).verify(signature, message)
            except (InvalidSignature, ValueError):
                return False
        return True


@dataclass(frozen=True)
class Note:
    text: str
    signatures: tuple[tuple[str, bytes], ...]
    """Each key's name, and its id followed by the signature."""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if len(data) > MAX_NOTE_BYTES:
            raise ProofError("it is too long to be a signed note")
        try:
            whole = data.decode()
        except UnicodeDecodeError:
            raise ProofError("it is not UTF-8 text") from None
        if re.search(r"[\0-\t\v-\x1f]", whole):
            raise ProofError("it holds a control character")
        text, gap, block = whole.rpartition("\n\n")
        if not gap or not block:
            raise ProofError("it has no signature")
        *lines, rest = block.split("\n")
        signatures = [(found[1], from_base64(found[2])) for line in lines if (found := _SIGNATURE.fullmatch(line))]
        if rest or len(signatures) != len(lines) or any(len(signature) < 5 for _, signature in signatures):
            raise ProofError("a signature line is malformed")
        return cls(text + "\n", tuple(signatures))

    def __str__(self) -> str:
        return self.text + "\n" + "".join(f"— {name} {to_base64(signature)}\n" for name, signature in self.signatures)

    @property
    def signers(self) -> list[str]:
        """Who it says signed it."""
        return [f"{name}+{signature[:4].hex()}" for name, signature in self.signatures]

    def signed_by(self, keys: Iterable[VerifierKey]) -> bool:
        """Whether one of these keys signed it. Other signers are ignored; a false signature of one of these raises."""
        known = {key.signer: key for key in keys}
        for signer, (_, signature) in zip(self.signers, self.signatures, strict=True):
            if signer in known and not known[signer].accepts(signature[4:], self.text.encode()):
                raise ProofError("its signature is not valid")
        return not known.keys().isdisjoint(self.signers)


@dataclass(frozen=True)
class SigningKey:
    name: str
    seed: bytes = field(default_factory=lambda: os.urandom(32), repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        name, signer, seed = _key_parts(text.removeprefix(_PRIVATE))
        if (key := cls(name, seed)).verifier.signer != signer:
            raise ProofError("the key's id does not match the rest of it")
        return key

    def secret_text(self) -> str:
        """In the form that Go's `note.NewSigner` reads."""
        return f"{_PRIVATE}{self.verifier.signer}+{to_base64(_ED25519 + self.seed)}"

    @property
    def verifier(self) -> VerifierKey:
        return VerifierKey(self.name, self._private().public_key().public_bytes_raw())

    def sign(self, text: str) -> Note:
        return Note(text, ((self.name, self.verifier.id + self._private().sign(text.encode())),))

    def _private(self) -> "Ed25519PrivateKey":
        with _loading:
            from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

            return Ed25519PrivateKey.from_private_bytes(self.seed)


def _key_parts(text: str) -> tuple[str, str, bytes]:
    found = _KEY.fullmatch(text)
    if found is None or not text.isprintable():
        raise ProofError("a key has the form NAME+ID+BASE64")
    data = from_base64(found[3])
    if data[:1] > _ED25519:
        raise ProofError(f"it is a key of type {data[0]}, and this release knows only Ed25519 keys, of type 1")
    if len(data) != 33 or data[:1] != _ED25519:
        raise ProofError("it is not a whole Ed25519 key")
    return found[1], f"{found[1]}+{found[2]}", data[1:]
