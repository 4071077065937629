"""Checking the names, patterns and numbers that a caller gave."""

from collections.abc import Iterable

from ledger._domain.text import label
from ledger._errors import ConfigurationError

_LARGEST = 2**63 - 2


def named(name: object) -> str | None:
    """An agent, a tool or a task key, as an envelope holds it."""
    return None if name is None else label(str(name))


def several(given: object, name: str) -> list[str]:
    """One text or many."""
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(one, str) for one in found):
        raise ConfigurationError(f"{name} must be text or a list of text, not {given!r}")
    return list(map(str, found))


def whole(value: object, name: str, *, least: int) -> int:
    """The number, or if it is more than a store can count, the most that one can."""
    if type(value) is not int or value < least:
        raise ConfigurationError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(value, _LARGEST)


def bound(value: object, name: str) -> int | None:
    """A limit or a position from 1 on, or None for no bound."""
    return None if value is None else whole(value, name, least=1)
