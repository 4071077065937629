"""Checking what a caller passed in. Each returns the value, or raises an error that names it."""

from ledger._errors import ConfigurationError

MAX_MILLISECONDS = 10 * 365 * 24 * 3600 * 1000


def required_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ConfigurationError(f"{what} must be non-empty text, not {value!r}")
    return value


def positive(value: object, what: str) -> int:
    """A count, or a span of milliseconds. True is an int to Python, but not to us."""
    if type(value) is not int or not 0 < value <= MAX_MILLISECONDS:
        raise ConfigurationError(f"{what} must be a positive integer, at most {MAX_MILLISECONDS}, not {value!r}")
    return value


def finite_score(score: object) -> float | None:
    if score is None:
        return None
    if not isinstance(score, int | float) or not abs(score) < 1e308:
        raise ConfigurationError(f"a score must be a finite number, not {score!r}")
    return float(score)
