"""Keys and checkpoints as people hand them over: pasted, mailed, or saved by another system's editor."""

import codecs
import os

from ledger._errors import ConfigurationError
from ledger._proof.checkpoint import Checkpoint
from ledger._proof.errors import ProofError
from ledger._proof.notes import MAX_NOTE_BYTES, VerifierKey


def read_keys(given: str) -> list[VerifierKey]:
    """From the text of one or more keys, or from the file that it names."""
    try:
        words = (_text_of(given) if os.path.exists(given) else given).split()
        return [VerifierKey.parse(word) for word in words or [""]]
    except ProofError as error:
        # The text is not quoted, because it may be a signing key.
        raise ConfigurationError(f"--key is neither a verifier key nor a file of them: {error}") from None


def read_checkpoint(given: str) -> Checkpoint:
    """From a file, or from the text itself. Line ends are restored; the signature still has to hold."""
    try:
        text = given if "\n" in given else _text_of(given)
    except OSError as error:
        raise ConfigurationError(f"--checkpoint names no file that can be read: {error.strerror}") from None
    return Checkpoint.parse("".join(f"{line.strip()}\n" for line in text.strip().splitlines()).encode(errors="replace"))


def _text_of(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read(MAX_NOTE_BYTES + 1)
    if len(data) > MAX_NOTE_BYTES:
        raise ProofError("the file is too long")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        raise ProofError("the file is not UTF-8 text") from None
