"""What is worth telling, and what is said of it."""

import re
from typing import Any, Literal, NamedTuple

import orjson

from ledger._domain.action import Action
from ledger._domain.event import Event
from ledger._domain.ids import derived_id
from ledger._domain.invocation import ToolEscalated
from ledger._domain.times import shifted
from ledger._store import Store
from projections._display.inert import clock_time, line
from projections._verify import Verification

Kind = Literal["call.waiting", "call.in_doubt", "seal.broken"]

_RETRY_SECONDS = 60
"""For this long, an attempt that has ended may be followed by one that settles it."""
_REPORT_SECONDS = 600
"""For this long, an attempt that has no deadline may still report."""
_LONGEST_TEXT, _MOST_TARGETS = 2000, 20
_TITLES: dict[Kind, str] = {
    "call.waiting": "A call waits for approval",
    "call.in_doubt": "A call may or may not have taken effect",
    "seal.broken": "The ledger fails verification",
}
_SHOWN = ("agent", "tool", "rule", "status", "expires_at", "position")
_LOOKALIKES = str.maketrans(
    {"@": "(at)", "#": "\u266f", "<": "\u2039", ">": "\u203a", "`": "\u02cb", "*": "\u2217", "\\": "\u2216"}
    | {"&": "\uff06", "[": "\u27e6", "]": "\u27e7", "\uff20": "(at)"}
)
_JOINING_DOT, _JOINING_COLON = re.compile(r"[.\u3002\uff0e\uff61](?=\S)"), re.compile(r":(?=\S)")


class Notice(NamedTuple):
    id: str
    """The same at each try, and from each server."""
    kind: Kind
    timestamp: str
    path: str
    """In the viewer."""
    facts: dict[str, Any]
    """From envelopes alone."""
    content: dict[str, Any]

    def as_json(self, viewer: str) -> bytes:
        data = {"url": viewer + self.path, **self.facts} | ({"content": self.content} if self.content else {})
        return orjson.dumps({"id": self.id, "type": self.kind, "timestamp": self.timestamp, "data": data})

    def as_text(self, viewer: str) -> tuple[str, str]:
        """A title, which holds nothing from the record, and a body."""
        shown = {name: self.facts.get(name) for name in _SHOWN} | self.content
        lines = [
            f"Expires: {clock_time(value)} UTC" if name == "expires_at" else f"{name.capitalize()}: {inert(value)}"
            for name, value in shown.items()
            if value
        ]
        return _TITLES[self.kind], "\n".join([viewer + self.path, *lines, f"Notice: {self.id}"])


def inert(value: object) -> str:
    """One line in which no service finds a mention, a link or a tag. Escaping would not do: chats link bare text."""
    text = line(", ".join(map(str, value)) if isinstance(value, list) else value).translate(_LOOKALIKES)
    return _JOINING_COLON.sub("\ua789", _JOINING_DOT.sub("\u2024", text))


def kind_of(event: Event) -> Kind:
    """What a `tool.escalated` or a `tool.started` may come to."""
    return "call.waiting" if isinstance(event, ToolEscalated) else "call.in_doubt"


def standing(event: Event, call: Action, now: str) -> Literal["due", "open", "over"]:
    """Whether the attempt that this event belongs to needs a person now, may come to need one, or never will."""
    if call.started.provenance == "imported" or call.same_as:
        return "over"
    if isinstance(event, ToolEscalated):
        return "due" if call.attempts[-1].id == event.originator_id and call.awaits_approval(now) else "over"
    attempt = next(attempt for attempt in reversed(call.attempts) if attempt.started)
    if attempt.id != event.originator_id or call.effect != "unknown":
        return "over"
    if call.status(now) == "running":
        return "open"
    if not call.in_doubt(now):
        return "over"
    if attempt.outcome:
        early = not call.ended and now < shifted(attempt.outcome.timestamp, _RETRY_SECONDS)
    else:
        early = not getattr(event, "deadline", None) and now < shifted(event.timestamp, _REPORT_SECONDS)
    return "open" if early else "due"


def of_call(store: Store, event: Event, call: Action, now: str, *, content: bool) -> Notice:
    kind, run, started = kind_of(event), store.run(call.run_id).started, call.started
    facts: dict[str, Any] = {"action_id": call.id, "run_id": call.run_id, "agent": run.agent, "tool": started.tool_id}
    if isinstance(event, ToolEscalated):
        facts |= {"rule": event.rule, "expires_at": event.expires_at}
        message = asked.said("message") if (asked := call.attempts[-1].escalated) else None
    else:
        facts |= {"status": call.status(now)}
        message = failure.message if (failure := call.failure(now)) else None
    said = {}
    if content:
        said = {
            "task": _cut(run.said("task")),
            "targets": list(map(_cut, started.said("targets", [])[:_MOST_TARGETS])),
            "input": None if call.arguments is None else _cut(orjson.dumps(call.arguments).decode()),
            "message": _cut(message),
        }
    notice_id = derived_id("notice", kind, event.originator_id)
    return Notice(notice_id, kind, event.timestamp, f"/inbox?only={call.id}", facts, said)


def of_seal(store: Store, found: Verification, now: str, *, content: bool) -> Notice:
    # The counts in a problem grow with the log.
    place = str(found.position or re.sub(r"[\d,]+", "", found.problem or ""))
    said = {"problem": _cut(found.problem)} if content else {}
    notice_id = derived_id("notice", "seal.broken", store.ledger_id, place)
    return Notice(notice_id, "seal.broken", now, "/", {"ledger_id": store.ledger_id, "position": found.position}, said)


def _cut(text: str | None) -> str | None:
    return f"{text[: _LONGEST_TEXT - 1]}…" if text and len(text) > _LONGEST_TEXT else text
