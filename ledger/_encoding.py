"""Text files as other systems' editors and shells save them."""

import codecs

# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def wide_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark names, unless that is UTF-8."""
    return next((name for mark, name in _MARKS if head.startswith(mark)), None)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, unless a byte order mark says otherwise. The mark is left out."""
    return data.decode(wide_encoding(data) or "utf-8", errors).removeprefix("\ufeff")
