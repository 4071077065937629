"""A run as it was spoken: its messages and its calls, in the order in which they came."""

from collections import defaultdict, deque
from collections.abc import Iterator
from heapq import merge
from typing import Any, NamedTuple

from ledger._domain.action import Action, ActionStarted
from ledger._domain.causes import CauseRecorded
from ledger._domain.conversation import MessageRecorded, Role
from ledger._domain.event import Event
from projections._history.fold import ERASED, History, text


class Spoken(NamedTuple):
    event: Event
    """Its own, or the cause that stands for it."""
    role: Role
    text: str | None
    thinking: bool = False
    calls: tuple[Action, ...] = ()
    """Those that it made, or as a `tool` message, answers."""

    @property
    def shape(self) -> Any:
        return self.event.said("shape")


def text_of(message: MessageRecorded, history: History) -> str | None:
    """Its own, or that of the task or the cause that its `said_in` names."""
    if message.said_in is None:
        return text(message, "text")
    holder = history.started if message.said_in == history.id else history.causes.get(message.said_in)
    whole = holder and text(holder, "task" if holder.type == "run.started" else "summary")
    return whole[slice(*message.span)] if whole and message.span and holder and not holder.erased else whole or ERASED


def role_of(cause: CauseRecorded, provenance: str) -> Role | None:
    """A prompt is on record as a goal, and what an imported model said before a call as its reasoning."""
    if cause.kind == "goal" and (cause.prompted or provenance != "enforced"):
        return "user"
    return "assistant" if cause.kind == "reasoning" and provenance != "enforced" else None


def conversation(history: History, *, shapes: bool = False) -> list[Spoken | Action]:
    """Of the run alone, without its children. With `shapes`, also the events that only keep a chat's spelling."""
    cited = {message.said_in for message in history.messages}
    # A message stands where its first version does, but only a later one may say which reasoning it is.
    reasons = {message.originator_id: message.said_in for message in history.messages}
    found: list[Spoken | Action] = []
    awaited: dict[str, deque[int]] = defaultdict(deque)
    reasoned: dict[str | None, int] = {}
    for event in _in_order(history):
        if isinstance(event, MessageRecorded) and (shapes or not event.shaping):
            calls = tuple(history.calls[one] for one in event.calls or () if one in history.calls)
            for call_id in (one for one in event.calls or () if one not in history.calls):
                awaited[call_id].append(len(found))
            if event.role == "assistant":
                reasoned[reasons[event.originator_id]] = len(found)
            found.append(Spoken(event, event.role, text_of(event, history), bool(event.thinking), calls))
        elif isinstance(event, CauseRecorded):
            if event.originator_id not in cited and (role := role_of(event, history.started.provenance)):
                if role == "assistant":
                    reasoned[event.originator_id] = len(found)
                found.append(Spoken(event, role, text(event, "summary")))
        elif isinstance(event, ActionStarted) and event.tool_id is not None:
            found.append(call := history.calls[event.originator_id])
            # Ids repeat, so it is the latest message that names this one.
            places = awaited.get(event.tool_call_id or "")
            place = places.pop() if places else reasoned.get(event.causes[0]) if event.causes else None
            if place is not None and isinstance(made := found[place], Spoken):
                found[place] = made._replace(calls=(*made.calls, call))
    return found


def closing_answer(history: History) -> Spoken | None:
    """What the assistant said last, if it did nothing after that and nobody replied."""
    for item in reversed(conversation(history)):
        if isinstance(item, Action) or item.role == "user":
            return None
        if item.role == "assistant" and item.text and not item.thinking:
            return item
    return None


def _in_order(history: History) -> Iterator[Event]:
    """In the order of the log, but a message that was recorded late stands where it says, or where its text does."""
    kinds = MessageRecorded | CauseRecorded | ActionStarted
    placed = (event for event in history.events if isinstance(event, kinds) and event.originator_version == 1)
    earlier: set[str | None] = {history.id}
    roots: list[Event] = [history.started]
    missed: list[Event] = []
    after: dict[str | None, list[Event]] = defaultdict(list)
    for event in placed:
        anchor = isinstance(event, MessageRecorded) and (
            event.follows or (event.said_in != history.id and event.said_in)
        )
        if anchor and anchor in earlier:
            after[anchor].append(event)
        else:
            (missed if history.started.provenance == "observed" and _is_from_a_log(event) else roots).append(event)
        earlier.add(event.originator_id)
    # Only the time tells where an import found what the hooks had missed.
    return merge(_with_followers(roots, after), _with_followers(missed, after), key=_time)


def _is_from_a_log(event: Event) -> bool:
    is_imported = isinstance(event, ActionStarted) and event.provenance == "imported"
    return bool(event.source_time) and (is_imported or (isinstance(event, CauseRecorded) and not event.prompted))


def _time(event: Event) -> str:
    return "" if event.type == "run.started" else event.source_time or event.timestamp


def _with_followers(events: list[Event], after: dict[str | None, list[Event]]) -> Iterator[Event]:
    waiting = events[::-1]
    while waiting:
        yield (event := waiting.pop())
        waiting += reversed(after.pop(event.originator_id, ()))
