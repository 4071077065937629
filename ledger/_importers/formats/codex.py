"""Codex rollouts, with envelopes or in the early flat form."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.facts import (
    Answered,
    Asked,
    Called,
    Described,
    Ended,
    Fact,
    Instructed,
    LoggedRun,
    Said,
    damaged,
)
from ledger._importers.formats import responses
from ledger._importers.formats.codex_calls import CodexCalls
from ledger._importers.formats.codex_turns import Turns
from ledger._importers.formats.counts import miscounted
from ledger._importers.formats.fields import mapping, name, text, texts, time_of
from ledger._importers.formats.offers import offered
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record
from ledger._importers.scratch import Scratch

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_NOT_A_REQUEST = re.compile(
    r"\s*(?:# AGENTS\.md instructions|</?(?:environment_context|user_instructions|user_shell_command|user_action"
    r"|turn_aborted|subagent_notification|skill|image|recommended_plugins|hook_prompt|\w+_context)\b)"
)
_ENCRYPTED = "gAAAAA"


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
    _asked: tuple[str, str] | None = None
    """The kind of record that gave the latest request, and its text, until its mirror of the other kind has passed."""
    _replaying = False
    _instructions = ""

    def __init__(self, path: Path, scratch: Scratch) -> None:
        super().__init__(path, scratch)
        self._calls, self._turns = CodexCalls(scratch), Turns()

    @staticmethod
    def recognises(value: Any) -> bool:
        record = mapping(value)
        enveloped = record.get("type") in _ENVELOPES and "payload" in record
        return enveloped or record.get("record_type") == "state" or _is_flat_header(record)

    def read(self, record: Record) -> Iterator[Fact]:
        for fact in self._facts(record):
            self._calls.add(fact)
        return self._calls.ready()

    def close(self) -> Iterator[Fact]:
        return self._calls.rest()

    def _facts(self, record: Record) -> Iterator[Fact]:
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
        if self._session and self._session.parent and mapping(entry.get("metadata")).get("inherited_user_message"):
            return  # The parent's history, without the items that would show its scripts to be the same calls.
        if kind == "turn_context":
            self._cwd = name(item.get("cwd"), self._cwd)
            self._turns.enter(item)
            yield Described(cwd=self._cwd)
        elif kind == "event_msg":
            yield from self._event(item, line, time)
        elif kind == "response_item" or item is entry:
            yield from self._item(item, line, time)

    def _begin(self, meta: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        thread = name(meta.get("id"), meta.get("session_id")) or digest(meta)
        key = (self.name, thread)
        if self._session and (self._replaying or key == self._session.forked_from):
            # A fork's file repeats the history that it starts from, headers and all.
            self._replaying = bool(meta.get("forked_from_id"))
            return
        parent = _parent_of(meta)
        # A sub-agent may start from its parent's history without saying so.
        origin = name(meta.get("forked_from_id"), parent)
        self._cwd, self._asked = name(meta.get("cwd")), None
        root = name(meta.get("session_id"))
        self._calls.begin(itemised=meta.get("history_mode") == "paginated")
        self._session = LoggedRun(
            key=key,
            agent=self.name,
            version=name(meta.get("cli_version")),
            time=time_of(meta.get("timestamp")) or time,
            parent=(self.name, parent) if parent else None,
            forked_from=(self.name, origin) if origin else None,
            hooked_as=(root if root and root != thread else parent, thread) if parent else (thread, None),
            line=line,
        )
        self._turns = Turns(name(meta.get("model_provider")), name(meta.get("model")))
        yield self._session
        branch, own = name(mapping(meta.get("git")).get("branch")), name(meta.get("id"), meta.get("session_id"))
        yield Described(cwd=self._cwd, branch=branch, outside_id=own, tools=offered(meta.get("dynamic_tools")))
        self._instructions = text(meta.get("base_instructions")) or text(meta.get("instructions"))
        if self._instructions:
            yield Instructed(self._instructions, self._session.time, "base")

    def _event(self, event: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        kind = event.get("type")
        done = mapping(event.get("item")) if kind == "item_completed" else event
        if kind == "user_message":
            yield from self._request(event.get("message"), "event", time)
        elif kind in ("task_started", "turn_started"):
            self._turns.enter(event)
        elif kind == "token_count":
            yield from miscounted(event.get("info"), line)
            yield from self._turns.counted(event, time)
        elif kind in ("task_complete", "turn_complete"):
            self._asked = None
            yield from self._turns.ended(event, time)
            yield Ended(None if event.get("error") else "completed", time)
        elif kind == "turn_aborted":
            self._asked = None
            yield from self._turns.ended(event, time)
            yield Ended(None)
        elif done.get("type") in ("sub_agent_activity", "SubAgentActivity"):
            if done.get("kind") == "started":
                ref = name(done.get("event_id"), done.get("id")) or ""
                yield from self._spawned(ref, name(done.get("agent_thread_id")), line, time)
        else:
            self._calls.completed(done, line, time, time_of(event.get("started_at_ms")))

    def _request(self, content: Any, by: str, time: str | None) -> Iterator[Fact]:
        if request := "\n".join(part for part in texts(content) if not _NOT_A_REQUEST.match(part)):
            kind, before = self._asked or (by, "")
            mirror = kind != by and (before.strip() in request or request.strip() in before)
            self._asked = None if mirror else (by, request)
            if not mirror:
                yield Asked(request, time)

    def _item(self, item: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
        if item.get("role") == "user":
            if context := "\n".join(filter(_NOT_A_REQUEST.match, texts(item.get("content")))):
                yield Instructed(context, time, self._turns.identity(context))
            yield from self._request(item.get("content"), "item", time)
        elif item.get("role") in ("system", "developer"):
            # Newer versions repeat the header's.
            if (said := text(item.get("content"))) and said != self._instructions:
                yield Instructed(said, time, self._turns.identity(said))
        elif item.get("role") == "assistant":
            self._asked = None
            if said := text(item.get("content")):
                yield Said(said, time, self._turns.identity(said))
                yield Ended(None if item.get("phase") == "commentary" else "completed", time)
        for fact in responses.item_facts(item, line, time, self._cwd):
            if isinstance(fact, Called):
                self._asked = None
                if fact.tool == "spawn_agent":
                    task = text(mapping(fact.arguments).get("message"))
                    task = text(fact.arguments.get("task_name")) if task.startswith(_ENCRYPTED) else task
                    self.scratch.put("spawn", fact.ref, value=task)
            elif isinstance(fact, Answered):
                child = name(mapping(unpacked(text(fact.output))).get("agent_id"))
                yield from self._spawned(fact.ref, child, line, time)
            yield replace(fact, identity=self._turns.identity(fact.text)) if isinstance(fact, Said) else fact

    def _spawned(self, ref: str, child: str | None, line: int, time: str | None) -> Iterator[Fact]:
        task, session = self.scratch.get("spawn", ref), self._session
        if task is not None and session and child:
            yield LoggedRun(
                key=(self.name, child),
                agent=self.name,
                version=session.version,
                task=task,
                parent=session.key,
                launched_by=ref,
                hooked_as=session.hooked_as and (session.hooked_as[0], child),
                time=time,
                line=line,
            )
            yield session
