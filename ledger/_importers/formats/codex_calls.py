"""Finding how each call of a rollout really ended, which its first result often does not say."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ledger._importers.facts import Answered, Called, Fact, Launched
from ledger._importers.formats import codex_items, responses
from ledger._importers.formats.codex_script import Script
from ledger._importers.formats.counts import counts
from ledger._importers.formats.fields import mapping, name
from ledger._importers.scratch import Scratch

_MOST_HELD = 1000
_MOST_AWAITED = 100
_POLLS = {"write_stdin": "session_id", "wait": "cell_id"}


class CodexCalls:
    """Facts come out in the order that they went in. A script holds up those behind it until its calls are known."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._held: deque[Fact | Script] = deque()
        self._scripts: list[Script] = []
        """Those that may still get an item."""
        self._noted: dict[str, Answered] = {}
        """The items of direct calls whose result is still to come."""
        self._latest: Script | None = None
        self._itemised = self._has_commands = False

    def begin(self, *, itemised: bool) -> None:
        # The session before may have ended between a call's item and its result.
        self._held += self._noted.values()
        self._noted.clear()
        self._itemised, self._latest = itemised, None

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Called):
            self._call(fact)
        elif isinstance(fact, Answered):
            self._answer(fact)
        else:
            self._held.append(fact)

    def ready(self) -> Iterator[Fact]:
        while self._held:
            first = self._held[0]
            if isinstance(first, Script) and len(self._held) <= _MOST_HELD and first.awaits_more:
                return
            yield from self._release()

    def rest(self) -> Iterator[Fact]:
        self.begin(itemised=False)
        while self._held:
            yield from self._release()

    def _release(self) -> Iterator[Fact]:
        first = self._held.popleft()
        if isinstance(first, Script):
            self._scripts = [each for each in self._scripts if each is not first]
            yield from first.facts(has_commands=self._has_commands)
        else:
            yield first

    def _call(self, call: Called) -> None:
        if call.tool == "exec":
            self._latest = Script(call, itemised=self._itemised)
            self._scripts = [*(each for each in self._scripts[-_MOST_AWAITED:] if each.awaits_more), self._latest]
            self._held.append(self._latest)
            return
        self._scratch.put("state", call.ref, value="open")
        if call.tool in _POLLS:
            polled = name(mapping(call.arguments).get(_POLLS[call.tool]))
            self._scratch.put("polls", call.ref, value=(call.tool == "wait", polled))
        self._held.append(call)

    def _answer(self, result: Answered) -> None:
        ref, running = result.ref, responses.running_as(result.message)
        if script := self._script(ref):
            self._tell(script, result)
            self._remember(running, ref, is_script=True)
            return
        if polled := self._scratch.get("polls", ref):
            result = self._poll(result, polled, over=not running)
        elif noted := self._noted.pop(ref, None):
            result = _weighed(result, noted, launched=bool(running))
        elif running:
            self._remember(running, ref, is_script=result.message.startswith("Script"))
            self._scratch.put("state", ref, value="launched")
            self._held.append(Launched(ref, result.time))
            return
        self._end(result)

    def _tell(self, script: Script, result: Answered) -> None:
        script.hear(result)
        for other in self._scripts if script.result else ():
            if other.result is None:
                script.take_back(other)

    def _script(self, ref: str) -> Script | None:
        return next((each for each in self._scripts if each.call.ref == ref and each.result is None), None)

    def _remember(self, running: str | None, ref: str, *, is_script: bool) -> None:
        if running:
            self._scratch.put("running", (is_script, running), value=ref)

    def _end(self, result: Answered) -> None:
        self._noted.pop(result.ref, None)
        self._scratch.put("state", result.ref, value="ended")
        self._held.append(result)

    def _poll(self, result: Answered, polled: tuple[bool, str | None], *, over: bool) -> Answered:
        """The end that a poll tells of is that of the call that it asked about. The poll itself went well."""
        ref = self._scratch.get("running", polled)
        tells = responses.exit_code(result.message) or result.message.startswith("Script ")
        if ref is None or not tells:
            return result
        if script := self._script(ref):
            self._tell(script, result)
        elif over and self._scratch.get("state", ref) == "launched":
            self._end(replace(result, ref=ref))
        return replace(result, status="succeeded", effect=None)

    def completed(self, item: dict[str, Any], line: int, time: str | None, began: str | None) -> None:
        call = codex_items.call_of(item, line, began or time)
        if call is None or item.get("status") == "in_progress":
            return
        answer = codex_items.answer_of(item, call.ref, line, time)
        if took := mapping(item.get("duration")):
            seconds, nanoseconds = counts(took, "secs", "nanos")
            answer = replace(answer, duration_us=seconds * 10**6 + nanoseconds // 1000)
        self._has_commands |= call.tool == codex_items.COMMAND
        match self._scratch.get("state", call.ref):
            case "open":
                self._noted[call.ref] = answer
            case "launched":
                self._end(answer)
            case None:
                self._scratch.put("state", call.ref, value="ended")
                self._inner(call, answer, name(item.get("process_id")))

    def _inner(self, call: Called, answer: Answered, process: str | None) -> None:
        """An item does not name its script, and that of a slow command comes when another script is at work."""
        held = [each for each in reversed(self._scripts) if each.awaits_more]
        at_work = [each for each in held if each.result is None]
        likely = [each for each in reversed(held) if each.started(process)]
        likely += (each for each in (*at_work, *held) if each.names(call))
        likely += (each for each in at_work if each.expects(call))
        if script := next(iter([*likely, *at_work, *held]), None):
            script.take(call, answer)
        else:
            self._held += (self._latest.inner(call) if self._latest else call, answer)


def _weighed(result: Answered, noted: Answered, *, launched: bool) -> Answered:
    """The item knows whether the tool failed, since a hook or the tool may have written the result. That says why."""
    if launched:
        return noted
    result = replace(result, duration_us=noted.duration_us)
    if noted.status == "failed" and result.status != "succeeded":
        return replace(result, effect=result.effect or noted.effect)
    return replace(result, status=noted.status, effect=noted.effect)
