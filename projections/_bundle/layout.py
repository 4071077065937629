"""What the writer and the reader of a bundle agree on."""

from typing import Any

import orjson

from ledger._proof.notes import to_base64

FORMAT = "execution-ledger-bundle"
VERSION = 1


def line(record: dict[str, Any]) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def manifest_text(origin: str, events: int, digest: bytes) -> str:
    """Its first line is no ledger's origin, so a manifest can never pass for a checkpoint."""
    return f"{FORMAT} v{VERSION}\n{origin}\n{events}\n{to_base64(digest)}\n"
