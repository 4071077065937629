"""A good and a bad run of one task, from where they part. Until there, both were told and had said just the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, BinaryIO

import orjson

from projections._exports.lines import write_lines
from projections._exports.training import Line, whole_runs, with_tools
from projections._extract import Extract
from projections._history.chat import chat_of, parsed
from projections._history.fold import History, load
from projections._history.tasks import task_of

_REASONS = {
    "alone": "their task has no achieved run",
    "tools": "no achieved run of their task was offered the same tools",
    "told": "they part from each achieved run at a message that is not the assistant's, such as the user's",
    "alike": "they are the same as an achieved run for as long as both go on",
}


def write(extract: Extract, file: BinaryIO) -> int:
    return write_lines(_pairs(extract), file)


def _pairs(extract: Extract) -> Iterator[Line]:
    """Each missed run is in one pair at most, so a task with many runs does not swamp the rest."""
    tasks: dict[str, dict[bool, list[str]]] = defaultdict(lambda: {True: [], False: []})
    for history in whole_runs(extract):
        if history.achieved is not None:
            tasks[task_of(history.started) or history.id][history.achieved].append(history.id)
    unpaired = Counter[str]()
    for runs in (runs for runs in tasks.values() if runs[False]):
        forks = _Forks(extract, runs[True])
        for run_id in runs[False]:
            if isinstance(found := forks.pair(run_id), str):
                unpaired[found] += 1
            else:
                yield found
    extract.notes += (f"missed runs in no pair, since {_REASONS[why]}: {count:,}" for why, count in unpaired.items())
    if not any(runs[False] for runs in tasks.values()):
        extract.notes.append(
            "a pair needs a missed run and an achieved one of the same task, and no run here is missed"
        )


class _Forks:
    """For each beginning of an achieved run, the ways in which the assistant went on from it."""

    def __init__(self, extract: Extract, achieved: list[str]) -> None:
        self._extract, self._any = extract, bool(achieved)
        self._ways: dict[bytes, dict[bytes, str]] = defaultdict(dict)
        self._known: set[bytes] = set()
        for run_id in achieved:
            history, chat = self._read(run_id)
            marks = _marks(history, chat)
            self._known.update(marks)
            for place, message in enumerate(chat):
                if message["role"] == "assistant":
                    self._ways[marks[place]].setdefault(marks[place + 1], run_id)

    def _read(self, run_id: str) -> tuple[History, list[Line]]:
        history = load(self._extract.store, run_id, through=self._extract.head, children=False)
        return history, chat_of(history, self._extract.now)

    def pair(self, missed: str) -> Line | str:
        """The pair, or a key of `_REASONS`. A step that some achieved run took too is not held against this one."""
        if not self._any:
            return "alone"
        history, bad = self._read(missed)
        marks = _marks(history, bad)
        if marks[0] not in self._known:
            return "tools"
        place = next((place for place in range(len(bad)) if marks[place + 1] not in self._known), None)
        if place is None:
            return "alike"
        if not (place and bad[place]["role"] == "assistant" and (ways := self._ways.get(marks[place]))):
            return "told"
        history, good = self._read(next(iter(ways.values())))
        return with_tools({"prompt": good[:place], "chosen": good[place:], "rejected": bad[place:]}, history)


def _marks(history: History, chat: list[Line]) -> list[bytes]:
    """A digest of each beginning, from the empty one on. The tools on offer are part of the prompt."""
    tools = sorted(orjson.dumps(one, option=orjson.OPT_SORT_KEYS) for one in with_tools({}, history).get("tools", ()))
    marks = [sha256(b"".join(tools)).digest()]
    for message in chat:
        marks.append(sha256(marks[-1] + orjson.dumps(_meaning(message), option=orjson.OPT_SORT_KEYS)).digest())
    return marks


def _meaning(message: Line) -> list[Any]:
    """Without the ids of calls, which differ in every run, or the spelling of their arguments."""
    functions = (call.get("function") or call for call in message.get("tool_calls") or ())
    calls = [[one.get("name"), parsed(one.get("arguments"))] if isinstance(one, dict) else one for one in functions]
    return [message.get("role"), message.get("content") or None, calls]
