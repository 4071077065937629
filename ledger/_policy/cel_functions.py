"""Our own versions of the CEL functions in which the library departs from the language definition.

Times reach Python cut to microseconds. So these check and convert, and leave comparing and adding to the library.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 10**9
_NANOSECONDS = {"h": 3600 * _SECOND, "m": 60 * _SECOND, "s": _SECOND, "ms": 10**6, "us": 1000, "µs": 1000, "ns": 1}
_AMOUNT = r"(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?(h|ms?|s|[uµn]s)"
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_AMOUNT})+)")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:[0-5]\d)", re.ASCII)
_OFFSET = re.compile(r"([-+]?)([0-9]{2}):([0-5][0-9])")
_TIMESTAMP_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDate": lambda time: time.day,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}
_DURATION_UNITS = {"getHours": "h", "getMinutes": "m", "getSeconds": "s", "getMilliseconds": "ms"}
GETTERS = tuple(_TIMESTAMP_PARTS)


def _equal(left: Any, right: Any) -> bool | None:
    """None if the types differ, which fails in CEL."""
    if _kind(left) is not _kind(right):
        return None
    if isinstance(left, dict):
        return left.keys() == right.keys() and _equal(list(left.values()), [right[key] for key in left])
    if isinstance(left, list):
        pairs = set(map(_equal, left, right))
        return False if len(left) != len(right) or False in pairs else None if None in pairs else True
    return bool(left == right)


def _member(item: Any, collection: Any) -> bool | None:
    if not isinstance(collection, list | dict):
        return None
    answers = {_equal(item, member) for member in collection}
    return None if answers == {None} else True in answers


def _kind(value: object) -> type:
    return float if type(value) is int else type(value)


def _duration(value: str | timedelta) -> str | timedelta:
    """In units that the library, which parses through a float, reads exactly."""
    if isinstance(value, timedelta):
        return value
    total = _nanoseconds(value)
    hours, rest = divmod(abs(total), _NANOSECONDS["h"])
    return f"{'-' * (total < 0)}{hours}h{rest}ns"


def _nanoseconds(text: str) -> int:
    if not _DURATION.fullmatch(text):
        raise ValueError
    amounts = re.findall(_AMOUNT, text)
    total = sum(int(whole + part) * _NANOSECONDS[unit] // int(10 ** len(part)) for whole, part, unit in amounts)
    return _in_range(-total if text.startswith("-") else total)


def _in_range(nanoseconds: int) -> int:
    if not -(2**63) <= nanoseconds < 2**63:
        raise OverflowError
    return nanoseconds


def _timestamp(value: str | int | datetime) -> str | datetime:
    if isinstance(value, str):
        _utc(value)
        return value
    if isinstance(value, datetime):
        return value
    if type(value) is not int:
        raise TypeError
    return _EPOCH + timedelta(seconds=value)


def _utc(text: str) -> datetime:
    if not _TIMESTAMP.fullmatch(text.upper()):
        raise ValueError
    return datetime.fromisoformat(text.upper()).astimezone(UTC)


def _part(name: str, value: object, *zone: str) -> int:
    if isinstance(value, datetime):
        return _TIMESTAMP_PARTS[name](value.astimezone(_zone(*zone)))
    if not isinstance(value, timedelta) or zone or name not in _DURATION_UNITS:
        raise TypeError
    whole = abs(value) // timedelta(microseconds=_NANOSECONDS[_DURATION_UNITS[name]] // 1000)
    # The others convert the whole duration, and this one gives its part of a second.
    whole = whole % 1000 if name == "getMilliseconds" else whole
    return -whole if value < timedelta() else whole


def _zone(name: str = "UTC") -> tzinfo:
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        return timezone(timedelta(hours=int(offset[1] + offset[2]), minutes=int(offset[1] + offset[3])))
    if not name[:1].isupper():
        raise ValueError  # Files such as `localtime` lie among the zones, and differ between machines.
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def _int(value: object) -> object:
    return (value - _EPOCH) // timedelta(seconds=1) if isinstance(value, datetime) else value


def _string(value: object, text: str) -> str:
    """`text` is the library's answer, which still has a time's nanoseconds."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, datetime):
        fraction = "".join(re.findall(r"\.\d+", text)).rstrip("0").rstrip(".")
        return f"{value.astimezone(UTC).replace(tzinfo=None).isoformat(timespec='seconds')}{fraction}Z"
    if isinstance(value, timedelta):
        total = _nanoseconds(text)
        seconds, rest = divmod(abs(total), _SECOND)
        return f"{'-' * (total < 0)}{seconds}.{rest:09}".rstrip("0").rstrip(".") + "s"
    return text


def _swapped(left: Any, operator: str, right: Any) -> bool:
    """Whether the library needs a sum's operands the other way round. Raises if the result is out of range."""
    if not isinstance(left, datetime | timedelta):
        return False
    left, right = (one.astimezone(UTC) if isinstance(one, datetime) else one for one in (left, right))
    if isinstance(result := left + right if operator == "+" else left - right, timedelta):
        _in_range(result // timedelta(microseconds=1) * 1000)
    return isinstance(left, timedelta) and isinstance(right, datetime)


def _boxed(name: str, function: Callable[..., object], *arguments: object) -> dict[str, object]:
    """The caller reads the result by its key, which fails in CEL. Raising would make the library write to the log."""
    try:
        return {name: function(*arguments)}
    except (ValueError, TypeError, LookupError, OverflowError, OSError):
        return {}


_BOXED: dict[str, Callable[..., object]] = {
    "_size": len,
    "_duration": _duration,
    "_timestamp": _timestamp,
    "_int": _int,
    "_string": _string,
    "_swapped": _swapped,
    **{f"_{name}": partial(_part, name) for name in GETTERS},
}
FUNCTIONS: dict[str, Callable[..., object]] = {
    "_equal": _equal,
    "_member": _member,
    **{name: partial(_boxed, name, function) for name, function in _BOXED.items()},
}
FAILURES = {
    "_size": "a value has the wrong type",
    "_duration": "a duration is not valid, or is over 292 years; write it as 90s or 1h30m, in h, m, s, ms, us or ns",
    "_timestamp": "a timestamp is not valid; write it as 2026-03-02T12:00:00Z, or with an offset in place of Z",
    "_string": "a value cannot be written as text",
    "_swapped": "a sum or difference of times is out of range, or has the wrong type",
    **{f"_{name}": f"{name} needs a time, and any zone must be one such as Europe/Paris or +01:00" for name in GETTERS},
}
"""By the key that is then missing."""
