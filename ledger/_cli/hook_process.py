"""A hook runs on every tool call of a coding agent, so its process skips all that only a long life needs.

Nearly all of its time is imports. Its budget needs both shortcuts here, and neither changes a result.
Each leans on a private name. If that name goes, the shortcut is not taken, and the hook is only slower.
"""

import dataclasses
import gc
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

_PLUGIN_LOADER = "pydantic.plugin._loader"
_COMPILER = "_create_fn"


def run(arguments: list[str]) -> NoReturn:
    gc.disable()
    take_shortcuts()
    from ledger.adapters._hooks import entry

    # The store is closed and the answer flushed. Taking the interpreter apart would only keep the agent waiting.
    os._exit(entry.main(arguments))


def take_shortcuts() -> None:
    sys.modules.setdefault(_PLUGIN_LOADER, _NoPlugins(_PLUGIN_LOADER))
    # These releases compile each method of each dataclass on its own. They get only security fixes, so the name stays.
    if sys.version_info < (3, 13) and (create := vars(dataclasses).get(_COMPILER)):
        vars(dataclasses)[_COMPILER] = partial(_compile_on_first_use, create)


class _NoPlugins(ModuleType):
    """Stands in for pydantic's plugin loader, which is slow to import even with plugins turned off.

    If another pydantic wants anything else from it, the real one answers.
    """

    def get_plugins(self, *_: object, **__: object) -> tuple[()]:
        return ()

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _compile_on_first_use(create: Callable[..., Any], name: str, *source: Any, **options: Any) -> Any:
    compiled = partial(create, name, *source, **options)
    if name == "__init__":  # Its signature is read.
        return compiled()
    compiled_once = cache(compiled)

    def method(*arguments: Any) -> Any:
        return compiled_once()(*arguments)

    method.__name__ = name
    return method
