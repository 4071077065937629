"""A tool as a server lists it, and as the pipeline knows it."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from ledger._content.values import snapshot
from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError
from ledger._json_schema import alternatives
from ledger._tools.contracts import AnyInput, BreachError, Contract, SchemaContract, secret_fields
from ledger._tools.spec import ToolSpec, specify
from ledger._tools.targets import COMMAND, guessed_targets
from ledger.adapters._mcp.wire import part

SURFACE = "mcp"
_DESCRIBED_BY = ("title", "description", "inputSchema", "outputSchema", "annotations")
_UNREADABLE = (ConfigurationError, TypeError, AttributeError, RecursionError)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DELETING = {"delete", "del", "remove", "rm", "rmdir", "unlink", "erase", "purge", "destroy", "drop", "trash", "wipe"}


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

    @property
    def recorded_class(self) -> ActionClass:
        """Servers call overwriting destructive too, so only a tool whose name says so is taken to delete."""
        deletes = any(word.lower() in _DELETING for word in _WORD.findall(self.name))
        return "write" if self.suggested_class == "delete" and not deletes else self.suggested_class

    def promises(self, structured: Any) -> bool:
        """Whether a result with this structured content meets the tool's output schema, if it has one."""
        if not isinstance(schema := self.entry.get("outputSchema"), dict):
            return True
        with suppress(BreachError, *_UNREADABLE):
            SchemaContract(schema).check(structured, snapshot(structured))
            return structured is not None
        return False

    def tool(
        self, function: Callable[..., Any], server: str, mapped: Mapping[str, Any], *, trusted: bool, enforcing: bool
    ) -> ToolSpec:
        """For one call, which brings the function that forwards it. `mapped` is its entry in the user's tool map."""
        options = {
            "id": SURFACE,
            "server": server,
            "surface": mapped.get("surface", SURFACE),
            "action_class": mapped.get("action_class", self.recorded_class if trusted else "write"),
            "target": self._target(mapped.get("target")),
            "key": mapped.get("key") if enforcing else None,
        }
        tool = specify(function, options, AnyInput())
        # A server's names may hold spaces, which ours may not, and its secrets stay secret when nothing is checked.
        tool = tool._replace(id=self.name, name=self.name, digest=self.digest, secret_fields=self._secret_fields)
        return tool._replace(input=self._contract) if enforcing else tool

    def _target(self, mapped: str | None) -> str | Callable[[dict[str, Any]], list[str]]:
        # An argument that the tool does not take could be made up, to stand in for the real target.
        if mapped is None or (self._declared and mapped not in self._declared):
            return partial(guessed_targets, self._declared)
        return partial(guessed_targets, [mapped]) if COMMAND.fullmatch(mapped) else mapped

    @cached_property
    def _contract(self) -> Contract:
        """Built on first use, since checking every schema of a large server would hold up the first call."""
        with suppress(*_UNREADABLE):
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
