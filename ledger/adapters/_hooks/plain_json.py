"""JSON without the import of `json`."""

from _json import encode_basestring_ascii, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Rules:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_float, parse_int, parse_constant = float, int, float


def object_in(raw: bytes) -> "dict[str, Any] | None":
    """None for anything but one object."""
    try:
        text = raw.decode("utf-8", "surrogateescape").removeprefix("\ufeff").strip(" \t\r\n")
        value, end = make_scanner(_Rules)(text, 0)  # type: ignore[arg-type]
    except Exception:  # Which one depends on whether `json` is loaded.
        return None
    return value if end == len(text) and isinstance(value, dict) else None


def dumps(value: object) -> str:
    """One line of ASCII."""
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(str(name))}: {dumps(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return "null" if value is None else str(value).lower()
