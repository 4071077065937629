"""The calls that one `exec` script made.

Most leave an item. One that was refused leaves only an error, so the script's text has to say which it was.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.exact import unpacked
from ledger._importers.facts import Answered, Called, Fact, Launched, Noted
from ledger._importers.formats import responses
from ledger._importers.formats.codex_items import COMMAND, PATCH
from ledger._importers.formats.fields import mapping, name, texts
from ledger._importers.formats.javascript import Planned, outline

_ERROR = "Script error:\n"
_BLOCKED_TOOL = re.compile(r"Tool call blocked by PreToolUse hook(?s:.*)\. Tool: (\w+)\s*\Z")
_PROCESS_TOOLS = (COMMAND, "write_stdin")


def _command(arguments: Any) -> str | None:
    return name(mapping(arguments).get("cmd"))


class Script:
    def __init__(self, call: Called, *, itemised: bool) -> None:
        """`itemised` says that the log has an item for a command that ended."""
        self.call, self._itemised = call, itemised
        self._planned, self._prints_output = outline(call.arguments if isinstance(call.arguments, str) else "")
        self._unseen = dict(enumerate(self._planned))
        self._made: list[tuple[Called, Answered]] = []
        self._printed: list[str] = []
        self._launch: Launched | None = None
        self.result: Answered | None = None

    def hear(self, result: Answered) -> None:
        """Its own result, or that of a wait for it."""
        self._printed += texts(result.output)
        if responses.running_as(result.message):
            self._launch = self._launch or Launched(self.call.ref, result.time)
        else:
            self.result = replace(result, ref=self.call.ref)

    def names(self, call: Called) -> bool:
        """Whether it spells out this very command, which has had no item yet."""
        command = _command(call.arguments)
        return call.tool == COMMAND and any(_command(each.arguments) == command for each in self._unseen.values())

    def started(self, process: str | None) -> bool:
        return process is not None and any(name(chunk.get("session_id")) == process for chunk in self._chunks())

    def take(self, call: Called, answer: Answered) -> None:
        self._made.append((call, answer))
        command = _command(call.arguments) if call.tool == COMMAND else None
        alike = [
            at for at, each in self._unseen.items() if each.tool.replace("__", "_") == call.tool.replace("__", "_")
        ]
        if call.tool == PATCH:
            # Codex takes a patch out of a command line, and applies it itself.
            alike += (at for at, each in self._unseen.items() if PATCH in (_command(each.arguments) or ""))
        same = [at for at in alike if not command or _command(self._unseen[at].arguments) == command]
        same += (at for at in alike if self._unseen[at].arguments is None)
        # What stands in a loop may be made again.
        if same and (self._unseen[same[0]].certain or self._unseen[same[0]].arguments is not None):
            del self._unseen[same[0]]

    @property
    def awaits_more(self) -> bool:
        """It is not over, or a command of it may outlive it."""
        if self.result is None:
            return True
        if not self._itemised or self.result.status != "succeeded":
            return False
        ended = self._exits()
        commands = [each for at, each in self._unseen.items() if each.tool == COMMAND and at not in ended]
        return any(each.certain or not self._made for each in commands)

    def facts(self) -> Iterator[Fact]:
        """Its calls, or the script itself if none is known."""
        told = self._told()
        if not self._made and not told:
            yield self.call
            yield from self._own_ending()
            return
        for call, answer in self._made:
            yield self.inner(call)
            yield answer
        for number, (planned, ended) in enumerate([*told, *self._untold()]):
            ref = f"{self.call.ref}:{number}"
            given = {"call_id": None, "ref": ref, "identity": ref, "tool": planned.tool, "arguments": planned.arguments}
            yield self.inner(replace(self.call, **given))
            if ended:
                yield replace(ended, ref=ref)
        if self._unseen and self.result and self.result.status == "succeeded" and self.awaits_more:
            yield Noted(self.call.line, "a command of this script has not ended in the log, and is left out until then")

    def inner(self, call: Called) -> Called:
        return replace(call, within=self.call, turn=self.call.ref, cwd=call.cwd or self.call.cwd)

    def _own_ending(self) -> Iterator[Fact]:
        if self._launch:
            yield self._launch
        if self.result is None:
            return
        chunks = self._chunks() if any(each.tool == COMMAND for each in self._planned) else []
        if self.result.status != "succeeded":
            unparsed = self._error().startswith("SyntaxError") and "\n    at " not in self._error()
            yield replace(self.result, effect="none") if unparsed else self.result
        elif any(chunk.get("exit_code") for chunk in chunks):
            yield replace(self.result, status="failed")
        elif chunks and "exit_code" not in chunks[-1]:
            yield Launched(self.call.ref, self.result.time)
        else:
            yield self.result

    def _error(self) -> str:
        failed = self.result and self.result.message.startswith("Script failed") and self._printed
        return self._printed[-1].rpartition(_ERROR)[2] if failed and _ERROR in self._printed[-1] else ""

    def _chunks(self) -> list[dict[str, Any]]:
        """The results of commands that it printed whole."""
        printed = () if self._prints_output else (mapping(unpacked(part)) for part in self._printed)
        return [part for part in printed if "wall_time_seconds" in part]

    def _exits(self) -> dict[int, dict[str, Any]]:
        """The printed result of each command that ended, if there is one for each in turn."""
        asked = [at for at, each in enumerate(self._planned) if each.tool in _PROCESS_TOOLS]
        chunks = self._chunks()
        if len(chunks) != len(asked) or not all(self._planned[at].certain for at in asked):
            return {}
        pairs = zip(asked, chunks, strict=True)
        return {at: chunk for at, chunk in pairs if "exit_code" in chunk and self._planned[at].tool == COMMAND}

    def _told(self) -> list[tuple[Planned, Answered | None]]:
        """The calls that have no item, but whose end the script's result shows."""
        if self.result is None:
            return []
        told: list[tuple[Planned, Answered | None]] = []
        for at, chunk in self._exits().items():
            if planned := self._unseen.pop(at, None):
                printed = name(chunk.get("output")) or ""
                ended = replace(self.result, status="succeeded", output=printed, message=printed)
                told.append((planned, replace(ended, status="failed") if chunk["exit_code"] else ended))
        for words in self._errors():
            status, effect, _ = responses.ending(words)
            ended = replace(self.result, status=status, effect=effect, output=words, message=words)
            stopped = status == "denied" or effect == "none"
            if stopped and not self._explains_item(ended) and (planned := self._stopped(words)):
                told.append((planned, ended))
        return told

    def _errors(self) -> Iterator[str]:
        """The refusals that it caught and printed, and the error that ended it. Never what a command wrote."""
        error = self._error()
        trusted = self._itemised or not self._prints_output
        parts = [part for part in self._printed[: -1 if error else None] if "wall_time_seconds" not in part[:80]]
        caught = [part[found.start() :] for part in parts if trusted and (found := responses.BLOCKED.search(part))]
        for words in filter(None, [*caught, error]):
            if not any(answer.effect is None and words[:30] in answer.message for _, answer in self._made):
                yield words

    def _explains_item(self, ended: Answered) -> bool:
        """A command that was not approved has an item, which does not say why it failed."""
        for at, (call, answer) in enumerate(self._made):
            unrun = answer.effect == "none" or answer.status == "denied"
            if unrun and not responses.BLOCKED.match(ended.message):
                self._made[at] = call, replace(ended, ref=call.ref, time=answer.time)
                return True
        return False

    def _stopped(self, words: str) -> Planned | None:
        """The call that an error is about. Its arguments are given only if it can be no other."""
        tools = [COMMAND, PATCH]
        if blocked := _BLOCKED_TOOL.match(words):
            tools = [blocked[1]]
        elif named := [
            each for each in (*_PROCESS_TOOLS, PATCH) if words.startswith((each, each.removeprefix("apply_")))
        ]:
            tools = named
        elif words.startswith("unable to locate image"):
            tools = ["view_image"]
        suspects = [at for at, each in self._unseen.items() if each.tool in tools]
        if not suspects:
            return Planned(blocked[1], None, certain=False) if blocked else None
        first = self._unseen[suspects[0]]
        # Without items, a command that ran looks the same as one that did not.
        if len(suspects) > 1 and not (first.certain and self._itemised and not self._chunks()[len(self._made) :]):
            return first._replace(arguments=None)
        return self._unseen.pop(suspects[0])

    def _untold(self) -> Iterator[tuple[Planned, Answered | None]]:
        """The calls that it must have made, of a kind that leaves no item in this log. Their end is not known."""
        if self.result and self.result.status == "succeeded":
            for planned in self._unseen.values():
                if planned.certain and not (self._itemised and planned.tool == COMMAND):
                    done = replace(self.result, output=None, message="")
                    yield planned, None if planned.tool == COMMAND else done
