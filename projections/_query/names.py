"""An agent, a tool or a task key to filter by."""

from ledger._domain.text import label


def named(name: object) -> str | None:
    """The name as an envelope holds it."""
    return None if name is None else label(str(name))
