"""Codex rollouts, with envelopes or in the early flat form."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Asked, Called, Ended, Fact, LoggedRun, Noted, Said, damaged
from ledger._importers.formats import responses
from ledger._importers.formats.fields import mapping, name, text, texts, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_EFFECTS = ("mcp_tool_call_end", "patch_apply_end", "McpToolCall", "FileChange")
_NOT_A_REQUEST = re.compile(
    r"\s*(?:# AGENTS\.md instructions|</?(?:environment_context|user_instructions|user_shell_command|user_action"
    r"|turn_aborted|subagent_notification|skill|image|recommended_plugins|\w+_context)\b)"
)


def _parent_of(meta: dict[str, Any]) -> str | None:
    spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
    return name(spawn.get("parent_thread_id"), meta.get("parent_thread_id"))


def is_child(value: Any) -> bool:
    meta = mapping(mapping(value).get("payload"))
    return bool(_parent_of(meta) or meta.get("forked_from_id"))


def _is_flat_header(record: dict[str, Any]) -> bool:
    known = {"id", "timestamp", "instructions", "git", "cwd", "model"}
    return (
        "id" in record
        and len(record) > 1
        and ("timestamp" in record or "instructions" in record)
        and record.keys() <= known
    )


class Codex(Reader):
    name = "codex"
    _session: LoggedRun | None = None
    _cwd: str | None = None
    _asked_by: str | None = None
    """Which kind of record gave the latest request, until its mirror of the other kind has passed."""
    _replaying = False
    _inner = _first_inner = 0

    @staticmethod
    def recognises(value: Any) -> bool:
        record = mapping(value)
        enveloped = record.get("type") in _ENVELOPES and "payload" in record
        return enveloped or record.get("record_type") == "state" or _is_flat_header(record)

    def continues(self, value: Any) -> bool:
        return isinstance(mapping(value).get("type"), str)

    def read(self, record: Record) -> Iterator[Fact]:
        entry, line = record.value, record.line
        kind, time = entry.get("type"), time_of(entry.get("timestamp"))
        item = entry.get("payload", entry)
        if not isinstance(item, dict):
            if kind in _ENVELOPES:
                yield damaged(line, f"the {kind} record has no payload")
            return
        if kind == "session_meta" or _is_flat_header(entry):
            yield from self._begin(item, line, time)
            return
        if self._session is None:
            yield from self._begin({"id": digest(entry)}, line, time)
        if kind == "turn_context":
            self._cwd = name(item.get("cwd"), self._cwd)
        elif kind == "event_msg":
            yield from self._event(item, line, time)
        elif kind == "response_item" or item is entry:
            yield from self._item(item, line, time)

    def _begin(self, meta: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        key = (self.name, name(meta.get("id"), meta.get("session_id")) or digest(meta))
        if self._session and (self._replaying or key == self._session.forked_from):
            # A fork's file repeats the history that it starts from, headers and all.
            self._replaying = bool(meta.get("forked_from_id"))
            return
        parent, origin = _parent_of(meta), name(meta.get("forked_from_id"))
        self._cwd, self._asked_by = name(meta.get("cwd")), None
        self._session = LoggedRun(
            key=key,
            agent=self.name,
            version=name(meta.get("cli_version")),
            time=time_of(meta.get("timestamp")) or time,
            parent=(self.name, parent) if parent else None,
            forked_from=(self.name, origin) if origin else None,
            line=line,
        )
        yield self._session

    def _event(self, event: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        """The other events mirror items."""
        kind = event.get("type")
        done = mapping(event.get("item")) if kind == "item_completed" else event
        if kind == "user_message":
            yield from self._request(event.get("message"), "event", time)
        elif kind in ("task_complete", "turn_complete"):
            self._asked_by = None
            yield Ended(None if event.get("error") else "completed", time)
        elif kind == "turn_aborted":
            self._asked_by = None
            yield Ended(None)
        elif kind == "sub_agent_activity" and event.get("kind") == "started":
            yield from self._spawned(name(event.get("event_id")) or "", name(event.get("agent_thread_id")), line, time)
        elif done.get("type") in _EFFECTS:
            self._effect(done, line)

    def _effect(self, done: dict[str, Any], line: int) -> None:
        """An MCP call's output does not say that it failed. Only its event, which comes first, does."""
        ref, result = name(done.get("call_id"), done.get("id")), mapping(done.get("result"))
        reply = mapping(result.get("Ok", result))
        if not self.scratch.get("called", ref):
            self._inner, self._first_inner = self._inner + 1, self._first_inner or line
        elif "Err" in result or reply.get("isError") or reply.get("is_error") or done.get("status") == "failed":
            self.scratch.put("failed", ref, value=1)

    def close(self) -> Iterator[Fact]:
        if self._inner:
            cause = "MCP calls and patches with no item of their own, as inside a script, are left out"
            yield Noted(self._first_inner, f"{cause}: {self._inner:,}")

    def _request(self, content: Any, by: str, time: str | None) -> Iterator[Fact]:
        if request := "\n".join(part for part in texts(content) if not _NOT_A_REQUEST.match(part)):
            mirror = self._asked_by not in (None, by)
            self._asked_by = None if mirror else by
            if not mirror:
                yield Asked(request, time)

    def _item(self, item: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        if item.get("role") == "user":
            yield from self._request(item.get("content"), "item", time)
        elif item.get("role") == "assistant":
            self._asked_by = None
            if said := text(item.get("content")):
                yield Said(said, time)
                yield Ended(None if item.get("phase") == "commentary" else "completed", time)
        for fact in responses.item_facts(item, line, time, self._cwd):
            if isinstance(fact, Called):
                self._asked_by = None
                self.scratch.put("called", fact.ref, value=1)
                self.scratch.put("failed", fact.ref, value=0)
                if fact.tool == "spawn_agent":
                    task = text(mapping(fact.arguments).get("message"))
                    self.scratch.put("spawn", fact.ref, value=task.encode(errors="surrogatepass"))
            elif isinstance(fact, Answered):
                child = name(mapping(unpacked(text(fact.output))).get("agent_id"))
                yield from self._spawned(fact.ref, child, line, time)
                if fact.status == "succeeded" and self.scratch.get("failed", fact.ref):
                    yield replace(fact, status="failed")
                    continue
            yield fact

    def _spawned(self, ref: str, child: str | None, line: int, time: str | None) -> Iterator[Fact]:
        task, session = self.scratch.get("spawn", ref), self._session
        if task is not None and session and child:
            yield LoggedRun(
                key=(self.name, child),
                agent=self.name,
                version=session.version,
                task=task.decode(errors="surrogatepass"),
                parent=session.key,
                launched_by=ref,
                time=time,
                line=line,
            )
            yield session
