"""A count or a position that a caller gave."""

from ledger._errors import ConfigurationError

_LARGEST = 2**63 - 1


def whole(value: object, name: str, *, least: int) -> int:
    """The number, or if it is more than a store can count, the most that one can."""
    if type(value) is not int or value < least:
        raise ConfigurationError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(value, _LARGEST - 1)
