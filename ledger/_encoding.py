"""Text files as other systems' editors and shells save them: UTF-8, UTF-16 or UTF-32, as `json.loads` takes bytes."""

from json import detect_encoding


def wide_encoding(head: bytes) -> str | None:
    """None for UTF-8. A log that was emptied while it was open starts with zeros, which say nothing."""
    name = detect_encoding(head)
    return name if any(head[:4]) and not name.startswith("utf-8") else None


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Without its byte order mark."""
    return data.decode(detect_encoding(data), errors)
