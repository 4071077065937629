"""Reading a log's fields, any of which may be absent or of another type than its format promises."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from ledger._domain.times import stamp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ERROR = re.compile(r"\s*Error")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """A list, for which a lone value or nothing may stand."""
    return value if isinstance(value, list) else [] if value is None else [value]


def name(*values: Any) -> str | None:
    """The first that is a text or a number, as text."""
    for value in values:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        if isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
            return str(value)
    return None


def texts(content: Any) -> list[str]:
    """The texts of a message's content, which is a text or a list of parts."""
    parts = (part.get("text") if isinstance(part, dict) else part for part in items(content))
    return [part for part in parts if isinstance(part, str) and part.strip()]


def text(content: Any) -> str:
    return "\n".join(texts(content))


def reads_as_error(output: Any) -> bool:
    """The convention of formats that have no error flag."""
    return _ERROR.match(text(output)) is not None


def time_of(value: Any) -> str | None:
    """The stamp of an ISO 8601 time (UTC unless it says), or of a Unix time in seconds or milliseconds."""
    try:
        if isinstance(value, str):
            given = datetime.fromisoformat(value.strip())
            return stamp(given if given.tzinfo else given.replace(tzinfo=UTC))
        if isinstance(value, int | float) and value > 1e8:
            return stamp(_EPOCH + timedelta(seconds=value / 1000 if value > 1e11 else value))
    except (ValueError, OverflowError):
        pass
    return None


def time_of_nanoseconds(value: int | None) -> str | None:
    return stamp(_EPOCH + timedelta(microseconds=value // 1000)) if value else None
