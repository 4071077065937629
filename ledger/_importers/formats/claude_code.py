"""Claude Code: transcripts, and what `--output-format stream-json` prints."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger._importers.facts import (
    Asked,
    Called,
    Described,
    Ended,
    Fact,
    Instructed,
    LoggedRun,
    Noted,
    Referred,
    Used,
    damaged,
)
from ledger._importers.formats import anthropic, claude_prompts, claude_tasks
from ledger._importers.formats.counts import microseconds, miscounted, tokens_of
from ledger._importers.formats.fields import items, mapping, name, text, texts, time_of
from ledger._importers.formats.offers import offered
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch
from ledger._importers.source import STDIN

_LAUNCHERS = ("Task", "Agent")
_CONSULTED = (*claude_tasks.POLLS, *claude_tasks.STOPS, "ExitPlanMode")
_ENDINGS = (".jsonl", ".jsonl.gz", ".jsonl.zst")
_MOST_EARLY = 200
_FILE_NAME = re.compile(r"[\w-]{1,100}", re.ASCII)


def is_child(value: Any) -> bool:
    return mapping(value).get("isSidechain") is True


def _is_queued(entry: dict[str, Any]) -> bool:
    return entry.get("type") == "attachment" and mapping(entry.get("attachment")).get("type") == "queued_command"


def _follows(entry: dict[str, Any], prompt: dict[str, Any]) -> bool:
    return bool(entry.get("parentUuid")) and entry["parentUuid"] == prompt.get("uuid") and not is_child(entry)


def origin_of(value: Any) -> str | None:
    """The session from which a fork copied this record."""
    return name(mapping(mapping(value).get("forkedFrom")).get("sessionId"))


class ClaudeCode(Reader):
    name = "claude-code"
    _session: str | None = None
    _opening: tuple[dict[str, Any], LoggedRun] | None = None
    """The first prompt, until the next message shows which session it belongs to."""
    _streamed: str | None = None
    _has_own_records = False
    _latest: LoggedRun | None = None
    _version: str | None = None
    _cwd: str | None = None
    _tools: list[dict[str, Any]] | None = None
    _described: object = None
    _used: object = None

    def __init__(self, path: Path, scratch: Scratch) -> None:
        super().__init__(path, scratch)
        self._tasks, self._queue = claude_tasks.Tasks(scratch), claude_prompts.Queue()
        self._command: list[Asked] = []
        self._early: dict[tuple[str, ...], tuple[dict[str, Any], dict[str, Any], LoggedRun]] = {}
        """Results that stand before their call, if it ever comes."""

    @staticmethod
    def recognises(value: Any) -> bool:
        record = mapping(value)
        kind = record.get("type")
        if kind in ("user", "assistant") and "message" in record:
            return True
        if kind in ("system", "result") and "session_id" in record:
            return True
        marked = "sessionId" in record or "leafUuid" in record or kind == "file-history-snapshot"
        return isinstance(kind, str) and marked and "role" not in record

    def read(self, record: Record) -> Iterator[Fact]:
        entry, line = record.value, record.line
        progress = mapping(entry.get("data"))
        nested = entry["type"] == "progress" and progress.get("type") == "agent_progress"
        if not nested and entry["type"] not in ("user", "assistant") and not _is_queued(entry):
            yield from self._other(entry, line)
            return
        first = self._latest is None
        session = self._enter(entry, line)
        if self._opening and _follows(entry, self._opening[0]):
            # When a plan is accepted with a clear context, the prompt still has the id of the session before.
            prompt, before = self._opening
            self._opening = prompt, replace(session, time=before.time, line=before.line)
        yield from self._opened()
        cwd, branch = name(entry.get("cwd"), self._cwd), name(entry.get("gitBranch"))
        self._has_own_records |= not is_child(entry)
        if nested:
            launcher = name(entry.get("parentToolUseID"))
            session = self._child(session, name(progress.get("agentId"), launcher) or "", launcher)
            entry = mapping(progress.get("message"))
        else:
            session = self._owner(entry, session)
        if _is_queued(entry):
            yield session
            yield from self._queued(entry, session)
        if entry.get("type") not in ("user", "assistant"):
            return
        message = entry.get("message")
        if not isinstance(message, dict) or not isinstance(message.get("content"), str | list):
            yield damaged(line, f"the {entry['type']} record has no message content")
            return
        if first and entry["type"] == "user" and not session.parent:
            self._opening = entry, session
            return
        yield session
        yield from self._describe(session, cwd, branch)
        if entry["type"] == "user":
            yield from self._user(entry, session)
        else:
            yield from self._assistant(entry, session, cwd)

    def _enter(self, entry: dict[str, Any], line: int) -> LoggedRun:
        self._session = name(entry.get("sessionId"), entry.get("session_id"), self._session) or digest(entry)
        origin = origin_of(entry)
        self._latest = LoggedRun(
            key=(self.name, self._session),
            agent=self.name,
            version=name(entry.get("version"), self._version),
            forked_from=(self.name, origin) if origin else None,
            hooked_as=(self._session, None),
            time=time_of(entry.get("timestamp")),
            line=line,
        )
        return self._latest

    def _owner(self, entry: dict[str, Any], session: LoggedRun) -> LoggedRun:
        """The session itself, or the sub-agent whose record this is."""
        if launcher := name(entry.get("parent_tool_use_id")):
            self.scratch.put("streamed", launcher, value=True)
            agent_id, task = self.scratch.get("agent", launcher) or (None, None)
            child = self._child(session, launcher, launcher)
            return replace(child, task=task, hooked_as=(session.key[1], agent_id) if agent_id else None)
        if is_child(entry):
            prompt = digest(text(mapping(entry.get("message")).get("content")))
            return self._child(session, self._sidechain(entry), self.scratch.get("prompt", self._session, prompt))
        return session

    def _opened(self) -> Iterator[Fact]:
        if self._opening:
            (prompt, session), self._opening = self._opening, None
            yield session
            yield from self._describe(session, name(prompt.get("cwd"), self._cwd), name(prompt.get("gitBranch")))
            yield from self._user(prompt, session)

    def _describe(self, session: LoggedRun, cwd: str | None, branch: str | None) -> Iterator[Fact]:
        if self._described != (told := (session.key, session.hooked_as, branch)):
            self._described, (own, agent_id) = told, session.hooked_as or (None, None)
            if session.parent:
                yield Described(cwd=cwd, branch=branch, outside_id=agent_id)
            else:
                yield Described(cwd=cwd, branch=branch, outside_id=own, tools=self._tools)

    def _timed(self, entry: dict[str, Any], milliseconds: Any, time: str | None) -> Iterator[Fact]:
        if (duration := microseconds(milliseconds)) is not None:
            yield Used(identity=name(entry.get("uuid")), duration_us=duration, time=time)

    def _other(self, entry: dict[str, Any], line: int) -> Iterator[Fact]:
        """A record that is no message. A stream tells its set-up in its first, and its end in its last."""
        time, stream = time_of(entry.get("timestamp")), name(entry.get("session_id"))
        match entry["type"], entry.get("subtype"):
            case "queue-operation", _:
                self._queue.operate(entry)
                yield from self._tasks.notified(text(entry.get("content")), line, time)
            case "system", "init":
                self._version, self._cwd = name(entry.get("claude_code_version")), name(entry.get("cwd"))
                self._streamed, self._tools = stream, offered(entry.get("tools"))
            case "system", "turn_duration" if self._latest and self._has_own_records and not is_child(entry):
                yield from self._opened()
                yield self._latest
                yield from self._timed(entry, entry.get("durationMs"), time)
            case "system", "task_started":
                self._name_agent(name(entry.get("tool_use_id")), name(entry.get("task_id")), entry.get("prompt"))
            case "system", "task_notification":
                yield from self._tasks.reported(entry, line, time)
            case "result", subtype if stream and stream in (self._session, self._streamed):
                yield from self._opened()
                yield self._latest if self._latest and stream == self._session else self._enter(entry, line)
                yield from self._timed(entry, entry.get("duration_ms"), time)
                yield Ended("failed" if entry.get("is_error") or subtype != "success" else "completed")
            case kind, _ if not kind.startswith("api-request"):  # Those are copies of what was sent to the model.
                yield from self._unknown(kind, mapping(entry.get("message")), line)

    def _unknown(self, kind: str, message: dict[str, Any], line: int) -> Iterator[Fact]:
        uses = (block for block in map(mapping, items(message.get("content"))) if block.get("type") == "tool_use")
        if any(not self.scratch.get("used", name(block.get("id"))) for block in uses):
            yield damaged(line, f"a call in a record of the unknown type {kind[:40]!r} is left out")
        elif message.get("role") in ("user", "assistant") and not self.scratch.count("unknown", str(self.path), kind):
            yield Noted(line, f"messages in records of the unknown type {kind[:40]!r} are left out")

    def _child(self, parent: LoggedRun, agent_id: str, launcher: str | None) -> LoggedRun:
        key, hooked_as = (*parent.key[:2], agent_id), (parent.key[1], agent_id)
        return replace(parent, key=key, parent=parent.key, launched_by=launcher, hooked_as=hooked_as, task=None)

    def _name_agent(self, launcher: str | None, agent_id: str | None, prompt: Any) -> None:
        self.scratch.put("agent", launcher, value=(agent_id, text(prompt) or None))

    def _sidechain(self, entry: dict[str, Any]) -> str:
        """Early versions wrote sub-agents into the parent's file with no id, each as a chain of its own."""
        if agent_id := name(entry.get("agentId")):
            return agent_id
        own = name(entry.get("uuid"))
        root: str = self.scratch.get("chain", name(entry.get("parentUuid"))) or ascii(own)
        self.scratch.put("chain", own, value=root)
        return root

    def _assistant(self, entry: dict[str, Any], session: LoggedRun, cwd: str | None) -> Iterator[Fact]:
        message, time = entry["message"], time_of(entry.get("timestamp"))
        turn = name(message.get("id"), entry.get("uuid"))
        # A slash command is a request only if the model went on to work on it.
        yield from self._command
        self._command = []
        if not session.parent:
            yield from self._queue.joined()
        # Each block of a response has a record, which repeats the count so far.
        if self._used != (told := (turn, message.get("usage"))) and (model := message.get("model")) != "<synthetic>":
            self._used = told
            yield from miscounted(told[1], session.line)
            if (tokens := tokens_of(told[1])) or name(model):
                yield Used(identity=turn, model=name(model), tokens=tokens, time=time)
        calls: dict[str, int] = {}
        for block in items(message["content"]):
            if mapping(block).get("type") == "tool_use":
                call_id = name(block.get("id")) or ""
                calls[call_id] = calls.get(call_id, 0) + 1
                identity = f"{turn}:{calls[call_id]}" if turn and call_id else None
                call = anthropic.called(block, session.line, time=time, turn=turn, identity=identity, cwd=cwd)
                if call.tool in _LAUNCHERS:
                    prompt = digest(text(mapping(call.arguments).get("prompt")))
                    self.scratch.put("prompt", self._session, prompt, value=call.ref)
                # A result is read in the light of its tool, and of few of the arguments.
                brief = call if call.tool in _CONSULTED else replace(call, arguments=None)
                self.scratch.put("used", call.ref, value=brief)
                yield call
                if early := self._early.pop((*session.key, call.ref), None):
                    yield from self._result(*early)
            elif said := anthropic.spoken(block, time, turn):
                yield said
            elif mapping(block).get("type") in anthropic.USES:
                yield Noted(session.line, "a call that the model's provider ran is left out")
            elif unread := anthropic.unread_call(block, session.line):
                yield unread
        if not calls and text(message["content"]):
            over = message.get("stop_reason") != "tool_use" and not entry.get("isApiErrorMessage")
            yield Ended("completed" if over else None, time)

    def _user(self, entry: dict[str, Any], session: LoggedRun) -> Iterator[Fact]:
        content, time = entry["message"]["content"], time_of(entry.get("timestamp"))
        results = [block for block in items(content) if mapping(block).get("type") == "tool_result"]
        for block in results:
            ref = name(block.get("tool_use_id"))
            if not ref or self.scratch.get("used", ref) or (*session.key, ref) in self._early:
                yield from self._result(block, entry, session)
            else:
                self._early[*session.key, ref] = block, entry, session
                yield from self._unmatched(keep=_MOST_EARLY)
                yield session
        yield from self._notified(content, session)
        if entry.get("isMeta") or entry.get("isCompactSummary"):
            words = text(content)
            if words and not (claude_prompts.is_notification(words) or claude_tasks.NOTIFICATION.match(words)):
                yield Instructed(words, time, name(entry.get("uuid")))
            return
        # A sub-agent's prompt is told up to three times, in records with different ids.
        identity = "sub-agent" if session.parent else name(entry.get("uuid"))
        if not results:
            self._command = []
            if any(part.startswith(claude_prompts.INTERRUPT) for part in texts(content)):
                yield Ended("cancelled" if session.parent else None, time)
        for request in claude_prompts.requests(content):
            queued = None if session.parent else self._queue.claim(request)
            if request.lstrip().startswith("<command-"):
                self._command = [Asked(typed, time, identity) for typed in claude_prompts.command(request)]
            elif not results:
                yield Asked(request, time, identity)
            elif request != "Tool loaded.":
                yield queued or Asked(request, time, identity)

    def _queued(self, entry: dict[str, Any], session: LoggedRun) -> Iterator[Fact]:
        queued = entry["attachment"]
        yield from self._notified(queued.get("prompt"), session)
        if not queued.get("isMeta") and queued.get("commandMode", "prompt") == "prompt":
            for request in claude_prompts.requests(queued.get("prompt")):
                yield self._queue.claim(request) or Asked(request, session.time, name(entry.get("uuid")))

    def _notified(self, content: Any, session: LoggedRun) -> Iterator[Fact]:
        for part in filter(claude_tasks.NOTIFICATION.match, texts(content)):
            yield from self._tasks.notified(part, session.line, session.time)
            yield session

    def _unmatched(self, keep: int) -> Iterator[Fact]:
        while len(self._early) > keep:
            block, entry, session = self._early.pop(next(iter(self._early)))
            yield session
            yield from self._result(block, entry, session)

    def _result(self, block: dict[str, Any], entry: dict[str, Any], session: LoggedRun) -> Iterator[Fact]:
        ref, time = name(block.get("tool_use_id")) or "", time_of(entry.get("timestamp"))
        details = mapping(entry.get("toolUseResult", entry.get("tool_use_result")))
        metas = map(mapping, items(entry.get("tool_result_meta")))
        meta = next((each for each in metas if name(each.get("id")) == ref), {})
        stopped_by = name(meta.get("non_execution_kind"), entry.get("toolDenialKind"))
        if "stopped_during_run" in (meta.get("call_ended"), entry.get("toolCallEnded")):
            stopped_by = "interrupted"  # It is marked as rejected too, though it ran.
        interrupted = details.get("interrupted") is True
        result = anthropic.answered(block, session.line, time, interrupted=interrupted, stopped_by=stopped_by)
        if (took := details.get("totalDurationMs", details.get("durationMs"))) is not None:
            result = replace(result, duration_us=microseconds(took))
        accepted = mapping(entry.get("permissionDecision")).get("decision") == "accept"
        if accepted and not stopped_by and result.status == "denied":
            result = replace(result, status="failed", effect=None)  # It ran, so the words are the tool's own.
        call = self.scratch.get("used", ref) or Called(ref=ref, tool="", arguments=None, line=session.line)
        if agent_id := name(details.get("agentId")):
            if "tool_use_result" in entry and details.get("status") == "async_launched":
                self._name_agent(ref, agent_id, details.get("prompt"))  # Its messages are still to come.
            else:
                yield from self._launched(session, agent_id, ref, details)
        yield from self._tasks.answer(session, call, result, details)
        if words := claude_prompts.reply(call, result, details):
            yield Asked(words, time, f"reply:{ref}")

    def _launched(self, session: LoggedRun, agent_id: str, ref: str, details: dict[str, Any]) -> Iterator[Fact]:
        # A stream names a sub-agent after the call that launched it.
        child = self._child(session, ref if self.scratch.get("streamed", ref) else agent_id, ref)
        child = replace(child, hooked_as=(session.key[1], agent_id))
        files = [file for file in self._child_files(f"agent-{agent_id}") if _FILE_NAME.fullmatch(agent_id)]
        # The result comes when the sub-agent is done, so its time is not the start. Its own file has that.
        yield replace(child, time=None, task=None if files else text(details.get("prompt")) or None)
        if details.get("status") == "completed":
            yield Ended("completed", session.time)
        yield session
        yield from (Referred(file, session.line) for file in files)

    def _folders(self) -> list[Path]:
        if self.path == STDIN:
            return []
        stems = [self.path.name.removesuffix(".gz").removesuffix(".zst").removesuffix(".jsonl")]
        stems += [self._session] if _FILE_NAME.fullmatch(self._session or "") and self._session else []
        return [self.path.parent / stem / "subagents" for stem in dict.fromkeys(stems)]

    def _child_files(self, stem: str) -> Iterator[Path]:
        for folder in [*self._folders(), self.path.parent] if self.path != STDIN else ():
            yield from filter(os.path.isfile, (folder / f"{stem}{ending}" for ending in _ENDINGS))

    def close(self) -> Iterator[Fact]:
        """Sub-agents that were still at work have a file, but no result that names it."""
        yield from self._opened()
        yield from self._unmatched(keep=0)
        if self._latest and (joined := list(self._queue.joined())):
            yield self._latest
            yield from joined
        if self._latest is None:
            yield Noted(None, "it holds no messages, so it gives no run")
        for folder in filter(os.path.isdir, self._folders()) if self._has_own_records else ():
            for file in sorted(file for ending in _ENDINGS for file in folder.rglob(f"agent-*{ending}")):
                yield Referred(file, 1)
