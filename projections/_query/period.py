"""A range of time to filter by."""

from datetime import UTC, datetime
from typing import NamedTuple

from ledger._domain.times import stamp
from ledger._errors import ConfigurationError

Time = datetime | str | None


class Period(NamedTuple):
    """From `since`, and before `until`."""

    since: str | None
    until: str | None

    def holds(self, time: str | None) -> bool:
        """What has no known time lies in no range."""
        if time is None:
            return self.since is None and self.until is None
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)


def period(since: Time, until: Time) -> Period:
    """Each is a datetime or ISO 8601 text, and is UTC unless it says otherwise."""
    start, end = _stamp(since), _stamp(until)
    if start and end and start > end:
        raise ConfigurationError(f"the range of time starts ({start}) after it ends ({end})")
    return Period(start, end)


def _stamp(time: Time) -> str | None:
    if time is None:
        return None
    try:
        given = time if isinstance(time, datetime) else datetime.fromisoformat(time)
        return stamp(given if given.tzinfo else given.replace(tzinfo=UTC))
    except (ValueError, TypeError, OverflowError):
        raise ConfigurationError(f"{time!r} is not a time; write 2026-01-31 or 2026-01-31T09:30Z") from None
