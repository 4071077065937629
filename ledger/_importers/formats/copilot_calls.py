"""How a call of Copilot CLI ended. A command counts as a `success` even if it failed or is still running."""

import re
from collections.abc import Iterator
from typing import Any

from ledger._domain.result import Ending
from ledger._importers.facts import Answered, Fact, Launched
from ledger._importers.formats.fields import mapping, name, text
from ledger._importers.scratch import Scratch

_SHELLS = ("bash", "powershell", "shell")
_POLLS = ("read_bash", "write_bash", "read_powershell", "write_powershell")
_STOPS = ("stop_bash", "stop_powershell")
_EXIT = re.compile(r"<[^<>]*(?:exited|completed) with exit code (-?\d+)>\s*\Z")
_RUNNING = re.compile(
    r"<command (?:started in (?:detached )?background with (?:shell|session)Id: (\S+?)\.?(?=\s|>)"
    r"|with (?:shell|session)Id: (\S+) (?:is still running|moved to background))[^<>]*>\s*\Z"
)
_AGENT_RUNNING = re.compile(r"Agent started in background with agent_id: (\S+?)\.?(?:\s|\Z)")
_REFUSED = re.compile(r"The user rejected this tool call|Permission denied and could not request|Denied by \w+ hook")
_STOPPED = re.compile(
    r"(?:The )?(?:operation|execution|tool execution) (?:was )?(?:aborted|cancell?ed|interrupted)", re.I
)


class CopilotCalls:
    """The calls of one agent."""

    def __init__(self, scratch: Scratch, run: tuple[str, ...]) -> None:
        self._scratch, self._run = scratch, run

    def _get(self, *key: str | None) -> str:
        return self._scratch.get("copilot", self._run, *key) or ""

    def _put(self, *key: str | None, value: str) -> None:
        self._scratch.put("copilot", self._run, *key, value=value)

    def open(self, ref: str, tool: str, arguments: Any) -> bool:
        """Whether it is news: a call is told when the model asks for it, and again when it starts."""
        if self._get("tool", ref):
            return False
        self._put("tool", ref, value=tool or "?")
        if tool in (*_POLLS, *_STOPS):
            self._put("polls", ref, value=name(*map(mapping(arguments).get, ("shellId", "sessionId"))) or "")
        return True

    def refuse(self, ref: str, line: int, time: str | None, why: str) -> Iterator[Fact]:
        """No result need follow a refusal."""
        if self._get("tool", ref) and not self._get("over", ref):
            self._put("over", ref, value="yes")
            yield Answered(ref=ref, status="denied", output=None, message=why, line=line, time=time)

    def complete(self, ref: str, data: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        tool, error, over = self._get("tool", ref), mapping(data.get("error")), self._get("over", ref)
        self._put("tool", ref, value="")
        self._put("over", ref, value="")
        if over or data.get("isUserRequested"):
            return
        output = mapping(data.get("result")).get("content", error.get("message"))
        said = text(error.get("message")) or text(output)
        found = _EXIT.search(said[-300:])
        code = name(mapping(data.get("shellExecution")).get("exitCode"), found and found[1])
        status: Ending = "failed" if tool in _SHELLS and code not in (None, "0") else "succeeded"
        if error or str(data.get("success")).lower() == "false":
            status = _failure(name(error.get("code")), said)
        elif running := _running(tool, said):
            self._put("launched", running, value=ref)
            yield Launched(ref, time)
            return
        elif tool in _STOPS:
            yield from self.end(self._get("polls", ref), "cancelled", said, line, time)
        elif tool in _POLLS and code:
            yield from self.end(self._get("polls", ref), "succeeded" if code == "0" else "failed", said, line, time)
        yield Answered(ref=ref, status=status, output=output, message=said, line=line, time=time)

    def end(self, job: str | None, status: Ending, said: str, line: int, time: str | None) -> Iterator[Fact]:
        """Of the call that launched this shell or agent, if it is still open."""
        if ref := self._get("launched", job):
            self._put("launched", job, value="")
            yield Answered(ref=ref, status=status, output=said, message=said, line=line, time=time)


def _running(tool: str, said: str) -> str | None:
    if tool in _SHELLS and (found := _RUNNING.search(said[-1000:])):
        return found[1] or found[2]
    return found[1] if tool == "task" and (found := _AGENT_RUNNING.match(said)) else None


def _failure(code: str | None, said: str) -> Ending:
    if code in ("denied", "rejected") or _REFUSED.match(said):
        return "denied"
    if code in ("aborted", "cancelled") or _STOPPED.match(said):
        return "cancelled"
    return "timed_out" if code == "timeout" else "failed"
