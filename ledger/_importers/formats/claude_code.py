"""Claude Code: transcripts, and what `--output-format stream-json` prints."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger._importers.facts import Asked, Ended, Fact, LoggedRun, Noted, Referred, Said, damaged
from ledger._importers.formats import anthropic
from ledger._importers.formats.fields import items, mapping, name, text, texts, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record
from ledger._importers.source import STDIN

_LAUNCHERS = ("Task", "Agent")
_INTERRUPT = "[Request interrupted by user"
_NOT_A_REQUEST = re.compile(
    r"\s*(?:<(?:local-command-\w+|bash-\w+|system-reminder|task-notification|ide_\w+|user-prompt-submit-hook)>"
    r"|Caveat: The messages below were generated)"
)
_COMMAND = re.compile(r"<command-(name|args)>([^<]*)<")
_FILE_NAME = re.compile(r"[\w-]{1,100}", re.ASCII)


def is_notification(text: str) -> bool:
    """Whether the program wrote this prompt, and not the user."""
    return _NOT_A_REQUEST.match(text) is not None


def is_child(value: Any) -> bool:
    return mapping(value).get("isSidechain") is True


def origin_of(value: Any) -> str | None:
    """The session from which a fork copied this record."""
    return name(mapping(mapping(value).get("forkedFrom")).get("sessionId"))


class ClaudeCode(Reader):
    name = "claude-code"
    _session: str | None = None
    _command: Asked | None = None
    _has_own_records = False
    _latest: LoggedRun | None = None
    _version: str | None = None
    _cwd: str | None = None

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

    def continues(self, value: Any) -> bool:
        return isinstance(mapping(value).get("type"), str)

    def read(self, record: Record) -> Iterator[Fact]:
        entry, line = record.value, record.line
        progress = mapping(entry.get("data"))
        nested = entry["type"] == "progress" and progress.get("type") == "agent_progress"
        if not nested and entry["type"] not in ("user", "assistant"):
            yield from self._frame(entry)
            if mapping(entry.get("message")).get("role") in ("user", "assistant"):
                yield damaged(line, f"a message in a record of the unknown type {entry['type'][:40]!r} is left out")
            return
        self._session = name(entry.get("sessionId"), entry.get("session_id"), self._session) or digest(entry)
        origin = origin_of(entry)
        session = self._latest = LoggedRun(
            key=(self.name, self._session),
            agent=self.name,
            version=name(entry.get("version"), self._version),
            forked_from=(self.name, origin) if origin else None,
            time=time_of(entry.get("timestamp")),
            line=line,
        )
        cwd = name(entry.get("cwd"), self._cwd)
        self._has_own_records |= not is_child(entry)
        if nested:
            launcher = name(entry.get("parentToolUseID"))
            session = self._child(session, name(progress.get("agentId"), launcher) or "", launcher)
            entry = mapping(progress.get("message"))
        elif launcher := name(entry.get("parent_tool_use_id")):
            self.scratch.put("streamed", launcher, value=1)
            session = self._child(session, launcher, launcher)
        elif is_child(entry):
            prompt = digest(text(mapping(entry.get("message")).get("content")))
            launcher = self.scratch.get("prompt", self._session, prompt)
            session = self._child(session, self._sidechain(entry), launcher and launcher.decode(errors="surrogatepass"))
        if entry.get("type") not in ("user", "assistant"):
            return
        message = entry.get("message")
        if not isinstance(message, dict) or not isinstance(message.get("content"), str | list):
            yield damaged(line, f"the {entry['type']} record has no message content")
            return
        yield session
        if entry["type"] == "user":
            yield from self._user(entry, session)
        else:
            yield from self._assistant(entry, session, cwd)

    def _frame(self, entry: dict[str, Any]) -> Iterator[Fact]:
        """A stream tells its set-up in its first record, and its end in its last."""
        if entry["type"] == "system" and entry.get("subtype") == "init":
            self._version, self._cwd = name(entry.get("claude_code_version")), name(entry.get("cwd"))
        elif entry["type"] == "result" and self._latest and entry.get("session_id") == self._session:
            yield self._latest
            yield Ended("failed" if entry.get("is_error") or entry.get("subtype") != "success" else "completed")

    def _child(self, parent: LoggedRun, agent_id: str, launcher: str | None) -> LoggedRun:
        return replace(parent, key=(*parent.key[:2], agent_id), parent=parent.key, launched_by=launcher)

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
        if self._command:
            # A slash command is a request only if the model went on to work on it.
            yield self._command
            self._command = None
        calls: dict[str, int] = {}
        for block in items(message["content"]):
            if mapping(block).get("type") == "tool_use":
                call_id = name(block.get("id")) or ""
                calls[call_id] = calls.get(call_id, 0) + 1
                identity = f"{turn}:{calls[call_id]}" if turn and call_id else None
                call = anthropic.called(block, session.line, time=time, turn=turn, identity=identity, cwd=cwd)
                if call.tool in _LAUNCHERS:
                    prompt = digest(text(mapping(call.arguments).get("prompt")))
                    self.scratch.put("prompt", self._session, prompt, value=call.ref.encode(errors="surrogatepass"))
                yield call
            elif said := anthropic.thought(block):
                yield Said(said, time)
            elif mapping(block).get("type") in anthropic.USES:
                yield Noted(session.line, "a call that the model's provider ran is left out")
            elif unread := anthropic.unread_call(block, session.line):
                yield unread
        if not calls and text(message["content"]):
            over = message.get("stop_reason") != "tool_use" and not entry.get("isApiErrorMessage")
            yield Ended("completed" if over else None, time)

    def _user(self, entry: dict[str, Any], session: LoggedRun) -> Iterator[Fact]:
        content, time = entry["message"]["content"], time_of(entry.get("timestamp"))
        details = mapping(entry.get("toolUseResult", entry.get("tool_use_result")))
        results = [block for block in items(content) if mapping(block).get("type") == "tool_result"]
        stops = {
            name(s.get("id")): s.get("non_execution_kind") for s in map(mapping, items(entry.get("tool_result_meta")))
        }
        for block in results:
            stopped_by = name(stops.get(name(block.get("tool_use_id"))), entry.get("toolDenialKind"))
            interrupted = details.get("interrupted") is True
            result = anthropic.answered(block, session.line, time, interrupted=interrupted, stopped_by=stopped_by)
            if agent_id := name(details.get("agentId")):
                yield from self._launched(session, agent_id, result.ref, details)
            yield result
        if results or entry.get("isMeta") or entry.get("isCompactSummary"):
            return
        request = "\n".join(part for part in texts(content) if not _NOT_A_REQUEST.match(part))
        identity = name(entry.get("uuid"))
        if session.parent:
            identity = "sub-agent"  # Its prompt is told up to three times, in records with different ids.
        self._command = None
        if request.startswith(_INTERRUPT):
            yield Ended("cancelled" if session.parent else None, time)
        elif request.lstrip().startswith("<command-"):
            command = dict(_COMMAND.findall(request))
            self._command = Asked(f"{command.get('name', '')} {command.get('args', '')}".strip(), time, identity)
        elif request:
            yield Asked(request, time, identity)

    def _launched(self, session: LoggedRun, agent_id: str, ref: str, details: dict[str, Any]) -> Iterator[Fact]:
        # A stream names a sub-agent after the call that launched it.
        child = self._child(session, ref if self.scratch.get("streamed", ref) else agent_id, ref)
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
        stems = [self.path.name.removesuffix(".gz").removesuffix(".jsonl")]
        stems += [self._session] if _FILE_NAME.fullmatch(self._session or "") and self._session else []
        return [self.path.parent / stem / "subagents" for stem in dict.fromkeys(stems)]

    def _child_files(self, stem: str) -> Iterator[Path]:
        for folder in [*self._folders(), self.path.parent] if self.path != STDIN else ():
            yield from filter(os.path.isfile, (folder / f"{stem}.jsonl", folder / f"{stem}.jsonl.gz"))

    def close(self) -> Iterator[Fact]:
        """Sub-agents that were still at work have a file, but no result that names it."""
        if self._latest is None:
            yield Noted(None, "it holds no messages, so it gives no run")
        for folder in filter(os.path.isdir, self._folders()) if self._has_own_records else ():
            for file in sorted([*folder.rglob("agent-*.jsonl"), *folder.rglob("agent-*.jsonl.gz")]):
                yield Referred(file, 1)
