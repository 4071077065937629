"""A tool as a server lists it, and as the pipeline knows it."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError
from ledger._json_schema import alternatives
from ledger._tools.contracts import AnyInput, Contract, SchemaContract, secret_fields
from ledger._tools.spec import ToolSpec, specify
from ledger.adapters._mcp.wire import part

SURFACE = "mcp"
_DESCRIBED_BY = ("title", "description", "inputSchema", "outputSchema", "annotations")
_COMMAND = re.compile(r"command|cmd")
_PLACE = re.compile(
    r"(\w+_)?(path|file|filename|dir|directory|folder)s?|[a-z]\w*(Path|File|Dir|Directory|Folder)s?"
    r"|filepath|source|src|destination|dest|dst|url|uri"
)


class Listed:
    def __init__(self, entry: dict[str, Any]) -> None:
        self.entry = entry
        self.name: str = entry["name"]
        self.schema = part(entry, "inputSchema")

    @cached_property
    def digest(self) -> str:
        """Of all that the model or the policy is told about the tool."""
        text = json.dumps([self.entry.get(key) for key in _DESCRIBED_BY], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    @property
    def suggested_class(self) -> ActionClass:
        hints = part(self.entry, "annotations")
        if hints.get("readOnlyHint") is True:
            return "read"
        return "delete" if hints.get("destructiveHint") is True else "write"

    def tool(self, function: Callable[..., Any], server: str, *, trusted: bool, enforcing: bool) -> ToolSpec:
        """For one call, which brings the function that forwards it."""
        options = {
            "id": SURFACE,
            "server": server,
            "surface": SURFACE,
            "action_class": self.suggested_class if trusted else "write",
            "target": partial(_targets, self._declared),
        }
        tool = specify(function, options, AnyInput())
        # A server's names may hold spaces, which ours may not, and its secrets stay secret when nothing is checked.
        tool = tool._replace(id=self.name, name=self.name, digest=self.digest, secret_fields=self._secret_fields)
        return tool._replace(input=self._contract) if enforcing else tool

    @cached_property
    def _contract(self) -> Contract:
        """Built on first use, since checking every schema of a large server would hold up the first call."""
        with suppress(ConfigurationError, TypeError, AttributeError, RecursionError):
            return SchemaContract(self.schema)
        return AnyInput()  # A schema that we cannot read is left to the server to apply.

    @cached_property
    def _declared(self) -> list[str]:
        return [name for shape in alternatives([self.schema], self.schema) for name in part(shape, "properties")]

    @cached_property
    def _secret_fields(self) -> frozenset[str]:
        names: set[str] = set()
        with suppress(TypeError, RecursionError):
            names.update(secret_fields(self.schema))
        return frozenset(names)


def _targets(declared: list[str], arguments: dict[str, Any]) -> list[str]:
    # The schema picks the arguments. If the call did, a made-up one could stand in for the real target.
    names = declared or list(arguments)
    commands = [name for name in names if _COMMAND.fullmatch(name)]
    places = [] if declared and commands else [name for name in names if _PLACE.fullmatch(name)]
    repository = arguments.get("repo_path") if "repo_path" in names else None
    found = []
    for name in dict.fromkeys(commands + places):
        given = arguments.get(name)
        words = [word for word in (given if isinstance(given, list) else [given]) if isinstance(word, str)]
        if name in commands and isinstance(given, list):
            found.append(shlex.join(words))
        elif name == "files" and isinstance(repository, str):
            found += [os.path.join(repository, word) for word in words]
        else:
            found += words
    return found
