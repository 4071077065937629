"""The part of a log that an export covers, read a page at a time up to a fixed head."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import orjson

from ledger import _clock as clock
from ledger._domain.action import Action, fold_actions
from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.event import Event
from ledger._domain.ids import is_id
from ledger._domain.run import RunStarted
from ledger._errors import StoreError
from ledger._store import Store
from ledger._store.mapper import Stored
from ledger._store.search import decoded
from projections._history.fold import ERASED, History, load, said
from projections._history.measured import changes_of
from projections._history.tasks import asked_of, task_of
from projections._history.times import happened
from projections._query.arguments import named
from projections._query.choice import Choice
from projections._query.ids import RunId, resolve
from projections._query.labels import Labels, labelled
from projections._query.period import Period, Time, period
from projections._receipt.call_detail import CallDetail, call_detail
from projections._receipt.measuring import measured_change
from projections._receipt.model import MeasuredChange

_REMEMBERED = 1024


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Every condition that is set must hold. Times are stamps: `since` is included and `until` is not."""

    run_id: str | None = None
    """With its descendants."""
    agent: str | None = None
    tool: str | None = None
    since: str | None = None
    until: str | None = None
    content: bool = True
    labelled: frozenset[str] | None = None
    """The runs that have the labels which were asked for."""
    choice: Choice = Choice()  # noqa: RUF009 - it is a tuple
    """Only `Extract.histories` applies it."""
    labels: tuple[tuple[str, str], ...] = ()
    with_children: bool = False
    """The descendants of the agent's runs count as its own, whatever their agents are called."""
    any_step: bool = False
    """A call lies in the period if any step of it does, as in a bundle. Only `Extract.calls` applies it."""
    complete: bool = False
    """A bundle also gets the bare envelopes that show this."""
    changed_state: bool = False
    """Or may have. Only `Extract.calls` applies it."""


def select(
    store: Store,
    *,
    run: "RunId | None" = None,
    agent: str | None = None,
    tool: str | None = None,
    since: Time = None,
    until: Time = None,
    content: bool = True,
    labels: Labels = None,
    choice: Choice = Choice(),  # noqa: B008 - it is a tuple
    with_children: bool = False,
    any_step: bool = False,
    changed_state: bool = False,
    complete: bool = False,
) -> Selection:
    """The selection that a caller's filters name."""
    run_id, during = None if run is None else resolve(store, run, "run"), period(since, until)
    runs = labelled(store, labels)
    return Selection(
        run_id=run_id,
        agent=named(agent),
        tool=named(tool),
        since=during.since,
        until=during.until,
        content=content,
        labelled=None if runs is None else frozenset(runs),
        choice=choice.checked(),
        labels=tuple(sorted((labels or {}).items())),
        with_children=with_children,
        any_step=any_step,
        changed_state=changed_state,
        complete=complete,
    )


class Extract:
    """What is appended after this was made is not seen, so an export describes one moment."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self.store, self.selection = store, selection
        self.head, self.now = store.head(), clock.now()
        self.untimed = 0
        self.notes: list[str] = []
        """What the format left out, for whoever asked for the export."""
        self.broken = False
        """The format checked the record, and it failed."""
        self.progress: Callable[[int], object] = lambda position: None
        self._family = set(store.family(selection.run_id)) if selection.run_id else None
        self.period = Period(selection.since, selection.until)
        self.first = lru_cache(_REMEMBERED)(self._first)

    def _first(self, stream_id: str) -> Event | None:
        """The envelope that opens a stream."""
        found = is_id(stream_id) and self.store.search.events(streams=[stream_id], versions=(1, 1), through=self.head)
        return found[0] if found else None

    def run(self, run_id: str | None) -> RunStarted | None:
        started = self.first(run_id) if run_id else None
        return started if isinstance(started, RunStarted) else None

    def covers_run(self, run_id: str | None, *, with_children: bool = False) -> bool:
        if self._family is not None and run_id not in self._family:
            return False
        if self.selection.labelled is not None and run_id not in self.selection.labelled:
            return False
        if self.selection.agent is None:
            return True
        run = self.run(run_id)
        if run is not None and run.agent == self.selection.agent:
            return True
        return (with_children or self.selection.with_children) and run_id in self._children

    @cached_property
    def _children(self) -> dict[str, str]:
        """The runs of other agents that descend from one of the selected agent's, each with its own agent."""
        own, children = set[str](), dict[str, str]()
        for run in self.store.read(0, self.head, topics=["run.started"]):
            assert isinstance(run, RunStarted)
            if run.agent == self.selection.agent:
                own.add(run.run_id)
            elif run.parent_run_id in own or run.parent_run_id in children:
                children[run.run_id] = run.agent
        return children

    def covers_time(self, kind: str, source_time: str | None, timestamp: str, run_id: str | None) -> bool:
        """What has no known time lies in no range. It is counted, so that leaving it out can be said."""
        if not any(self.period):
            return True
        time = self._time(kind, source_time, timestamp, run_id)
        self.untimed += time is None
        return self.period.holds(time)

    def _time(self, kind: str, source_time: str | None, timestamp: str, run_id: str | None) -> str | None:
        run = self.run(run_id)
        return happened(kind, source_time, timestamp, run.provenance if run else "enforced")

    def covers_tool(self, tool_id: str | None, action_id: str | None) -> bool:
        """What a call reported, such as a state change, names only its action."""
        if self.selection.tool is None:
            return True
        if tool_id is None and action_id:
            tool_id = getattr(self.first(action_id), "tool_id", None)
        return tool_id == self.selection.tool

    def covers(self, event: Event) -> bool:
        return (
            self.covers_run(event.run_id)
            and self.covers_tool(getattr(event, "tool_id", None), getattr(event, "action_id", None))
            and self.covers_time(event.type, event.source_time, event.timestamp, event.run_id)
        )

    def rows(self, topics: Sequence[str] = (), *, content: bool) -> Iterator[Stored]:
        """The stored rows that may be covered, in order."""
        run = self.run(self.selection.run_id)
        # Nothing of a run or its descendants precedes its start.
        after = (run.position or 1) - 1 if run else 0
        for row in self.store.scan(after, self.head, topics=topics, content=content):
            yield row
            self.progress(row.id)

    def envelopes(self, *topics: str) -> Iterator[Event]:
        return self._decoded(self.rows(topics, content=False))

    def whole(self, envelope: Event) -> Event:
        """The event with its content, if the selection has content."""
        rows = self.store.search.rows(positions=[envelope.position or 0], content=self.selection.content)
        return next(self._decoded(rows), envelope)

    def _decoded(self, rows: Iterable[Stored]) -> Iterator[Event]:
        return decoded(row for row in rows if row.id <= self.head)

    def call(self, action_id: str) -> Action:
        """A call's end may be any distance from its start, so it is looked up and never waited for."""
        rows = self.store.owned(action_id, content=self.selection.content)
        if call := fold_actions(self._decoded(rows)).get(action_id):
            return call
        raise StoreError(f"the events of action {action_id} cannot be found by its id; run `ledger verify`")

    def calls(self) -> Iterator[Action]:
        """Each call that is covered, whole, in the order that they started."""
        for started in self.envelopes("action.started"):
            if self._covers_call(started):
                call = self.call(started.originator_id)
                if not self.selection.changed_state or self._may_have_changed_state(call):
                    yield call

    @property
    def _by_any_step(self) -> bool:
        return self.selection.any_step and any(self.period)

    def _covers_call(self, started: Event) -> bool:
        if not self._by_any_step:
            return self.covers(started)
        return (
            started.originator_id in self._stepped
            and self.covers_run(started.run_id)
            and self.covers_tool(getattr(started, "tool_id", None), started.originator_id)
        )

    @cached_property
    def _stepped(self) -> set[str]:
        """The actions with a step in the period. As in a bundle, one with no time is placed by its import."""
        found = set[str]()
        for row in self.rows(content=False):
            if row.topic.startswith(("action.", "tool.")):
                step = orjson.loads(row.state)
                if self.period.holds(step.get("source_time") or step["timestamp"]):
                    found.add(step.get("action_id") or step["originator_id"])
        return found

    def _may_have_changed_state(self, call: Action) -> bool:
        """A command that only seems to look counts, since that is a guess. So does a read with a change on record."""
        return call.declared_effect != "none" or call.id in self._changers

    @cached_property
    def _changers(self) -> set[str | None]:
        changes = self.store.scan(0, self.head, topics=["change.recorded"])
        return {orjson.loads(row.state).get("action_id") for row in changes}

    def children_left_out(self) -> tuple[Counter[str], int]:
        """The calls that `with_children` would add, by agent, and how many of them changed state or may have."""
        calls, writes = Counter[str](), 0
        if self.selection.agent is None or self.selection.with_children or not self._children:
            return calls, writes
        for started in self.envelopes("action.started"):
            if started.run_id in self._children and self._would_cover(started):
                changed = self._may_have_changed_state(self.call(started.originator_id))
                if changed or not self.selection.changed_state:
                    calls[self._children[started.run_id]] += 1
                    writes += changed
        return calls, writes

    def _would_cover(self, started: Event) -> bool:
        if self._by_any_step:
            timely = started.originator_id in self._stepped
        else:
            timely = self.period.holds(self._time(started.type, started.source_time, started.timestamp, started.run_id))
        tool_id = getattr(started, "tool_id", None)
        return timely and self.covers_run(started.run_id, with_children=True) and self.covers_tool(tool_id, None)

    def histories(self, *, needs_tool: bool = True) -> Iterator[History]:
        """Each run whose start is covered, without its children. The filter by tool keeps those that called it."""
        tool, choice = self.selection.tool if needs_tool else None, self.selection.choice
        for started in self.envelopes("run.started"):
            when = started.type, started.source_time, started.timestamp, started.run_id
            if self.covers_run(started.run_id) and self.covers_time(*when):
                history = load(self.store, started.originator_id, through=self.head, children=False)
                called = tool is None or any(call.started.tool_id == tool for call in history.calls.values())
                if called and choice.takes(history.achieved, history.score) and self._in_split(history.started):
                    yield history

    def _in_split(self, started: RunStarted) -> bool:
        """A child run goes where the task that it helped with does."""
        if self.selection.choice.split is None:
            return True
        while started.parent_run_id and self.run(started.parent_run_id):
            started = self.store.run(started.parent_run_id).started
        task = task_of(started) or asked_of(load(self.store, started.run_id, through=self.head, children=False))
        return self.selection.choice.takes_task(task or started.run_id)

    def said(self, event: Event | None, key: str) -> Any:
        """One value of the content. What was not asked for must not read as erased."""
        return said(event, key) if event and self.selection.content else None

    def detail(self, call: Action, now: str | None = None) -> CallDetail:
        detail = call_detail(call, self.now if now is None else now)
        if self.selection.content:
            return detail
        # What was not asked for must not read as erased.
        withheld = {name: None for name, value in detail if value == ERASED and name != "name"}
        return detail.model_copy(update={**withheld, "targets": [], "erased": False})

    def measured_changes(self, call: Action) -> list[MeasuredChange]:
        content = self.selection.content
        return [measured_change(change, content=content) for change in changes_of(self.store, call, content=content)]

    def passed_over(self) -> int:
        """How many events of the log are of a type that this release does not know."""
        return self.store.search.count(through=self.head, other_than=EVENT_TYPES)
