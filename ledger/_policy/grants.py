"""The simplest policy: which agent may call which tool."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ledger._errors import ConfigurationError
from ledger._policy.protocol import Decision, PolicyRequest

_GRANTED = Decision.allow("granted")


class Grants:
    """Allows exactly the listed tool ids to each agent. Names are literal: use `Rules` for globs."""

    def __init__(self, grants: Mapping[str, Iterable[str]]) -> None:
        if not isinstance(grants, Mapping):
            raise ConfigurationError("Grants takes a mapping from each agent's name to a list of tool ids")
        self._grants: dict[str, frozenset[str]] = {}
        for agent, tools in grants.items():
            listed: list[Any] = list(tools) if isinstance(tools, Iterable) and not isinstance(tools, str) else [None]
            if not isinstance(agent, str) or not all(isinstance(tool, str) for tool in listed):
                raise ConfigurationError(
                    f"Grants needs an agent's name and a list of tool ids, not {agent!r}: {tools!r}"
                )
            self._grants[agent] = frozenset(listed)
        self.text = json.dumps({"grants": {agent: sorted(ids) for agent, ids in sorted(self._grants.items())}})

    def decide(self, request: PolicyRequest) -> Decision:
        if request.tool_id in self._grants.get(request.agent, ()):
            return _GRANTED
        return Decision.deny("not_granted", message=f"agent {request.agent!r} is not granted {request.tool_id!r}")
