"""A payload's tool call, prepared for the gate, and the actions that are already recorded under its id."""

import os
from typing import Any

from ledger._content.values import likeness
from ledger._domain.action import Action
from ledger._domain.hooked import call_source
from ledger._domain.text import label
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import Prepared, Refused, prepare, prepare_again
from ledger._gate.commands import Origin
from ledger._tools.contracts import AnyInput
from ledger._tools.known import describe_call, runs_bash
from ledger._tools.spec import ToolSpec, specify
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession

_DESCRIBED = ("Bash", "PowerShell", "Monitor")
"""The agents' own shell tools. A model rewords their `description` when it tries again."""


def _run_by_the_agent() -> None:
    raise RuntimeError("the agent runs this tool; the ledger only hears of it")


class HookCall:
    def __init__(self, session: AgentSession, payload: Payload) -> None:
        self.session = session
        self.outside_id = payload.text("tool_use_id")
        self._payload = payload
        self._key = call_source(session.key, self.outside_id)
        self._claims = 0

    def recorded(self) -> list[Action]:
        """The actions under this id, oldest first. Ids can repeat, and calls without one share a list."""
        action_ids = self.session.gate.store.claimed(self._key)
        self._claims = len(action_ids)
        return [self.session.gate.store.action(action_id) for action_id in action_ids[-32:]]

    @property
    def tool_id(self) -> str:
        """As a call that runs regardless is recorded: any name is made fit to be an id."""
        name = self.session.gate.redactor.text(self._payload.text("tool_name") or "unknown")
        return label(name.replace(" ", "_"))

    def input(self, *, regardless: bool) -> Any:
        given = self._payload.fields.get("tool_input")
        given = {} if given is None else given if isinstance(given, dict) else {"input": given}
        return likeness(given) if regardless else given

    async def prepare(self, *, regardless: bool, retry_of: str | None = None) -> Prepared | Refused:
        """A call that runs `regardless` must never be recorded as refused, so its name and input are made to fit."""
        session, name = self.session, self._payload.text("tool_name") or ""
        tool = self._tool() if regardless or name == self.tool_id else None
        request = ToolRequest(tool.id if tool else name, self.input(regardless=regardless), tool_call_id=self._call_id)
        run_id = await session.run()
        intent = ActionIntent(tool=request, causes=session.goals(run_id))
        origin = self._origin(regardless)._replace(retry_of=retry_of)
        return self._placed(prepare(session.executor.registry, run_id, intent, origin, tool))

    def prepare_as(self, asked: Action) -> Prepared | Refused:
        """This call as the resume of an earlier request."""
        original = ToolRequest("", self.input(regardless=False), tool_call_id=self._call_id)
        registry = self.session.executor.registry
        return self._placed(prepare_again(registry, asked, original, self._origin(False), self._tool()))

    def _placed(self, prepared: Prepared | Refused) -> Prepared | Refused:
        if isinstance(prepared, Refused):
            return prepared
        # Without a folder in the payload it is this process's, which on a server says nothing.
        call = self.session.placed(prepared.call if self.session.is_here else prepared.call._replace(folder=None))
        return prepared._replace(call=call, command=prepared.command._replace(call=call))

    @property
    def _call_id(self) -> str | None:
        return self.outside_id and self.session.gate.redactor.text(self.outside_id)

    def _origin(self, regardless: bool) -> Origin:
        """It claims this id for the action, so the gate refuses it if `recorded` has gone stale."""
        given, tool_id = self._payload.fields.get("tool_input"), self.tool_id
        return Origin(
            observed=True,
            observe_only=regardless,
            source_key=self._key,
            source_claim=(self._key, self._claims + 1),
            cwd=self._payload.text("cwd"),
            bash=runs_bash(tool_id, given) and not self.session.tools.entry(tool_id),
            source_time=self.session.source_time,
            remarks=("description",) if tool_id in _DESCRIBED else (),
        )

    def _tool(self) -> ToolSpec:
        given = self._payload.fields.get("tool_input")
        known = describe_call(self.tool_id, given, tool=self.session.tools.find(self.tool_id, given))
        targets = _searched(self.tool_id, given, self.session.is_here) or known.targets
        origin = self._payload.fields.get("mcp_server")
        server = origin.get("name") if isinstance(origin, dict) else None
        if not (isinstance(server, str) and server.strip()) or "server" in self.session.tools.entry(self.tool_id):
            server = known.server
        options: dict[str, Any] = {
            "id": self.tool_id,
            "action_class": known.action_class,
            "surface": known.surface,
            "server": server if server and server.strip() else None,
            "target": (lambda _: targets) if targets else None,
        }
        return specify(_run_by_the_agent, options, AnyInput())


def _searched(tool_id: str, given: Any, is_here: bool) -> tuple[str, ...]:
    """Where a search looks. Its pattern must neither pass for the folder nor lead out of it unseen."""
    if tool_id not in ("Glob", "Grep", "grep_files") or not isinstance(given, dict):
        return ()
    path, pattern = (text if isinstance(text := given.get(name), str) else "" for name in ("path", "pattern"))
    if tool_id != "Glob":
        return (path or ".",)
    leaves = pattern.startswith(("/", "~")) or ".." in pattern
    if path and pattern.startswith("~") and not is_here:  # Only the agent's machine knows that home.
        return path, pattern, os.path.join(path, pattern)
    return (path, os.path.join(path, os.path.expanduser(pattern))) if path and leaves else ()
