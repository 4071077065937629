"""A package's public names, each imported when it is first used.

A hook must reach its own error handling before anything can fail to import, because a coding agent takes a crashed
hook for an allow. And a command should pay only for what it uses.
"""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def attach(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """The package's `__getattr__`, `__dir__` and `__all__`. `homes` gives each module's names, between spaces."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = getattr(import_module(f"{package}.{home_of[name]}"), name)
        setattr(sys.modules[package], name, found)
        return found

    return load, lambda: sorted(home_of), sorted(home_of)
