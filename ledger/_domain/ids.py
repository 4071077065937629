"""Ids that every process derives alike, so that rivals meet in one stream or one lookup."""

import hashlib
import re

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_id(value: object) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def derived_id(purpose: str, *parts: str) -> str:
    """A UUIDv8 cut from the SHA-256 of the purpose and parts, each preceded by its length and a colon."""
    text = "".join(f"{len(part)}:{part}" for part in (purpose, *parts))
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{digest[:8]}-{digest[8:12]}-8{digest[13:16]}-8{digest[17:20]}-{digest[20:32]}"
