"""Keys and checkpoints as people hand them over: pasted, mailed, or saved by another system's shell or editor.

Only what no signature covers is forgiven: the encoding, the white space, and the dash of a signature line.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeAlias

import orjson

from ledger._encoding import decode_text
from ledger._errors import ConfigurationError
from ledger._proof.checkpoint import ORIGIN_PREFIX, Checkpoint, parse_checkpoint
from ledger._proof.errors import ProofError
from ledger._proof.notes import VerifierKey

GivenKey: TypeAlias = str | os.PathLike[str]
GivenCheckpoint: TypeAlias = Checkpoint | str | os.PathLike[str]

_MOST_BYTES = 4 * 2**20
# Text is told from a file's name by its shape alone, or a file named like the key could stand in for it.
_KEY_TEXT = re.compile(r"\+[0-9a-f]{8}\+|\n")
_CHECKPOINT_TEXT = re.compile(rf"{ORIGIN_PREFIX}\S+\s+[0-9]+\s|\n|^\{{")
# A wrong code page turns the dash into up to three other characters, and a keyboard into hyphens.
_SIGNATURE = r"[^ A-Za-z0-9]{1,3} ([^ +]+) ([A-Za-z0-9+/=]+) "
_CHECKPOINT = re.compile(rf"(\S+) ([0-9]+) (\S+) ((?:{_SIGNATURE})+)")


def read_keys(given: GivenKey | Iterable[GivenKey]) -> list[VerifierKey]:
    """Each is the text of one or more keys, or a file that holds it."""
    try:
        return [
            VerifierKey.parse(word.strip("\"'"))
            for one in _each(given, "key")
            for word in " ".join(_lines(one, _KEY_TEXT, "key")).split()
        ]
    except ProofError as error:
        # The text is not quoted, because it may be a signing key.
        raise ConfigurationError(f"the given key is not a verifier key or a file of them: {error}") from None


def read_checkpoints(given: GivenCheckpoint | Iterable[GivenCheckpoint]) -> list[Checkpoint]:
    """Each is the text of one or more checkpoints, or a file that holds it. No signature is checked."""
    texts = _each(given, "checkpoint")
    return [found for one in texts for found in _checkpoints(_lines(one, _CHECKPOINT_TEXT, "checkpoint"))]


def _checkpoints(lines: list[str]) -> list[Checkpoint]:
    words, notes, at = "".join(f"{word} " for line in lines for word in line.split()), [], 0
    while found := _CHECKPOINT.match(words, at):
        signatures = "".join(f"— {name} {signature}\n" for name, signature in re.findall(_SIGNATURE, found[4]))
        notes.append(f"{found[1]}\n{found[2]}\n{found[3]}\n\n{signatures}")
        at = found.end()
    if at < len(words):
        # It has a later release's extra lines, or else the strict reader names its fault.
        notes = ["\n".join(lines).strip() + "\n"]
    return [parse_checkpoint(note.encode(errors="replace")) for note in dict.fromkeys(notes)]


def _each(given: object, what: str) -> list[GivenKey]:
    several = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    found: list[GivenKey] = []
    for one in several:
        if not isinstance(one, Checkpoint | str | os.PathLike):
            raise ConfigurationError(f"a {what} is given as its text or as a file's path, not {type(one).__name__}")
        found.append(one.text if isinstance(one, Checkpoint) else one)
    return found


def _lines(given: GivenKey, shape: re.Pattern[str], what: str) -> list[str]:
    """Without comments, code fences and mail's quoting. What the command printed with `--json` is taken too."""
    text = given if isinstance(given, str) and shape.search(given) else _read(given, what)
    if text.lstrip().startswith("{"):  # One object, or one to a line from `ledger seal --every`.
        with suppress(ValueError, LookupError, TypeError):
            objects = orjson.loads("[" + re.sub(r"\}\s*\{", "},{", text) + "]")
            text = "\n".join(found[what] for found in objects)
    lines = (line.strip().lstrip("\ufeff> ") for line in text.splitlines())
    if not any(kept := [line for line in lines if not line.startswith(("#", "```"))]):
        raise ProofError("it is empty")
    return kept


def _read(path: GivenKey, what: str) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is no file's name"
        raise ConfigurationError(f"the given {what} is neither a {what} nor a file that can be read: {why}") from None
    if len(data) > _MOST_BYTES:
        raise ProofError(f"the file is longer than {_MOST_BYTES // 2**20} MiB")
    return decode_text(data, "replace")
