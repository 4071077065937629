"""Gemini CLI's session files: one document, or lines on which a message comes again each time that it has grown."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.facts import Answered, Asked, Called, Described, Ended, Fact, Launched, LoggedRun, Said, Used
from ledger._importers.formats import gemini_results
from ledger._importers.formats.counts import counts, miscounted, tokens_within
from ledger._importers.formats.fields import items, keyword, mapping, name, text, texts, time_of
from ledger._importers.formats.reader import Reader
from ledger._importers.identity import digest
from ledger._importers.records import Record, line_of

_NOT_A_REQUEST = re.compile(r"\s*(?:<(?:session|hook)_context>|System: )")
_FOLDER = re.compile(r"<session_context>(?s:.*?)\*\*Workspace Directories:\*\*\s+\S (.+)")
_OVER = ("success", "error", "cancelled")


def is_child(value: Any) -> bool:
    return Gemini.recognises(value) and value.get("kind") == "subagent"


class Gemini(Reader):
    name = "gemini-cli"
    _session: LoggedRun
    _cwd: str | None = None

    @staticmethod
    def recognises(value: Any) -> bool:
        header = mapping(value)
        return "sessionId" in header and "type" not in header and ("projectHash" in header or _has_messages(header))

    def continues(self, value: Any) -> bool:
        return any(key == "type" or key.startswith("$") for key in mapping(value))

    def read(self, record: Record) -> Iterator[Fact]:
        """Rewinds and patches only change what the model sees from then on. What was done stays done."""
        entry, line = record.value, record.line
        if self.recognises(entry):
            yield from self._begin(entry, line)
        for message in map(mapping, [entry] if "type" in entry else items(entry.get("messages"))):
            yield from self._message(message, line_of(message, line))
        # This replaces the model's history. Summaries and copies under new ids are part of it, and were never said.
        for message in map(mapping, items(mapping(entry.get("$set")).get("messages"))):
            if message.get("toolCalls") or message.get("tokens"):
                yield from self._message(message, line_of(message, line))
            else:
                yield from self._folder(message)

    def _begin(self, header: dict[str, Any], line: int) -> Iterator[Fact]:
        session, folder = name(header["sessionId"]) or digest(header.get("startTime")), self.path.absolute().parent
        # Only its folder says whose sub-agent it is.
        parent = (self.name, folder.name) if is_child(header) and folder.parent.name == "chats" else None
        time, self._cwd = time_of(header.get("startTime")), None
        self._session = LoggedRun(key=(self.name, session), agent=self.name, time=time, parent=parent, line=line)
        yield self._session
        yield Described(outside_id=session)

    def _folder(self, message: dict[str, Any]) -> Iterator[Fact]:
        if message.get("type") == "user" and (found := _FOLDER.match(text(message.get("content")))):
            self._cwd = found[1].strip()
            yield Described(cwd=self._cwd)

    def _is_new(self, *key: str | None) -> bool:
        return key[-1] is None or not self.scratch.count("gemini", self._session.key, *key)

    def _message(self, message: dict[str, Any], line: int) -> Iterator[Fact]:
        kind, own, time = keyword(message.get("type")), name(message.get("id")), time_of(message.get("timestamp"))
        parts = texts([part for part in items(message.get("content")) if not mapping(part).get("thought")])
        if kind == "user" and self._is_new("asked", own):
            yield from self._folder(message)
            # What the user typed, without the files that it brought in.
            typed = texts(message.get("displayContent")) or parts
            if request := "\n".join(part for part in typed if not _NOT_A_REQUEST.match(part)):
                yield Asked(request, time, own)
        elif kind == "error":
            yield Ended(None)
        elif kind == "gemini" or "toolCalls" in message:
            yield from miscounted(message.get("tokens"), line_of(message, line))
            yield from self._reply(message, "".join(parts), own, time)
            for call in map(mapping, items(message.get("toolCalls"))):
                yield from self._call(call, own, line_of(call, line), time)

    def _reply(self, message: dict[str, Any], said: str, own: str | None, time: str | None) -> Iterator[Fact]:
        thoughts = (
            text([one.get("subject"), one.get("description")]) for one in map(mapping, items(message.get("thoughts")))
        )
        if (thought := "\n\n".join(filter(None, thoughts))) and self._is_new("thought", own):
            yield Said(thought, time, own and f"{own} thought", thinking=True)
        if said and self._is_new("said", own):
            yield Said(said, time, own)
            yield Ended("completed", time)
        if mapping(tokens := message.get("tokens")) and self._is_new("used", own):
            prompt, tool, output, thinking, cached = counts(tokens, "input", "tool", "output", "thoughts", "cached")
            used = tokens_within(prompt + tool, output + thinking, cached)
            yield Used(identity=own, model=name(message.get("model")), provider="google", tokens=used, time=time)

    def _call(self, call: dict[str, Any], turn: str | None, line: int, began: str | None) -> Iterator[Fact]:
        own, tool, arguments = name(call.get("id")), name(call.get("name")) or "", call.get("args")
        ref, status, time = own or digest(tool, arguments), keyword(call.get("status")), time_of(call.get("timestamp"))
        if self._is_new("called", turn, ref):
            yield Called(
                ref=ref, call_id=own, tool=tool, arguments=arguments, line=line, time=began, turn=turn, cwd=self._cwd
            )
            if child := name(call.get("agentId")):
                parent = self._session
                yield replace(
                    parent,
                    key=(self.name, child),
                    parent=parent.key,
                    launched_by=ref,
                    time=began,
                    line=line,
                    task=text([mapping(arguments).get(key) for key in ("prompt", "objective")]) or None,
                )
                yield parent
        if status not in _OVER or not self._is_new("answered", turn, ref):
            return
        response = _response(call.get("result"), own)
        output = response.get("error") or response.get("output", response or call.get("result"))
        said = text(output) or text(call.get("resultDisplay"))
        if gemini_results.is_launch(tool, said):
            yield Launched(ref, time)
            return
        ending, effect = gemini_results.ending(
            tool, "error" if status == "success" and response.get("error") else status, said
        )
        yield Answered(ref=ref, status=ending, effect=effect, output=output, message=said, line=line, time=time)


def _has_messages(header: dict[str, Any]) -> bool:
    return any(mapping(message).get("type") == "gemini" for message in items(header.get("messages")))


def _response(result: Any, call_id: str | None) -> dict[str, Any]:
    """A call's result may hold those of its siblings too."""
    given = [mapping(part["functionResponse"]) for part in map(mapping, items(result)) if "functionResponse" in part]
    own = [each for each in given if name(each.get("id")) == call_id] or given
    return mapping(own[0].get("response")) if own else {}
