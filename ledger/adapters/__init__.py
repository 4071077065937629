"""Thin translations from the agents that people already run onto the one pipeline. Import each by its name."""

from ledger._lazy import attach as _attach

# Type checkers and editors read the same names from __init__.pyi.
__getattr__, __dir__, __all__ = _attach(
    __name__,
    {
        "_frameworks.runs": "using",
    },
)
