"""Lists of chat messages in OpenAI's and Anthropic's shapes: bare or wrapped, one run or many."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.facts import (
    Answered,
    Asked,
    Called,
    Conversation,
    Described,
    Ended,
    Fact,
    Instructed,
    LoggedRun,
    Noted,
    Said,
    Used,
    damaged,
)
from ledger._importers.formats import anthropic, claude_prompts, responses
from ledger._importers.formats.chat_shapes import Shapes
from ledger._importers.formats.counts import miscounted, tokens_of
from ledger._importers.formats.fields import flags_error, items, mapping, name, reads_as_error, text, time_of
from ledger._importers.formats.offers import offered
from ledger._importers.formats.reader import Reader
from ledger._importers.formats.wrappers import HOLDERS, expected_of, is_message, messages_in, score_of
from ledger._importers.identity import digest
from ledger._importers.records import Record, line_of

_TRIAL = ("trial", "epoch", "seed", "id", "run_id", "session_id", "conversation_id", "model", "model_name")

Messages = Callable[[], Iterable[tuple[int, Any]]]


def _is_empty(value: Any) -> bool:
    held = [given for key in HOLDERS if isinstance(given := mapping(value).get(key), list)]
    return bool(held) and not any(held)


class Chat(Reader):
    name = "chat"
    _loose: Record | None = None
    """The first of the messages that stand in the file with no wrapper."""

    @staticmethod
    def recognises(value: Any) -> bool:
        crashed = _is_empty(value) and ("task_id" in value or "instance_id" in value)
        return crashed or is_message(value) or messages_in(value) is not None

    def continues(self, value: Any) -> bool:
        """A trial that crashed has no messages, but it counts. So does an item of a type that is new."""
        record = mapping(value)
        return _is_empty(record) or (self._loose is not None and ("type" in record or "role" in record))

    def read(self, record: Record) -> Iterator[Fact]:
        value, line = record.value, record.line
        messages = None if is_message(value) else messages_in(value)
        loose = messages is None and ("role" in value or "type" in value)
        if self._loose and (not loose or record.array != self._loose.array):
            yield from self.close()
        if loose:
            if self._loose is None:
                self._loose = record
                self.scratch.rows("DELETE FROM messages")
            self.scratch.rows("INSERT INTO messages VALUES (?, ?)", line, pickle.dumps(value))
        else:
            yield from _run(mapping(value), lambda: ((line_of(each, line), each) for each in messages or ()), line)

    def close(self) -> Iterator[Fact]:
        if first := self._loose:
            self._loose = None
            yield from _run({}, self._kept, first.line)

    def _kept(self) -> Iterator[tuple[int, Any]]:
        for line, body in self.scratch.rows("SELECT line, body FROM messages ORDER BY rowid"):
            yield line, pickle.loads(body)


def _run(wrapper: dict[str, Any], messages: Messages, line: int) -> Iterator[Fact]:
    about = {**mapping(wrapper.get("metadata")), **wrapper}
    task_key = name(about.get("task_id"), about.get("instance_id"))
    opening = mapping(next(iter(messages()), (line, None))[1])
    system = text(opening.get("content") if opening.get("role") in ("system", "developer") else about.get("system"))
    score, problems = score_of(about, line)
    yield from problems
    session = LoggedRun(
        key=("chat", digest(task_key, system, [name(about.get(key)) for key in _TRIAL])),
        agent=name(about.get("agent"), about.get("agent_name"), about.get("model"), about.get("model_name")) or "chat",
        version=name(about.get("agent_version")),
        time=time_of(about.get("timestamp", opening.get("timestamp"))),
        task_key=task_key,
        line=line,
    )

    def facts() -> Iterator[Fact]:
        yield _described(about)
        if system and opening.get("role") not in ("system", "developer"):
            yield Instructed(system)
        shapes, counted = Shapes(), False
        for at, message in messages():
            yield from shapes.around(message, list(_message(message, at)), at)
            yield from miscounted(mapping(message).get("usage"), at)
            if "usage" in mapping(message) and (used := _used(message, about, None)).tokens:
                counted = True
                yield used
        response = mapping(about.get("response"))
        used = _used(response or about, about, "all")
        if not counted and (used.model or used.tokens):
            yield from miscounted((response or about).get("usage"), line)
            yield replace(used, summed=not response)
        if mapping(wrapper.get("info")).get("exit_status") in ("submitted", "Submitted"):
            yield Ended("completed")

    # A run is known by how it begins, so one that holds nothing would be taken for the start of any other.
    if task_key or score is not None or any(isinstance(fact, Asked | Said | Called) for fact in facts()):
        yield Conversation(session=session, facts=facts, score=score)
    else:
        yield from (fact for fact in facts() if isinstance(fact, Noted))
        yield Noted(line, "these messages hold no request, answer or call, so they give no run")


def _described(about: dict[str, Any]) -> Described:
    return Described(
        outside_id=name(*map(about.get, ("session_id", "conversation_id", "run_id", "id"))),
        trial=name(about.get("trial"), about.get("epoch")),
        tools=offered(_setting(about, "tools") or _setting(about, "functions")),
        expected=expected_of(about),
    )


def _setting(about: dict[str, Any], key: str) -> Any:
    return about.get(key, mapping(about.get("request")).get(key))


def _used(holder: dict[str, Any], about: dict[str, Any], identity: str | None) -> Used:
    """By a message, or by the whole chat. The id of either may be that of a task, which each trial repeats."""
    model = name(holder.get("model"), _setting(about, "model"), about.get("model_name"))
    time = time_of(holder.get("timestamp", holder.get("created")))
    return Used(identity=identity, model=model, tokens=tokens_of(holder.get("usage")), time=time)


def _message(message: Any, line: int) -> Iterator[Fact]:
    if not isinstance(message, dict) or not (name(message.get("role")) or name(message.get("type"))):
        yield damaged(line, "an entry of the message list has no role")
        return
    role, content = (name(message.get("role")) or "").lower(), message.get("content")
    time = time_of(message.get("timestamp"))
    if role == "user" and message.get("tool_calls"):
        yield Noted(line, "a call that the user made, and not the agent, is left out with its result")
    elif role in ("assistant", "ai", "model") or message.get("tool_calls"):
        yield from _assistant(message, line, time)
    elif role in ("tool", "function"):
        for each in map(mapping, items(message.get("tool_messages")) or [message]):
            if each.get("requestor") != "user":
                yield from _results(each, line_of(each, line), time)
    elif role in ("user", "human"):
        results = [block for block in items(content) if mapping(block).get("type") == "tool_result"]
        yield from (anthropic.answered(block, line_of(block, line), time) for block in results)
        if results:
            yield from (Asked(words, time, follows_up=True, aside=True) for words in claude_prompts.requests(content))
        elif request := text(content):
            yield Asked(request, time, follows_up=True)
    elif not role:
        for fact in responses.item_facts(message, line, time):
            failed = isinstance(fact, Answered) and fact.status == "succeeded" and reads_as_error(fact.output)
            yield replace(fact, status="failed") if failed and isinstance(fact, Answered) else fact
    elif role not in ("system", "developer"):
        yield Noted(line, f"a message of the role {role[:40]!r} is left out")
    elif instructions := text(content):
        yield Instructed(instructions, time)


def _assistant(message: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
    last: Fact | None = None
    thoughts = items(message.get("reasoning_content"))
    for place, block in enumerate(thoughts + items(message.get("content"))):
        kind = name(mapping(block).get("type")) or ""
        if kind in anthropic.USES:
            yield (last := anthropic.called(block, line_of(block, line), time=time))
        elif kind.endswith("_tool_result"):
            yield anthropic.answered(block, line_of(block, line), time)
        elif said := anthropic.spoken(block, time):
            yield (last := replace(said, thinking=True) if place < len(thoughts) else said)
        elif unread := anthropic.unread_call(block, line_of(block, line)):
            yield (last := unread)
    for call in items(unpacked(message.get("tool_calls") or message.get("function_call") or None)):
        if not isinstance(call, dict):
            yield damaged(line, "a tool call is not an object")
            continue
        function = mapping(call.get("function") or call.get("custom")) or call
        tool, call_id = name(function.get("name"), call.get("function")) or "", name(call.get("id"))
        arguments = unpacked(function.get("arguments", function.get("args", function.get("input"))))
        at = line_of(call, line)
        yield (last := Called(ref=call_id or "", call_id=call_id, tool=tool, arguments=arguments, line=at, time=time))
    if message.get("action") and not isinstance(last, Called):
        yield Noted(line, "an action that is written as text is not a tool call, and is left out")
    elif isinstance(last, Said):
        yield Ended("completed", time)


def _results(message: dict[str, Any], line: int, time: str | None) -> Iterator[Fact]:
    output, error = message.get("content"), message.get("error")
    if blocks := [block for block in items(output) if mapping(block).get("type") == "tool_result"]:
        yield from (anthropic.answered(block, line_of(block, line), time) for block in blocks)
        return
    flagged = error or flags_error(message)
    said = text(output) or text(mapping(error).get("message", error))
    named = message.get("tool_call_id", message.get("id"))
    for ref in items(message.get("tool_call_ids")) or [named]:
        yield Answered(
            ref=name(ref) or "",
            status=anthropic.error_ending(said)[0] if flagged or reads_as_error(output) else "succeeded",
            output=output,
            message=said,
            line=line,
            time=time,
        )
