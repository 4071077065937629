"""Why a goal was missed: the writes in which a run differs from what was expected, or from runs that achieved it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from ledger._domain.causes import GoalJudged
from ledger._domain.event import Event
from ledger._domain.run import RunStarted
from ledger._store import Store
from projections._history.fold import History, load
from projections._history.tasks import task_of
from projections._learning.quoting import named, quoted
from projections._learning.writes import Difference, Kind, Write, differences, only_reads, write_of, writes_of
from projections._view import View

_MOST_SIBLINGS, _MOST_FINDINGS, _MOST_ARGUMENTS = 8, 10, 5


class WrongArgument(View):
    name: str
    given: Any
    expected: Any


class MissFinding(View):
    """A likely cause of a missed goal."""

    kind: Kind
    tool: str
    action_id: str | None
    """Null for a missing write."""
    input: Any
    """Of the write, or of the one that is missing."""
    arguments: list[WrongArgument]
    basis: Literal["expected_actions", "achieved_runs"]
    compared_with: list[str]
    """The achieved runs against which it is a finding."""
    inferred: bool
    """Always true."""
    summary: str


class Misses:
    """For many runs of one ledger, it finds each task's achieved runs only once."""

    def __init__(self, store: Store, head: int) -> None:
        self._store, self._head = store, head
        self._references = lru_cache(64)(self._read_references)
        self._achieved: dict[str, dict[str, str]] = defaultdict(dict)
        """By task and run id, the agent of each run that was ever judged to have achieved something."""
        self._read = 0

    def move_to(self, head: int) -> None:
        """What was read of other runs is dropped, since they may have been erased meanwhile."""
        if head != self._head:
            self._head = head
            self._references.cache_clear()

    def findings(self, history: History) -> list[MissFinding]:
        """The likeliest first. None unless the run is known to have missed its goal."""
        if history.achieved is not False or history.erased:
            return []
        if self._store.children(history.id) and not history.children:
            history = load(self._store, history.id, through=self._head)
        if any(member.erased for member in history.family()):
            return []
        own, expected = writes_of(history), history.details.get("expected")
        if expected is not None:
            classes = {call.started.tool_id: call.started.action_class for call in history.tool_calls}
            wanted = (one for one in expected["actions"] if not only_reads(one["tool"], classes.get(one["tool"])))
            return _ranked(own, {None: [write_of(one["tool"], one.get("input")) for one in wanted]})
        task = task_of(history.started)
        return _ranked(own, self._references(task, history.started.agent)) if task else []

    def _read_references(self, task: str, agent: str) -> dict[str | None, list[Write]]:
        """The newest, and the agent's own first."""
        found: dict[str | None, list[Write]] = {}
        self._catch_up()
        agents = self._achieved.get(task, {})
        newest_first = reversed(agents)
        for run_id in sorted(newest_first, key=lambda run_id: agents[run_id] != agent):
            sibling = load(self._store, run_id, through=self._head)
            if sibling.achieved and not any(member.erased for member in sibling.family()):
                found[run_id] = writes_of(sibling)
            if len(found) == _MOST_SIBLINGS:
                break
        return found

    def _catch_up(self) -> None:
        """One pass finds the first runs. Those that a feed meets later are few, and are looked up."""
        judged = self._store.read(self._read, self._head, topics=["goal.judged"]) if self._read < self._head else ()
        run_ids = dict.fromkeys(one.run_id or "" for one in judged if isinstance(one, GoalJudged) and one.achieved)
        starts: Iterable[Event] = (self._store.run(run_id).started for run_id in run_ids)
        if run_ids and not self._read:
            starts = self._store.read(0, self._head, topics=["run.started"], content=True)
        for started in starts:
            if isinstance(started, RunStarted) and started.run_id in run_ids and (task := task_of(started)):
                self._achieved[task][started.run_id] = started.agent
        self._read = self._head


def _ranked(own: list[Write], references: dict[str | None, list[Write]]) -> list[MissFinding]:
    """The differences from the most alike reference. One that few other references show too is ranked lower."""
    against = {run_id: differences(own, writes) for run_id, writes in references.items()}
    nearest = min(against.values(), key=lambda found: sum(map(_has_substance, found)), default=[])
    keys = {run_id: {one.key for one in found} for run_id, found in against.items()}
    support = Counter(key for found in keys.values() for key in found)
    ranked = sorted(nearest, key=lambda one: (not _has_substance(one), -support[one.key]))
    return [
        _finding(one, [run_id for run_id, found in keys.items() if run_id and one.key in found])
        for one in ranked[:_MOST_FINDINGS]
    ]


def _has_substance(difference: Difference) -> bool:
    """A write of prose alone is a message, and an argument that only one side gave may be a default."""
    _, own, other, arguments = difference
    if own and other:
        both_gave = any(name in own.arguments and name in other.arguments for name in arguments)
        return both_gave or _counts_differ(own, other)
    return any(write.arguments for write in (own, other) if write)


def _counts_differ(own: Write, other: Write) -> bool:
    """One lists more items than the other."""
    return {path.rpartition("]")[0] for path in own.arguments} != {path.rpartition("]")[0] for path in other.arguments}


def _finding(difference: Difference, run_ids: list[str]) -> MissFinding:
    kind, own, other, names = difference
    write = own or other
    assert write
    arguments = [
        WrongArgument(name=name, given=own.arguments.get(name), expected=other.arguments.get(name))
        for name in names[:_MOST_ARGUMENTS]
        if own and other
    ]
    theirs = "achieved runs" if len(run_ids) > 1 else "an achieved run" if run_ids else "the expected actions"
    if arguments:
        first = arguments[0]
        words = f"had {named(first.name)} = {quoted(first.given)}, against {quoted(first.expected)} in {theirs}"
    else:
        words = f"{quoted(write.input)} was {'left out, unlike in' if other else 'called, but is not in'} {theirs}"
    return MissFinding(
        kind=kind,
        tool=write.tool,
        action_id=own and own.action_id,
        input=write.input,
        arguments=arguments,
        basis="achieved_runs" if run_ids else "expected_actions",
        compared_with=run_ids,
        inferred=True,
        summary=f"{named(write.tool)} {words}",
    )
