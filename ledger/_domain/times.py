"""Stamps: UTC times as fixed-width text, so that text order is time order."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def stamp(moment: datetime) -> str:
    """For example `2026-01-01T12:00:00.000000Z`. A time without a zone is taken as local."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def stamp_of(seconds: float) -> str:
    """The stamp of a Unix time."""
    whole, micro = divmod(round(seconds * 1_000_000), 1_000_000)
    return f"{_second(whole)}{micro:06d}Z"


@lru_cache(maxsize=16)
def _second(whole: int) -> str:
    return stamp(_EPOCH + timedelta(seconds=whole))[:20]


def moment(text: str) -> datetime:
    """The time that a stamp names."""
    return datetime.fromisoformat(text)


def shifted(text: str, seconds: float) -> str:
    return stamp(moment(text) + timedelta(seconds=seconds))
