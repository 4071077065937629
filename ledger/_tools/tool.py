"""Declaring a function as a tool, and the tools of one ledger."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, Generic, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from ledger._domain.arguments import positive
from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError
from ledger._tools.options import Sandbox, ToolOptions
from ledger._tools.spec import ToolSpec, specify

DEFAULT_TIMEOUT_MS = 30_000

# With these defaults a bare `Tool` is any tool, also to a strict type checker.
P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)


class Tool(Generic[P, R]):
    """A function that a ledger can govern, with what was declared of it. That cannot be changed.

    Calling it directly runs the function, ungoverned and unrecorded.
    """

    id: str
    name: str
    description: str
    server: str | None
    action_class: ActionClass
    surface: str | None
    target: str | Callable[[dict[str, Any]], Any] | None
    timeout_ms: int | None
    idempotent: bool
    key: str | None
    isolation: str | Sandbox
    watch: tuple[str, ...]
    function: Callable[P, R]

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise ConfigurationError(f"a tool must be a function, not {function!r}; options are keyword-only")
        self._spec = specify(function, options)
        self.__doc__, self.__wrapped__ = function.__doc__, function
        vars(self).update({name: getattr(self._spec, name) for name in Tool.__annotations__})

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.id}>"

    def __setattr__(self, name: str, value: object) -> None:
        # Setting `idempotent` here, say, would otherwise be accepted and mean nothing.
        if name in Tool.__annotations__ or name in ToolOptions.__annotations__:
            raise AttributeError(f"a tool cannot be changed; give {name} to @tool")
        super().__setattr__(name, value)

    @property
    def input_schema(self) -> dict[str, Any]:
        return deepcopy(self._spec.input.schema)

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return deepcopy(self._spec.output.schema) if self._spec.output else None


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declare a sync or async function as a tool. That grants nothing: only a policy does."""
    return (lambda function: Tool(function, **options)) if function is None else Tool(function, **options)


class Registry:
    def __init__(
        self, tools: Iterable[Tool | Callable[..., Any]], timeout_ms: int, tool_timeouts_ms: Mapping[str, int] | None
    ) -> None:
        self._default = positive(timeout_ms, "timeout_ms")
        if not isinstance(tool_timeouts_ms, Mapping | None):
            raise ConfigurationError("tool_timeouts_ms must be a mapping from tool ids to milliseconds")
        self._overrides = {
            tool_id: positive(limit, f"tool_timeouts_ms[{tool_id!r}]")
            for tool_id, limit in (tool_timeouts_ms or {}).items()
        }
        self.tools: dict[str, ToolSpec] = {}
        if not isinstance(tools, Iterable):
            raise ConfigurationError("tools must be a list of tools")
        for given in tools:
            tool = (given if isinstance(given, Tool) else Tool(given))._spec
            if tool.id in self.tools:
                raise ConfigurationError(f"duplicate tool id {tool.id!r}: each tool needs its own")
            self.tools[tool.id] = tool
        # A ledger with no tools of its own serves an adapter, whose tools are not known yet.
        if self.tools and (unknown := self._overrides.keys() - self.tools.keys()):
            raise ConfigurationError(f"tool_timeouts_ms names {min(unknown)!r}, which is not a registered tool")

    def timeout_ms(self, tool: ToolSpec) -> int:
        return self._overrides.get(tool.id) or tool.timeout_ms or self._default
