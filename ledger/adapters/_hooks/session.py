"""The runs of one agent session: one for the session, and a child for each sub-agent.

A source key names a stream of claims, whose latest says which run stands for it now. Hooks that race to start a
run write the same version of that stream, so one wins. A session that goes on after its end gets the next version.
"""

from contextlib import suppress

from ledger import _clock as clock
from ledger._api.starting import run_started
from ledger._domain.claims import SourceClaimed
from ledger._domain.ids import derived_id
from ledger._domain.run import RunEnding, RunStarted
from ledger._errors import ConflictError
from ledger._executor.services import Services
from ledger.adapters._hooks.flags import Flags, UsageError
from ledger.adapters._hooks.payload import Payload

_LONGEST_TASK = 64 * 1024


def claim(key: str, version: int, subject_id: str) -> SourceClaimed:
    return SourceClaimed(originator_id=key, originator_version=version, timestamp=clock.now(), subject_id=subject_id)


def _unexplained_key(action_id: str) -> str:
    return derived_id("hook-unexplained", action_id)


class Session:
    def __init__(self, services: Services, flags: Flags, payload: Payload) -> None:
        session_id, agent_id = payload.text("session_id"), payload.text("agent_id")
        if session_id is None:
            raise UsageError("the payload on stdin has no session_id")
        self.services = services
        self.vendor = flags.vendor
        self._agent = flags.agent or flags.vendor
        self._payload = payload
        self._root_key = derived_id("hook-session", flags.vendor, session_id)
        self.key = derived_id("hook-subagent", self._root_key, agent_id) if agent_id else self._root_key
        """The source key of the agent that this payload is about."""

    def claimed(self, key: str) -> list[str]:
        """The ids that have stood for a source key, oldest first."""
        return [event.subject_id for event in self.services.store.stream(key) if isinstance(event, SourceClaimed)]

    def note_unexplained(self, action_id: str) -> None:
        """Record that the agent has run this action, though it did not say how that ended."""
        with suppress(ConflictError):
            self.services.journal.append([claim(_unexplained_key(action_id), 1, action_id)])

    def ran_unexplained(self, action_id: str) -> bool:
        return bool(self.claimed(_unexplained_key(action_id)))

    def run(self) -> RunStarted:
        """The open run of this payload's agent, started if there is none."""
        text = self._payload.text
        if self.key == self._root_key:
            return self._open(self.key, self._agent, task=text("prompt"))
        root = self._open(self._root_key, self._agent)
        return self._open(self.key, text("agent_type") or "subagent", task=text("prompt"), parent=root.run_id)

    def end_subagent(self) -> None:
        if self.key != self._root_key:
            for run_id in self.claimed(self.key)[-1:]:
                self._finish(run_id, "completed")

    def end(self) -> None:
        """Finish the session's run. Nobody said how a sub-agent that is still open ended."""
        for run_id in self.claimed(self._root_key)[-1:]:
            for child_id in self.services.store.children(run_id):
                self._finish(child_id, "unknown")
            self._finish(run_id, "completed")

    def _open(self, key: str, agent: str, *, task: str | None = None, parent: str | None = None) -> RunStarted:
        while True:
            runs = self.claimed(key)
            if runs and not (state := self.services.store.run(runs[-1])).finished:
                return state.started
            started = run_started(
                self.services,
                agent=self.services.redaction.text(agent),
                task=task and task[:_LONGEST_TASK],
                scope=self._scope(),
                parent=parent,
                provenance="observed",
                source_key=key,
                runner=None,  # This process is about to exit, and the run goes on without it.
            )
            with suppress(ConflictError):
                self.services.journal.append([started, claim(key, len(runs) + 1, started.run_id)])
                return started

    def _scope(self) -> dict[str, str]:
        found = {name: self._payload.text(name) for name in ("cwd", "session_id")}
        return {name: self.services.redaction.text(value[:4096]) for name, value in found.items() if value}

    def _finish(self, run_id: str, status: RunEnding) -> None:
        from ledger._api.run import Run  # Not needed on each call.

        state = self.services.store.run(run_id)
        if not state.finished:
            Run(self.services, state.started).finish(status)
