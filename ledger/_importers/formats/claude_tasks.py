"""Claude Code's calls that go on in the background, and the later records that tell how they ended."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._domain.result import Ending
from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Called, Fact, Launched, LoggedRun
from ledger._importers.formats.fields import mapping, name, text
from ledger._importers.scratch import Scratch

# A sub-agent gets its notifications under a warning that they are not the user's words.
NOTIFICATION = re.compile(r"\s*(?:\[SYSTEM NOTIFICATION[^<]*)?<(?:task|agent|bash)-notification>")
_TAG = re.compile(r"<([\w-]{1,20})>([^<]*)")
# A sub-agent's records have no details, only these words. They follow what the command has printed so far.
_COMMAND_LAUNCHED = re.compile(
    r"(?m)^Command (?:running in background|was manually backgrounded by user|did not complete within its|exceeded the)"
    r"[^\n]{0,200}?\bID: (\w+)"
)
_LAUNCHED = {
    "Bash": _COMMAND_LAUNCHED,
    "PowerShell": _COMMAND_LAUNCHED,
    **dict.fromkeys(("Task", "Agent"), re.compile(r"\AAsync agent launched successfully[^\n]*\nagentId: (\w+)")),
}
POLLS = ("TaskOutput", "BashOutput", "AgentOutputTool")
STOPS = ("TaskStop", "KillShell", "KillBash")
_ENDINGS: dict[str | None, Ending] = {
    "completed": "succeeded",
    "failed": "failed",
    "killed": "cancelled",
    "stopped": "cancelled",
}


def _tags(words: str) -> dict[str, str]:
    """The first of each name. Those further on may be in what the task printed."""
    opening = re.split("<(?:output|stdout|stderr|result|event)>", words, maxsplit=1)[0]
    return dict(reversed(_TAG.findall(opening)))


def _launched(call: Called, result: Answered, details: dict[str, Any]) -> str | None:
    if details.get("status") == "async_launched" or call.tool == "Monitor":
        return name(details.get("agentId"), details.get("taskId"))
    if details:
        return name(details.get("backgroundTaskId"))
    found = _LAUNCHED[call.tool].search(result.message) if call.tool in _LAUNCHED else None
    return found[1] if found else None


class Tasks:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def answer(self, run: LoggedRun, call: Called, result: Answered, details: dict[str, Any]) -> Iterator[Fact]:
        """What a call's result means, for it and for the task that it asked about."""
        if result.status != "succeeded":
            yield result
        elif task := _launched(call, result, details):
            yield Launched(call.ref, result.time)
            self._scratch.put("task", task, value=(run, call.ref))
            # A quick task is reported done before its launch is.
            if early := self._scratch.get("task ended", task):
                yield from self._end(task, early)
                self._scratch.put("task ended", task, value=False)
        else:
            yield result
            yield from self._asked_about(call, replace(result, ref=""), details)
        yield run

    def _asked_about(self, call: Called, result: Answered, details: dict[str, Any]) -> Iterator[Fact]:
        asked = mapping(call.arguments)
        task = name(*map(asked.get, ("task_id", "bash_id", "shell_id", "agentId")))
        if task and call.tool in STOPS:
            yield from self._end(task, replace(result, status="cancelled"))
        elif task and call.tool in POLLS:
            told = mapping(details.get("task")) or details or mapping(unpacked(result.message)) or _tags(result.message)
            if status := _ENDINGS.get(name(told.get("status"))):
                yield from self._end(task, replace(result, status=status))

    def notified(self, words: str, line: int, time: str | None) -> Iterator[Fact]:
        """Any other text gives nothing."""
        if NOTIFICATION.match(words):
            tags = {key.replace("-", "_"): value for key, value in _tags(words).items()}
            yield from self.reported({**tags, "output": words}, line, time)

    def reported(self, report: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        task = name(*map(report.get, ("task_id", "agent_id", "shell_id")))
        if task and (status := _ENDINGS.get(name(report.get("status")))):
            ref, summary = name(report.get("tool_use_id")) or "", text(report.get("summary"))
            output = report.get("output", summary)
            yield from self._end(
                task, Answered(ref=ref, status=status, output=output, message=summary, line=line, time=time)
            )

    def _end(self, task: str, end: Answered) -> Iterator[Fact]:
        """An end is told several times. The first counts."""
        launch = self._scratch.get("task", task)
        if launch is None:
            self._scratch.put("task ended", task, value=end)
        elif launch:
            run, ref = launch
            if end.ref in ("", ref):
                self._scratch.put("task", task, value=False)
                yield run
                yield replace(end, ref=ref)
