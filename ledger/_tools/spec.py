"""A tool as the pipeline sees it: checked options, contracts and a digest. Adapters make these for others' tools."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from ledger._domain.arguments import positive, required_text
from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError
from ledger._policy.protocol import ToolFacts
from ledger._tools.contracts import Contract, HintedInput, HintedOutput, SchemaContract, Signature, secret_fields
from ledger._tools.keys import fields_of
from ledger._tools.options import Compensation, Doubt, Retry, Sandbox, ToolOptions, real_paths


class ToolSpec(NamedTuple):
    """`ToolOptions` explains the options. An adapter binds one call's function with `_replace`."""

    function: Callable[..., Any]
    id: str
    name: str
    description: str
    input: Contract
    output: Contract | None
    context_parameter: str | None
    secret_fields: frozenset[str]
    digest: str
    """Changes when the description or a schema does."""
    server: str | None = None
    action_class: ActionClass = "write"
    surface: str | None = None
    target: str | Callable[[dict[str, Any]], Any] | None = None
    timeout_ms: int | None = None
    idempotent: bool = False
    key: str | None = None
    isolation: str | Sandbox = "thread"
    watch: tuple[str, ...] = ()
    hosted: bool = False
    """Its function only asks a process that is already in that sandbox, and outlives the call."""
    ready: Callable[[dict[str, Any]], Any] | None = None
    retry: Retry | None = None
    reconcile: Callable[[Doubt], Any] | None = None
    compensation: Compensation | None = None

    @property
    def sandbox(self) -> Sandbox | None:
        return self.isolation if isinstance(self.isolation, Sandbox) else None

    @property
    def watched(self) -> tuple[str, ...]:
        """The folders that are compared around each call."""
        folders = (*self.watch, *(self.sandbox.write if self.sandbox else ()))
        return () if self.action_class == "read" else tuple(dict.fromkeys(folders))

    @property
    def is_measured(self) -> bool:
        """A sandbox with nowhere to write is, too: it shows that nothing changed."""
        return isinstance(self.isolation, Sandbox) or bool(self.watch and self.action_class != "read")

    def offer(self) -> dict[str, Any]:
        """As a model is told of it."""
        return {"name": self.id, "description": self.description, "parameters": self.input.schema}

    def facts(self) -> ToolFacts:
        return ToolFacts(self.action_class, self.surface, self.server, self.input.schema)

    def targets(self, arguments: dict[str, Any]) -> tuple[str, ...]:
        if self.target is None:
            return ()
        found = arguments.get(self.target) if isinstance(self.target, str) else self.target(arguments)
        return () if found is None else tuple(map(str, found)) if isinstance(found, list | tuple) else (str(found),)


def specify(function: Callable[..., Any], options: Mapping[str, Any], input: Contract | None = None) -> ToolSpec:
    """Check a declaration. With `input`, the tool is someone else's, and the function's own hints are not read."""
    given = {name: value for name, value in options.items() if value is not None}
    tool_id = given.setdefault("id", getattr(function, "__name__", ""))
    given.setdefault("description", inspect.getdoc(function) or given.get("name", tool_id))
    given.setdefault("name", tool_id)
    output, context = None, None
    try:
        _check(function, given)
        given["watch"] = real_paths(given.get("watch", ()), "its watch")
        schemas = given.pop("input_schema", None), given.pop("output_schema", None)
        if input is None:
            input, output, context = _contracts(function, given.get("target"), given.get("key"), *schemas)
    except ConfigurationError as error:
        raise ConfigurationError(f"tool {tool_id!r}: {error}") from None
    shown = json.dumps([given["description"], input.schema, output and output.schema], sort_keys=True, default=str)
    return ToolSpec(
        function,
        input=input,
        output=output,
        context_parameter=context,
        secret_fields=frozenset(secret_fields(input.schema)),
        digest=hashlib.sha256(shown.encode()).hexdigest()[:32],
        **given,
    )


def _check(function: Callable[..., Any], given: dict[str, Any]) -> None:
    if unknown := given.keys() - ToolOptions.__annotations__.keys():
        raise ConfigurationError(f"there is no option {min(unknown)!r}")
    if not _is_word(given["id"]) or given["id"] == "<lambda>":
        raise ConfigurationError("its id must be 1 to 200 printable characters without spaces")
    for name in ("name", "description", "server", "surface"):
        if name in given:
            required_text(given[name], f"its {name}")
    if given.get("action_class", "write") not in (classes := get_args(ActionClass)):
        raise ConfigurationError(f"its action_class must be one of {', '.join(classes)}, not {given['action_class']!r}")
    if isinstance(isolation := given.get("isolation", "thread"), Sandbox):
        if isolation.write and given.get("action_class") == "read":
            raise ConfigurationError("it is a read, so its Sandbox can have no folders to write in")
    elif isolation not in ("thread", "process"):
        raise ConfigurationError(f"its isolation must be one of thread, process or a Sandbox, not {isolation!r}")
    if "key" in given:
        fields_of(given["key"])
    if "timeout_ms" in given:
        positive(given["timeout_ms"], "timeout_ms")
    for name, kind in (("idempotent", bool), ("retry", Retry), ("compensation", Compensation)):
        if name in given and not isinstance(given[name], kind):
            raise ConfigurationError(f"its {name} must be a {kind.__name__}, not {given[name]!r}")
    for name in ("ready", "reconcile"):
        if name in given and not callable(given[name]):
            raise ConfigurationError(f"its {name} must be a function, not {given[name]!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigurationError("a generator would do its work after the call had been recorded")


def _is_word(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= 200 and text.isprintable() and " " not in text


def _contracts(
    function: Callable[..., Any], target: object, key: object, input_schema: Any, output_schema: Any
) -> tuple[Contract, Contract | None, str | None]:
    """For the input and the output, and the name of the parameter that takes the context."""
    signature = Signature(function)
    input = HintedInput(signature) if input_schema is None else SchemaContract(input_schema)
    output: Contract | None = None
    if output_schema is not None:
        output = SchemaContract(output_schema)
    elif signature.hints.get("return", Any) is not Any:
        output = HintedOutput(signature.hints["return"])
    named = isinstance(target, str) and (signature.open or target in signature.parameters)
    if not (target is None or callable(target) or named):
        raise ConfigurationError(f"its target {target!r} is neither one of its parameters nor a function")
    for name in fields_of(key) if key and not signature.open else ():
        if name not in signature.parameters and name not in input.schema.get("properties", ()):
            raise ConfigurationError(f"its key names {name!r}, which is not one of its parameters")
    return input, output, signature.context
