"""Names and patterns that a caller gave."""

from collections.abc import Iterable

from ledger._domain.text import label
from ledger._errors import ConfigurationError


def named(name: object) -> str | None:
    """An agent, a tool or a task key, as an envelope holds it."""
    return None if name is None else label(str(name))


def several(given: object, name: str) -> list[str]:
    """One text or many."""
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(one, str) for one in found):
        raise ConfigurationError(f"{name} must be text or a list of text, not {given!r}")
    return list(map(str, found))
