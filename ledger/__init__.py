"""Govern an agent's tool calls, and keep a durable record of them. `projections` reads that record."""


def __getattr__(name: str) -> object:
    """The public names are those of __init__.pyi, and each is imported when it is first used.

    So is the loader: a coding agent takes a crashed hook for an allow, so nothing may fail to import before a hook
    has reached its own error handling.
    """
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import lazy_loader

    load, _, names = lazy_loader.attach_stub(__name__, __file__)
    return names if name == "__all__" else load(name)


def __dir__() -> object:
    return __getattr__("__all__")
