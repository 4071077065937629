"""The runs of one agent session: one for the session, and a child for each sub-agent.

A source key names a stream of claims, whose latest says which run stands for it now. Hooks that race to start a
run write the same version of that stream, so one wins. A session that goes on after its end gets the next version.
"""

from ledger._domain.claims import SourceClaimed
from ledger._domain.ids import derived_id
from ledger._executor.executor import Executor
from ledger._gate.commands import StartRun
from ledger.adapters._hooks.flags import Flags, UsageError
from ledger.adapters._hooks.payload import Payload

_LONGEST_TASK = 64 * 1024


def _unexplained_key(action_id: str) -> str:
    return derived_id("hook-unexplained", action_id)


class AgentSession:
    def __init__(self, executor: Executor, flags: Flags, payload: Payload) -> None:
        session_id, agent_id = payload.text("session_id"), payload.text("agent_id")
        if session_id is None:
            raise UsageError("the payload on stdin has no session_id")
        self.executor, self.gate = executor, executor.gate
        self.vendor = flags.vendor
        self._agent = flags.agent or flags.vendor
        self._payload = payload
        self._root_key = derived_id("hook-session", flags.vendor, session_id)
        self.key = derived_id("hook-subagent", self._root_key, agent_id) if agent_id else self._root_key
        """The source key of the agent that this payload is about."""

    def claimed(self, key: str) -> list[str]:
        """The ids that have stood for a source key, oldest first."""
        return [event.subject_id for event in self.gate.store.stream(key) if isinstance(event, SourceClaimed)]

    async def note_unexplained(self, action_id: str) -> None:
        """Record that the agent has run this action, though it did not say how that ended."""
        await self.gate.runs.claim(_unexplained_key(action_id), action_id)

    def ran_unexplained(self, action_id: str) -> bool:
        return bool(self.claimed(_unexplained_key(action_id)))

    async def run(self) -> str:
        """The id of the open run of this payload's agent, started if there is none."""
        text = self._payload.text
        if self.key == self._root_key:
            return await self._open(self.key, self._agent, task=text("prompt"))
        root = await self._open(self._root_key, self._agent)
        return await self._open(self.key, text("agent_type") or "subagent", task=text("prompt"), parent=root)

    async def end_subagent(self) -> None:
        if self.key != self._root_key:
            for run_id in self.claimed(self.key)[-1:]:
                await self.gate.runs.finish(run_id, "completed")

    async def end(self) -> None:
        """Finish the session's run. Nobody said how a sub-agent that is still open ended."""
        for run_id in self.claimed(self._root_key)[-1:]:
            for child_id in self.gate.store.children(run_id):
                await self.gate.runs.finish(child_id, "unknown")
            await self.gate.runs.finish(run_id, "completed")

    async def _open(self, key: str, agent: str, *, task: str | None = None, parent: str | None = None) -> str:
        """The run gets no runner, since this process is about to exit, and the run goes on without it."""
        clean = self.gate.redactor.text
        found = {name: self._payload.text(name) for name in ("cwd", "session_id")}
        command = StartRun(
            agent=clean(agent),
            task=task and task[:_LONGEST_TASK],
            scope={name: clean(value[:4096]) for name, value in found.items() if value},
            parent=parent,
            provenance="observed",
            source_key=key,
        )
        return (await self.gate.runs.start(command)).run_id
