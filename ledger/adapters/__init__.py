"""Thin translations from the agents that people already run onto the one pipeline. Import each by its name."""

__all__ = ["using"]


def __getattr__(name: str) -> object:
    # A hook comes through this package before it has reached its own error handling, so nothing is imported above.
    if name != "using":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ledger.adapters._frameworks.runs import using

    return using


def __dir__() -> list[str]:
    return __all__
