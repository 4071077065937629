"""Reading a log's fields, any of which may be absent or of another type than its format promises."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from ledger._domain.times import stamp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Any earlier time is a placeholder for none, such as zero.
_EARLIEST = _EPOCH + timedelta(seconds=10**8)
# `fromisoformat` alone takes a day for its midnight, reads 1701011200123 as the year 1701, and varies by version.
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)
_USUAL = re.compile(r"2\d{3}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d\.\d{3}Z", re.ASCII)
_UNIX = re.compile(r"\d{9,19}(?:\.\d+)?", re.ASCII)
_ERROR = re.compile(r"\s*Error")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """A list, for which a lone value or nothing may stand."""
    return value if isinstance(value, list) else [] if value is None else [value]


def name(*values: Any) -> str | None:
    """The first that is a text or a number, as text."""
    for value in values:
        if type(value) is str and value:
            return value
        if value is None:
            continue
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        if isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
            return str(value)
    return None


def keyword(value: Any) -> str:
    """A word of a closed set, such as a role or a status, in a log that may have been edited."""
    return unicodedata.normalize("NFKC", value).strip().removesuffix(".").lower() if isinstance(value, str) else ""


def texts(content: Any) -> list[str]:
    """The texts of a message's content, which is a text or a list of parts."""
    parts = (part.get("text") if isinstance(part, dict) else part for part in items(content))
    return [part for part in parts if isinstance(part, str) and part.strip()]


def text(content: Any) -> str:
    return "\n".join(texts(content))


def reads_as_error(output: Any) -> bool:
    """The convention of formats that have no error flag."""
    return _ERROR.match(text(output)) is not None


def flags_error(result: Any) -> bool:
    """Whether a result has one of the fields by which writers say that a call failed."""
    found = mapping(result)
    flags = [str(found.get(key)).lower() for key in ("is_error", "isError", "tool_result_is_error")]
    status = (name(found.get("status")) or "").lower()
    return "true" in flags or "1" in flags or status in ("error", "failed") or found.get("success") is False


def time_of(value: Any) -> str | None:
    """The stamp of an ISO 8601 date and time (UTC unless it says), or of a Unix time in seconds or their fractions."""
    if type(value) is str and _USUAL.fullmatch(value):  # Nearly every record has one, as JavaScript spells it.
        try:
            datetime.fromisoformat(value)
        except ValueError:
            return None
        return f"{value[:-1]}000Z"
    given = (name(value) or "").strip().upper()
    with suppress(ValueError, OverflowError):
        if _UNIX.fullmatch(given):
            seconds = Decimal(given)
            while seconds > 10**11:
                seconds /= 1000
            return _plausible(_EPOCH + timedelta(microseconds=round(seconds * 10**6)))
        if _ISO.fullmatch(given):
            moment = datetime.fromisoformat(given[:11] + given[11:].replace(" ", ""))
            return _plausible(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    return None


def _plausible(moment: datetime) -> str | None:
    return stamp(moment) if moment > _EARLIEST else None


def time_of_nanoseconds(value: int | None) -> str | None:
    return stamp(_EPOCH + timedelta(microseconds=value // 1000)) if value else None
