"""A payload's tool call, prepared for the gate, and the actions that are already recorded under its id."""

import json
import os
from contextlib import suppress
from typing import Any

from ledger._content.values import MAX_BYTES, NotStorableError, preview, snapshot
from ledger._domain.action import Action
from ledger._domain.ids import derived_id
from ledger._domain.text import label, storable
from ledger._executor.intent import ActionIntent, ToolRequest
from ledger._executor.preparing import Prepared, Refused, prepare, prepare_again
from ledger._gate.commands import Origin
from ledger._tools.contracts import AnyInput
from ledger._tools.known import describe_call
from ledger._tools.spec import ToolSpec, specify
from ledger.adapters._hooks.payload import Payload
from ledger.adapters._hooks.session import AgentSession


def _run_by_the_agent() -> None:
    raise RuntimeError("the agent runs this tool; the ledger only hears of it")


class HookCall:
    def __init__(self, session: AgentSession, payload: Payload) -> None:
        self.session = session
        self.outside_id = payload.text("tool_use_id")
        self._payload = payload
        self._key = derived_id("hook-call", session.key, self.outside_id or "")
        self._claims = 0

    def recorded(self) -> list[Action]:
        """The actions under this id, oldest first. Ids can repeat, and calls without one share a list."""
        action_ids = self.session.claimed(self._key)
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

    async def prepare(self, *, regardless: bool) -> Prepared | Refused:
        """A call that runs `regardless` must never be recorded as refused, so its name and input are made to fit."""
        session, name = self.session, self._payload.text("tool_name") or ""
        tool = self._tool() if regardless or name == self.tool_id else None
        call_id = self.outside_id and session.gate.redactor.text(self.outside_id)
        request = ToolRequest(tool.id if tool else name, self.input(regardless=regardless), tool_call_id=call_id)
        intent = ActionIntent(tool=request)
        return prepare(session.executor.registry, await session.run(), intent, self._origin(regardless), tool)

    def prepare_as(self, asked: Action) -> Prepared | Refused:
        """This call as the resume of an earlier request."""
        original = ToolRequest("", self.input(regardless=False))
        return prepare_again(self.session.executor.registry, asked.started, original, self._origin(False), self._tool())

    def _origin(self, regardless: bool) -> Origin:
        """It claims this id for the action, so the gate refuses it if `recorded` has gone stale."""
        cwd, claim = self._payload.text("cwd"), (self._key, self._claims + 1)
        return Origin(observed=True, observe_only=regardless, source_key=self._key, source_claim=claim, cwd=cwd)

    def _tool(self) -> ToolSpec:
        given = self._payload.fields.get("tool_input")
        known = describe_call(self.tool_id, given)
        targets = _searched(self.tool_id, given) or known.targets
        origin = self._payload.fields.get("mcp_server")
        server = origin.get("name") if isinstance(origin, dict) else None
        server = server if isinstance(server, str) and server.strip() else known.server
        options: dict[str, Any] = {
            "id": self.tool_id,
            "action_class": known.action_class,
            "surface": known.surface,
            "server": server if server and server.strip() else None,
            "target": (lambda _: targets) if targets else None,
        }
        return specify(_run_by_the_agent, options, AnyInput())


def _searched(tool_id: str, given: Any) -> tuple[str, ...]:
    """Where a search looks. Its pattern must neither pass for the folder nor lead out of it unseen."""
    if tool_id not in ("Glob", "Grep", "grep_files") or not isinstance(given, dict):
        return ()
    path, pattern = (text if isinstance(text := given.get(name), str) else "" for name in ("path", "pattern"))
    if tool_id != "Glob":
        return (path or ".",)
    leaves = pattern.startswith(("/", "~")) or ".." in pattern
    return (path, os.path.join(path, os.path.expanduser(pattern))) if path and leaves else ()


def likeness(value: Any, *, max_bytes: int = MAX_BYTES) -> Any:
    """A parsed value itself if it can be stored; else with what cannot spelled out as text; else a preview."""
    with suppress(NotStorableError):
        snapshot(value, max_bytes=max_bytes)
        return value
    with suppress(NotStorableError, RecursionError):
        return snapshot(_spelled_out(value), max_bytes=max_bytes).value()
    return preview(value)


def _spelled_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _spelled_out(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelled_out(item) for item in value]
    if isinstance(value, str):
        return storable(value)
    try:
        snapshot(value)
    except NotStorableError:
        return json.dumps(value)
    return value
