"""Stamps: UTC times as fixed-width text, so that text order is time order."""

from datetime import UTC, datetime, timedelta


def stamp(moment: datetime) -> str:
    """For example `2026-01-01T12:00:00.000000Z`. A time without a zone is taken as local."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def moment(text: str) -> datetime:
    """The time that a stamp names."""
    return datetime.fromisoformat(text)


def shifted(text: str, seconds: float) -> str:
    return (datetime.fromisoformat(text[:-1]) + timedelta(0, seconds)).isoformat("T", "microseconds") + "Z"
