"""Everything that a run and its descendants did, in order, and how things stood at any point of it."""

from datetime import datetime
from typing import Any

from ledger import _clock as clock
from ledger._domain.action import ActionCompleted, ActionFailed, ActionStarted
from ledger._domain.causes import CauseRecorded
from ledger._domain.conversation import MessageRecorded, Role
from ledger._domain.event import Event
from ledger._domain.invocation import ToolCorrected, ToolLateOutcome, ToolOutcome
from ledger._domain.run import RunStarted
from ledger._errors import ConfigurationError, UnknownIdError
from ledger._store import Store
from projections._history.conversation import Spoken, conversation, role_of
from projections._history.fold import History, RunStatus, fold, load, output_of, text
from projections._history.people import authenticated
from projections._history.times import MADE_HERE
from projections._query import ids
from projections._query.ids import RunId
from projections._query.period import period
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.call_detail import input_of
from projections._receipt.calls import tool_calls
from projections._receipt.model import ToolCall
from projections._timeline.summaries import is_outdated, is_routine, summary
from projections._view import View


class TimelineEntry(View):
    position: int
    time: str | None
    """Null where the source of an import gave none."""
    recorded_at: str
    run_id: str
    agent: str
    depth: int
    """0 for the run itself, 1 for its children, and so on."""
    type: str
    action_id: str | None
    tool: str | None
    summary: str
    routine: bool
    """It says nothing that its neighbours do not, so a short view can leave it out."""
    erased: bool
    input: Any
    output: Any
    outdated: bool
    """It tells of an outcome that a later entry corrects."""
    authenticated: bool | None
    """Whether a server checked the person that it names, or the agent that starts a run. Else, or if erased, null."""
    role: Role | None
    """Of a message, and of a goal or a reasoning that was one."""
    text: str | None
    """With `content`, the whole of what it says."""


class Timeline(View):
    run_id: str
    agent: str
    task: str | None
    at: int | str | None
    """The position or time that was asked for."""
    status: RunStatus
    achieved: bool | None
    entries: list[TimelineEntry]
    calls: list[ToolCall]
    """Each call of the run and its descendants, as it stood."""


@served
def timeline(source: Source, run: RunId, *, at: int | str | datetime | None = None, content: bool = False) -> Timeline:
    """With `at`, a position or a time, only what was known then. `content` adds inputs, outputs and messages."""
    with opened(source) as store:
        whole = load(store, ids.resolve(store, run, "run"))
        events, now = [event for _, event in _ordered(whole)], clock.now()
        if isinstance(at, int):
            events, now = [event for event in events if (event.position or 0) <= at], _recorded_at(store, at)
        elif at is not None:
            at = period(at, None).since or now
            events, now = _known_by(events, at, whole), min(at, now)
    members = fold(sorted(events, key=lambda event: event.position or 0))
    if whole.id not in members:
        began = whole.time(whole.started)
        start = f"position {whole.started.position}" + (f", {began}" if began else "; its source gives it no time")
        raise UnknownIdError(f"nothing was known of run {whole.id} at {at}: it starts at {start}")
    root, depths = members[whole.id], dict[str | None, int]()
    if at is None:
        root.as_present()
    for member in root.family():
        depths[member.id] = depths.get(member.started.parent_run_id, -1) + 1
    return Timeline(
        run_id=root.id,
        agent=root.started.agent,
        task=text(root.started, "task"),
        at=at,
        status=root.status(now),
        achieved=root.achieved,
        entries=[
            _entry(e, members[e.run_id], depths[e.run_id], content) for e in events if e.run_id and e.run_id in depths
        ],
        calls=[row for member in root.family() for row in tool_calls(member, now)],
    )


def _ordered(root: History) -> list[tuple[tuple[Any, ...], Event]]:
    """The log's order. An import writes a child apart from its parent, so there the source's times interleave them.

    A child that cannot be placed by time follows the call that launched it.
    """
    placed: list[tuple[tuple[Any, ...], Event]] = []
    launches: dict[str | None, tuple[Any, ...]] = {}
    by_time = root.started.provenance == "imported" and any(event.source_time for event in root.events)
    for member in root.family():
        times = [event.source_time for event in member.events if event.source_time] if by_time else []
        launch = launches.get(member.started.parent_action_id) or launches.get(member.started.parent_run_id) or ()
        follows = launch if member.started.provenance == "imported" and not times else ()
        latest = max(times[0], launches.get(f"start of {member.started.parent_run_id}", ("",))[0]) if times else ""
        for position, event in _as_spoken(member):
            if by_time:
                latest = max(latest, member.time(event) or "")
            key = (*follows, latest, position, len(placed))
            placed.append((key, event))
            if event.type == "run.started":
                launches[f"start of {member.id}"] = key
            if event.type in ("action.started", "tool.started"):
                launches[getattr(event, "action_id", None)] = key
            if event.type != "run.finished" and not event.type.startswith(MADE_HERE):
                launches[member.id] = key
    return sorted(placed, key=lambda pair: pair[0])


def _as_spoken(history: History) -> list[tuple[int, Event]]:
    """Its events, each with a position to sort by. A message that was recorded late comes before what followed it."""
    moved: dict[str, int] = {}
    end = later = (history.finished and history.finished.position) or 2**62
    for item in reversed(conversation(history) if history.messages else ()):
        event = item.event if isinstance(item, Spoken) else item.started
        if isinstance(event, MessageRecorded) and (event.follows or event.said_in) and (event.position or 0) > later:
            moved[event.originator_id] = later
        later = min(later, event.position or end)
    ranks = {name: -rank for rank, name in enumerate(moved, 1)}
    placed = [(moved.get(event.originator_id, event.position or 0), event) for event in history.events]
    return sorted(placed, key=lambda pair: (pair[0], ranks.get(pair[1].originator_id, 0)))


def _known_by(events: list[Event], at: str, root: History) -> list[Event]:
    """An event with no time was known only once a later one had happened, or once we had recorded it."""
    members, known = {member.id: member for member in root.family()}, 0
    for count, event in enumerate(events, 1):
        time = members[event.run_id or ""].time(event)
        if time and time > at:
            break
        if time or event.timestamp <= at:
            known = count
    return events[:known]


def _recorded_at(store: Store, position: int) -> str:
    if not 1 <= position <= (head := store.head()):
        raise ConfigurationError(f"there is no position {position}: this ledger's are 1 to {head}")
    event = next(store.read(position - 1, position), None)
    return event.timestamp if event else clock.now()


def _entry(event: Event, history: History, depth: int, content: bool) -> TimelineEntry:
    call = history.calls.get(getattr(event, "action_id", None) or "")
    answers = isinstance(event, ToolOutcome | ToolLateOutcome | ToolCorrected) or (
        isinstance(event, ActionCompleted | ActionFailed) and event.tool_id is None
    )
    role, said = None, None
    if isinstance(event, MessageRecorded):
        role, said = event.role, text(event, "text")
    elif isinstance(event, CauseRecorded) and (role := role_of(event, history.started.provenance)):
        said = text(event, "summary")
    return TimelineEntry(
        position=event.position or 0,
        time=history.time(event),
        recorded_at=event.timestamp,
        run_id=history.id,
        agent=history.started.agent,
        depth=depth,
        type=event.type,
        action_id=call.id if call else None,
        tool=call.started.tool_id if call else None,
        summary=summary(event, history),
        routine=is_routine(event, call),
        erased=event.erased,
        input=input_of(call) if content and call and isinstance(event, ActionStarted) else None,
        output=output_of(event) if content and answers else None,
        outdated=is_outdated(event, history),
        authenticated=bool(event.authenticated) if isinstance(event, RunStarted) else authenticated(event),
        role=role,
        text=said if content else None,
    )
