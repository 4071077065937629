"""The text in bytes that are not UTF-8. A conversion spells them in base64, where no secret would be seen."""

from base64 import b64decode
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import Any

_PRINTABLE = bytes(byte if 32 <= byte < 127 or byte == 9 else 10 for byte in range(256))
_SHORT = 1024


def texts_in_bytes(value: Any) -> Iterator[tuple[Any, str | int, str]]:
    """Each container that holds such bytes, their place in it, and their text."""
    for place, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) is dict and item.keys() == {"base64"} and type(item["base64"]) is str:
            try:
                data = b64decode(item["base64"])
            except ValueError:
                continue  # The tool's own field of that name.
            yield value, place, _text(data)
        elif type(item) is dict or type(item) is list:
            yield from texts_in_bytes(item)


def _text(data: bytes) -> str:
    is_wide = data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and b"\0" in data[2:4]
    text = data.decode("utf-16" if is_wide else "utf-8", errors="replace")
    if len(data) <= _SHORT or text.count("\ufffd") < len(data) / 4:
        return text
    # Any large image has `pw=` somewhere, and noise after it would pass for a password.
    return data.translate(_PRINTABLE).decode()
