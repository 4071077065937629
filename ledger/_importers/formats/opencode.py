"""OpenCode's sessions: as `opencode export` and `run --format json` print them, or as they come from its store."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._domain.result import Effect, Ending
from ledger._domain.speech import Tokens
from ledger._importers.facts import (
    Answered,
    Asked,
    Called,
    Described,
    Ended,
    Fact,
    Instructed,
    Launched,
    LoggedRun,
    Said,
    Used,
)
from ledger._importers.formats.counts import counts, microseconds, miscounted
from ledger._importers.formats.fields import items, keyword, mapping, name, text, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.records import Record, line_of

_REFUSED = re.compile(
    r"(?:Error: )?The user (?:rejected permission|has specified a rule which prevents|dismissed this)"
)
_STOPPED = re.compile(r"(?:Error: )?(?:Tool execution (?:aborted|was interrupted)|Cancelled\Z)")
_TURNED_DOWN = re.compile(
    r"(?:Error: )?(?:The \S+ tool was called with invalid arg|Model tried to call unavailable tool)"
)
_REMARK = re.compile(r"<(bash|shell)_metadata>\n((?:(?!<\1_metadata>).)*)</\1_metadata>\s*\Z", re.DOTALL)


def is_child(value: Any) -> bool:
    return _is_session(mapping(value)) and bool(value["info"].get("parentID"))


def _is_session(record: dict[str, Any]) -> bool:
    info, messages = mapping(record.get("info")), record.get("messages")
    if not ("id" in info and isinstance(messages, list)):
        return False
    return "parts" in mapping(messages[0]) if messages else "directory" in info


class OpenCode(Reader):
    name = "opencode"
    _session: LoggedRun | None = None
    _cwd: str | None = None

    @staticmethod
    def recognises(value: Any) -> bool:
        record = mapping(value)
        printed = "sessionID" in record and "type" in record and ("part" in record or "error" in record)
        return printed or _is_session(record)

    def continues(self, value: Any) -> bool:
        return "sessionID" in mapping(value) or {"info", "parts"} <= mapping(value).keys()

    def read(self, record: Record) -> Iterator[Fact]:
        entry, line = record.value, record.line
        if "sessionID" in entry:
            time = time_of(entry.get("timestamp"))
            yield from self._enter({"id": entry["sessionID"]}, line, time)
            yield from self._part(mapping(entry.get("part")), {}, line, time)
            if entry.get("type") == "error":
                yield Ended("failed", time)
        elif "parts" in entry:
            yield from self._message(entry, line)
        else:
            yield from self._enter(entry["info"], line, _time(entry["info"], "created"))
            for message in map(mapping, entry["messages"]):
                yield from self._message(message, line_of(message, line))

    def _enter(self, info: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        key, parent = (self.name, name(info["id"]) or ""), name(info.get("parentID"))
        if self._session is None or self._session.key != key:
            version, self._cwd = name(info.get("version")), name(info.get("directory"))
            above = (self.name, parent) if parent else None
            self._session = LoggedRun(key=key, agent=self.name, version=version, time=time, parent=above, line=line)
            yield self._session
            yield Described(cwd=self._cwd, outside_id=key[1] or None)

    def _message(self, message: dict[str, Any], line: int) -> Iterator[Fact]:
        info, parts = mapping(message.get("info")), [*map(mapping, items(message.get("parts")))]
        own, time, over = name(info.get("id")), _time(info, "created"), _time(info, "completed")
        if keyword(info.get("role")) == "user":
            if system := text(info.get("system")):
                yield Instructed(system, time, "system")
            typed = [part for part in parts if not (part.get("synthetic") or part.get("ignored"))]
            if request := text([part.get("prompt") if part.get("type") == "subtask" else part for part in typed]):
                yield Asked(request, time, own)
            return
        for part in parts:
            yield from self._part(part, info, line_of(part, line), time)
        if not any(part.get("type") == "step-finish" for part in parts):
            yield from _usage(info, own, info, line, time)
        if info.get("error"):
            yield Ended(None)
        elif info.get("finish") == "stop" and not info.get("summary") and parts and parts[-1].get("type") == "text":
            yield Ended("completed", over or time)

    def _part(self, part: dict[str, Any], info: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        kind, own = keyword(part.get("type")), name(part.get("id"))
        if kind in ("text", "reasoning"):
            growing = _time(part, "start") and not (_time(part, "end") or _time(info, "completed"))
            if not (growing or part.get("synthetic")) and (said := text(part.get("text"))):
                yield Said(said, _time(part, "start") or time, own, thinking=kind == "reasoning")
        elif kind == "tool":
            yield from self._call(part, name(part.get("messageID"), info.get("id")), line)
        elif kind == "step-start":
            yield Ended(None)
        elif kind == "step-finish":
            yield from _usage(part, own, info, line, time)
            if keyword(part.get("reason")) == "stop" and not info.get("summary"):
                yield Ended("completed", _time(info, "completed") or time)

    def _call(self, part: dict[str, Any], turn: str | None, line: int) -> Iterator[Fact]:
        state, tool, call_id = mapping(part.get("state")), name(part.get("tool")) or "", name(part.get("callID"))
        status, about, arguments = keyword(state.get("status")), mapping(state.get("metadata")), state.get("input")
        if status == "pending":
            return  # The model is still writing its input.
        own, began, time = name(part.get("id")), _time(state, "start"), _time(state, "end")
        ref = own or call_id or ""
        yield Called(
            ref=ref,
            call_id=call_id,
            identity=own,
            tool=tool,
            arguments=arguments,
            line=line,
            time=began,
            turn=turn,
            cwd=self._cwd,
        )
        if tool == "task" and (child := name(about.get("sessionId"))) and (parent := self._session):
            task = text(mapping(arguments).get("prompt")) or None
            yield replace(
                parent, key=(self.name, child), parent=parent.key, launched_by=ref, task=task, time=began, line=line
            )
            yield parent
        if status == "completed" and about.get("background") is True:
            yield Launched(ref, time)
        elif status in ("completed", "error"):
            output, span = state.get("error" if status == "error" else "output"), mapping(state.get("time"))
            ending, effect = _failure(text(output), about) if status == "error" else _ending(tool, text(output), about)
            took = microseconds(span.get("end"), span.get("start"))
            yield Answered(
                ref=ref,
                status=ending,
                effect=effect,
                output=output,
                message=text(output),
                line=line,
                time=time,
                duration_us=took,
            )


def _time(holder: dict[str, Any], key: str) -> str | None:
    return time_of(mapping(holder.get("time")).get(key))


def _failure(said: str, about: dict[str, Any]) -> tuple[Ending, Effect | None]:
    if _REFUSED.match(said):
        return "denied", "none"
    if about.get("interrupted") is True or _STOPPED.match(said):
        return "cancelled", None
    return "failed", "none" if _TURNED_DOWN.match(said) else None


def _ending(tool: str, said: str, about: dict[str, Any]) -> tuple[Ending, Effect | None]:
    """A command is `completed` however it ended, and so is the stand-in for a call that made no sense."""
    if tool == "invalid":
        return "failed", "none"
    code = name(about.get("exit"))
    if tool not in ("bash", "shell") or code == "0":
        return "succeeded", None
    remark = found[2] if (found := _REMARK.search(said[-2000:])) else ""
    if "exceeding timeout" in remark:
        return "timed_out", None
    if "User aborted" in remark:
        return "cancelled", None
    return "failed" if "exit" in about else "succeeded", None


def _usage(
    holder: dict[str, Any], identity: str | None, info: dict[str, Any], line: int, time: str | None
) -> Iterator[Fact]:
    given = mapping(holder.get("tokens"))
    yield from miscounted(given, line)
    fresh, output, thinking, total = counts(given, "input", "output", "reasoning", "total")
    read, written = counts(given.get("cache"), "read", "write")
    # Earlier releases count the thinking of some models within the output too, which the total gives away.
    tokens = Tokens(fresh, output + thinking * (total != fresh + output + read + written), read, written)
    if any(tokens):
        model, provider = name(info.get("modelID")), name(info.get("providerID"))
        yield Used(identity=identity, model=model, provider=provider, tokens=tokens, time=time)
