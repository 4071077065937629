"""Copilot CLI's `events.jsonl`. The events of its sub-agents stand among its own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.facts import Asked, Called, Described, Ended, Fact, Instructed, LoggedRun, Said
from ledger._importers.formats.copilot_calls import CopilotCalls
from ledger._importers.formats.copilot_usage import CopilotUsage
from ledger._importers.formats.counts import miscounted
from ledger._importers.formats.fields import items, mapping, name, text, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch


class Copilot(Reader):
    name = "copilot-cli"
    _root: LoggedRun
    _current: LoggedRun
    _usage: CopilotUsage

    def __init__(self, path: Path, scratch: Scratch) -> None:
        super().__init__(path, scratch)
        self._cwd: str | None = None
        self._model: str | None = None
        self._prompt: Asked | None = None
        """As a hook got it. It counts only if no message follows that has it too."""

    @staticmethod
    def recognises(value: Any) -> bool:
        event = mapping(value)
        return event.get("type") == "session.start" and "sessionId" in mapping(event.get("data"))

    def read(self, record: Record) -> Iterator[Fact]:
        event, line = record.value, record.line
        kind, data, time = event["type"], mapping(event.get("data")), time_of(event.get("timestamp"))
        own = name(event.get("id"))
        yield from self._begin(data, line, time) if self.recognises(event) else self._enter(event, data, line, time)
        calls, ref = CopilotCalls(self.scratch, self._current.key), name(data.get("toolCallId")) or ""
        match kind:
            case "session.start" | "session.resume" | "session.context_changed":
                context = mapping(data.get("context", data))
                self._cwd = name(context.get("cwd"), self._cwd)
                self._model = name(data.get("selectedModel"), self._model)
                yield Described(cwd=self._cwd, branch=name(context.get("branch")))
            case "session.model_change":
                self._model = name(data.get("newModel"))
            case "system.message" if said := text(data.get("content")):
                yield Instructed(said, time, "system")
            case "hook.start" if data.get("hookType") == "userPromptSubmitted":
                request = text(mapping(data.get("input")).get("prompt"))
                self._prompt = Asked(request, time, own) if request else None
            case "user.message":
                self._prompt = None
                source = str(data.get("source"))
                injected = data.get("isAutopilotContinuation") or source.startswith(("skill", "system"))
                if not injected and (request := text(data.get("content"))):
                    yield Asked(request, time, own)
            case "assistant.message":
                yield from self._reply(data, calls, own, line, time)
            case "tool.execution_start":
                yield from self._call({**data, "name": data.get("toolName")}, calls, None, line, time)
            case "permission.completed" if str(why := mapping(data.get("result")).get("kind")).startswith("denied"):
                yield from calls.refuse(ref, line, time, text([why, data["result"].get("feedback")]))
            case "tool.execution_complete":
                yield from calls.complete(ref, data, line, time)
            case "system.notification":
                yield from _notified(calls, mapping(data.get("kind")), text(data.get("content")), line, time)
            case "session.task_complete" | "subagent.completed":
                yield Ended("cancelled" if data.get("cancelled") else "completed", time)
            case "subagent.failed":
                yield Ended("failed", time)
            case "abort" | "session.error":
                yield Ended(None)
            case "session.shutdown":
                yield from miscounted(data.get("modelMetrics"), line)
                yield from self._usage.shutdown(data, own, time)
            case "session.usage_record":
                usage = mapping(data.get("usage"))
                yield from miscounted(usage, line)
                yield from self._usage.response(usage, own, name(usage.get("model"), self._model), time)

    def _begin(self, data: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        session, version = name(data["sessionId"]) or digest(time), name(data.get("copilotVersion"))
        time = time_of(data.get("startTime")) or time
        self._root = LoggedRun(key=(self.name, session), agent=self.name, version=version, time=time, line=line)
        self._current, self._cwd, self._prompt, self._usage = self._root, None, None, CopilotUsage(session)
        yield self._root
        yield Described(outside_id=session)

    def _enter(self, event: dict[str, Any], data: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        """A sub-agent is known by the call that launched it."""
        root, agent = self._root, name(event.get("agentId"))
        about_one = event["type"] in ("subagent.started", "subagent.completed", "subagent.failed")
        call = name(data.get("toolCallId" if about_one else "parentToolCallId"))
        if agent and call:
            self.scratch.put("copilot agent", agent, value=call)
        elif agent:
            call = self.scratch.get("copilot agent", agent)
        run = root
        if call := call or agent:
            above = self.scratch.get("copilot caller", call)
            parent = (*root.key, above) if above else root.key
            run = replace(root, key=(*root.key, call), parent=parent, launched_by=call, time=time, line=line)
        if run.key != self._current.key:
            self._current = run
            yield run

    def _reply(
        self, data: dict[str, Any], calls: CopilotCalls, own: str | None, line: int, time: str | None
    ) -> Iterator[Fact]:
        if self._prompt:
            yield self._prompt
        self._prompt, own = None, name(data.get("messageId"), own)
        if thought := text(data.get("reasoningText")):
            yield Said(thought, time, own and f"{own} thought", thinking=True)
        if said := text(data.get("content")):
            yield Said(said, time, own)
            yield Ended(None if data.get("phase") == "commentary" else "completed", time)
        yield from miscounted({"outputTokens": data.get("outputTokens")}, line)
        yield from self._usage.response(data, own, name(data.get("model"), self._model), time)
        for request in map(mapping, items(data.get("toolRequests"))):
            yield from self._call(request, calls, own, line, time)

    def _call(
        self, request: dict[str, Any], calls: CopilotCalls, turn: str | None, line: int, time: str | None
    ) -> Iterator[Fact]:
        own, tool = name(request.get("toolCallId")), name(request.get("name")) or ""
        arguments = unpacked(request.get("arguments"))
        if (server := name(request.get("mcpServerName"))) and (served := name(request.get("mcpToolName"))):
            tool = f"mcp__{server}__{served}"
        if calls.open(own or "", tool, arguments):
            if caller := self._current.launched_by:
                self.scratch.put("copilot caller", own, value=caller)
            yield Called(
                ref=own or "",
                call_id=own,
                tool=tool,
                arguments=arguments,
                line=line,
                time=time,
                turn=turn,
                cwd=self._cwd,
            )


def _notified(calls: CopilotCalls, about: dict[str, Any], said: str, line: int, time: str | None) -> Iterator[Fact]:
    if about.get("type") == "shell_completed" and (code := name(about.get("exitCode"))):
        yield from calls.end(name(about.get("shellId")), "succeeded" if code == "0" else "failed", said, line, time)
    elif about.get("type") == "agent_completed":
        done = about.get("status") == "completed"
        yield from calls.end(name(about.get("agentId")), "succeeded" if done else "failed", said, line, time)
