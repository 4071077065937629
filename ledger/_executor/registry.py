"""The tools of one ledger, and their time limits."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ledger._domain.arguments import positive
from ledger._errors import ConfigurationError
from ledger._executor.tool_spec import ToolSpec
from ledger._executor.tools import Tool

DEFAULT_TIMEOUT_MS = 30_000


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
