"""Declaring a function as a tool."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Unpack, overload

from ledger._domain.result import ActionClass
from ledger._errors import ConfigurationError
from ledger._executor.tool_options import ToolOptions
from ledger._executor.tool_spec import specify


class Tool:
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
    isolation: str
    function: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise ConfigurationError(f"a tool must be a function, not {function!r}; options are keyword-only")
        self._spec = specify(function, options)
        self.__doc__ = function.__doc__
        vars(self).update({name: getattr(self._spec, name) for name in Tool.__annotations__})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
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
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declare a sync or async function as a tool. That grants nothing: only a policy does."""
    return (lambda function: Tool(function, **options)) if function is None else Tool(function, **options)
