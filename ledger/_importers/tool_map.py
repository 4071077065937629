"""A user's own table of tools, which comes before the well-known ones."""

import os
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from ledger._domain.known_tools import KnownTool, known_tool
from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError

_SETTINGS = ("action_class", "surface", "target", "server")


class ToolMap:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._entries: dict[str, dict[str, Any]] = {}
        if path is not None:
            try:
                self._entries = _entries(tomllib.loads(Path(path).read_text("utf-8-sig")))
            except OSError as error:
                raise ConfigurationError(f"{path}: {error.strerror}") from None
            except (ValueError, RecursionError) as error:
                raise ConfigurationError(f"{path}: {error}") from None

    def find(self, name: str, arguments: Any) -> KnownTool:
        """By its exact name, or else by the first glob that matches. What an entry leaves out stays as it is known."""
        globbed = (entry for pattern, entry in self._entries.items() if fnmatchcase(name, pattern))
        return known_tool(name, arguments)._replace(**self._entries.get(name, next(globbed, {})))


def _entries(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if set(document) != {"tools"} or not isinstance(document["tools"], dict):
        raise ValueError("it must hold only tables named [tools.NAME]")
    return {name: _entry(name, table) for name, table in document["tools"].items()}


def _entry(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"tools.{name} must be a table")
    for setting, value in table.items():
        if setting not in _SETTINGS:
            raise ValueError(f"tools.{name} has the unknown setting {setting!r}; it takes {', '.join(_SETTINGS)}")
        if not isinstance(value, str) or not value:
            raise ValueError(f"tools.{name}.{setting} must be text")
        if setting == "action_class" and value not in get_args(ActionClass):
            raise ValueError(f"tools.{name}.action_class must be one of {', '.join(get_args(ActionClass))}")
    if "target" in table:
        table["target_from"] = (table.pop("target"),)
    return table
