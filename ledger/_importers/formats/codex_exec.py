"""What `codex exec --json` prints. Each start numbers its items from 0 again, so each is known by what it holds."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.facts import Described, Ended, Fact, LoggedRun, Noted, Said, Used, damaged
from ledger._importers.formats import codex_items
from ledger._importers.formats.codex_turns import COUNTS
from ledger._importers.formats.counts import counts, miscounted, tokens_within
from ledger._importers.formats.fields import items, keyword, mapping, name, text
from ledger._importers.formats.reader import Kept, Reader
from ledger._importers.records import Record

_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_NO_CALLS = ("agent_message", "assistant_message", "reasoning", "plan", "todo_list", "error")


class CodexExec(Reader):
    name = "codex-exec"
    _kept: Kept | None = None
    _thread: str | None = None
    _start = 0

    @staticmethod
    def recognises(value: Any) -> bool:
        event = mapping(value)
        kind = event.get("type")
        return (kind == "thread.started" and "thread_id" in event) or (
            kind in _ITEM_EVENTS and "id" in mapping(event.get("item"))
        )

    @classmethod
    def opens(cls, value: Any) -> bool:
        return cls.recognises(value) and value["type"] == "thread.started"

    def read(self, record: Record) -> Iterator[Fact]:
        event, line = record.value, record.line
        if event["type"] == "thread.started" or self._kept is None:
            yield from self.close()
            self._thread = thread = name(event.get("thread_id"))
            rollout = ("codex", thread) if thread else None
            session = LoggedRun(key=(self.name, thread or ""), agent="codex", fuller=rollout, line=line)
            self._kept = Kept(session, self.scratch)
            self._kept.add(Described(outside_id=thread))
            self._start = self._kept.number
        for fact in self._facts(event, line):
            if isinstance(fact, Noted):
                yield fact
            else:
                self._kept.add(fact)

    def close(self) -> Iterator[Fact]:
        if self._kept:
            yield self._kept.conversation()

    def _facts(self, event: dict[str, Any], line: int) -> Iterator[Fact]:
        match event["type"]:
            case "turn.started":
                yield Ended(None)
            case "turn.failed":
                yield Ended("failed")
            case "turn.completed":
                if usage := event.get("usage"):
                    # It is the thread's total so far, also after a resume.
                    identity = self._thread and f"codex-exec {self._thread}"
                    yield from miscounted(usage, line)
                    yield Used(identity=identity, tokens=tokens_within(*counts(usage, *COUNTS)), summed=True)
                yield Ended("completed")
            case kind if kind in _ITEM_EVENTS:
                yield from self._item(mapping(event.get("item")), kind == "item.completed", line)

    def _item(self, item: dict[str, Any], over: bool, line: int) -> Iterator[Fact]:
        kind, ref = item.get("type", item.get("item_type")), name(item.get("id")) or ""
        if kind in _NO_CALLS:
            if over and (said := text(item.get("text"))):
                yield Said(said, thinking=kind == "reasoning")
            return
        item = _as_in_a_rollout(kind, {**item, "status": keyword(item.get("status"))})
        if (call := codex_items.call_of(item, line, None)) is None:
            if over:
                yield damaged(line, f"an item of the unknown type {str(kind)[:40]!r} is left out")
            return
        # A search has its query only at its end.
        if kind == "web_search" and not over:
            return
        if not self.scratch.get("exec open", self._start, ref):
            # An id that every start repeats would mislead whoever looks a call up by it.
            yield replace(call, call_id=None)
        self.scratch.put("exec open", self._start, ref, value=not over)
        if over and item.get("status") != "in_progress":
            yield codex_items.answer_of(item, ref, line, None)


def _as_in_a_rollout(kind: Any, item: dict[str, Any]) -> dict[str, Any]:
    match kind:
        case "command_execution":
            # Here a failure with no exit code does not show that nothing ran.
            return {**item, "type": "CommandExecution", "command": _words(item.get("command")), "duration": None}
        case "file_change":
            listed = map(mapping, items(item.get("changes")))
            changes = {name(change.get("path")) or "": {"type": keyword(change.get("kind"))} for change in listed}
            return {**item, "type": "FileChange", "changes": dict(sorted(changes.items()))}
        case "mcp_tool_call":
            return {**item, "type": "McpToolCall"}
        case "collab_tool_call":
            tool = "wait_agent" if item.get("tool") == "wait" else item.get("tool")
            told = {key: item.get(key) for key in ("receiver_thread_ids", "agents_states")}
            return {**item, "type": "CollabAgentToolCall", "tool": tool, "result": told}
        case "web_search":
            return {**item, "type": "Extension", "kind": "web_search"}
    return {}


def _words(command: Any) -> Any:
    """A shell with its script, if that is what the text spells."""
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return command
    is_script = len(words) in (3, 4) and words[-2] in ("-c", "-lc", "/c", "-Command")
    return words if is_script and words[0].lower().removesuffix(".exe").endswith(("sh", "shell", "cmd")) else command
