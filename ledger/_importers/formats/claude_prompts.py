"""Where a Claude Code transcript keeps what the user said, and how that is told from what the program wrote."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from ledger._importers.facts import Answered, Asked, Called
from ledger._importers.formats.fields import mapping, name, text, texts, time_of

INTERRUPT = "[Request interrupted by user"
_BY_THE_PROGRAM = re.compile(
    r"\s*(?:<(?:local-command-\w+|bash-\w+|system-reminder|(?:task|agent)-notification|ide_\w+|user-prompt-submit-hook)>"
    r"|Caveat: The messages below were generated)"
)
_PREFACE = re.compile(r"(?:\s*+<(system-reminder|ide_\w+)>.*?</\1>)++", re.DOTALL)
_COMMAND = re.compile(r"<command-(name|args)>([^<]*)<")
_SLASH = re.compile(r"/[\w:-]+(?:\s|\Z)")
_FEEDBACK = re.compile(
    r"(?:The user doesn.t want to|Permission for this tool use was denied)[^\n]*?[Tt]he user said:\s*(.+)", re.DOTALL
)


def _after_preface(part: str) -> str:
    """What the user typed after the notes that the program put before it."""
    found = _PREFACE.match(part)
    rest = part[found.end() :].strip() if found else ""
    return "" if _BY_THE_PROGRAM.match(rest) else rest


def is_notification(text: str) -> bool:
    """Whether the program wrote this prompt, and not the user."""
    return _BY_THE_PROGRAM.match(text) is not None and not _after_preface(text)


def requests(content: Any) -> list[str]:
    """The user's words in a message. How the plain parts are joined is stored format."""
    parts = texts(content)
    plain = "\n".join(part for part in parts if not _BY_THE_PROGRAM.match(part))
    if plain.startswith(INTERRUPT):
        plain = plain.partition("]")[2].strip()
    return [words for words in (plain, *map(_after_preface, parts)) if words]


def command(request: str) -> list[str]:
    """A slash command as it was typed. The first release cut it at a `<`, and then both forms are given."""
    found = dict(_COMMAND.findall(request))
    whole = request.partition("<command-args>")[2].rpartition("</command-args>")[0]
    forms = (found.get("args", ""), whole or found.get("args", ""))
    return [f"{found.get('name', '')} {given}".strip() for given in dict.fromkeys(forms)]


def reply(call: Called, result: Answered, details: dict[str, Any]) -> str | None:
    """What the user said by rejecting a call, approving a plan or answering a question."""
    if result.status == "denied":
        found = _FEEDBACK.match(result.message)
        return found[1].strip() if found else None
    if result.status == "succeeded" and call.tool == "AskUserQuestion":
        answers = (f"{question} {text(answer)}" for question, answer in mapping(details.get("answers")).items())
        return "\n".join(answers) or result.message
    if call.tool == "ExitPlanMode" and result.message.startswith("User has approved"):
        plan = text(details.get("plan")) or text(mapping(call.arguments).get("plan"))
        return f"Approved the plan:\n{plan}" if plan else "Approved the plan."
    return None


class Queue:
    """Prompts that were typed while the agent worked. One that joins the turn may stand nowhere but here."""

    def __init__(self) -> None:
        self._waiting: deque[Asked] = deque(maxlen=100)
        self._taken: deque[Asked] = deque(maxlen=100)

    def operate(self, entry: dict[str, Any]) -> None:
        words, time = "\n".join(requests(entry.get("content"))), time_of(entry.get("timestamp"))
        match entry.get("operation"):
            case "enqueue":
                self._waiting.append(Asked(words, time, f"queued:{time}"))
            case "dequeue" if self._waiting:
                self._waiting.popleft()  # It becomes a message.
            case "popAll":
                self._waiting.clear()  # The user took them back.
            case "remove":
                for each in [each for each in self._waiting if "content" not in entry or each.text == words]:
                    self._waiting.remove(each)
                    if (name(entry.get("reason")) or "absorbed").startswith("absorbed"):
                        self._taken.append(each)

    def claim(self, words: str) -> Asked | None:
        """The queued prompt that a message repeats, which is then told no more."""
        for held in (self._taken, self._waiting):
            if found := next((each for each in held if each.text.strip() == words.strip()), None):
                held.remove(found)
                return found
        return None

    def joined(self) -> Iterator[Asked]:
        """Those that the agent was given, and that no message repeated."""
        while self._taken:
            asked = self._taken.popleft()
            if asked.text and not _SLASH.match(asked.text):
                yield asked
