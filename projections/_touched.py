"""Who read or changed a target, or ran a command."""

from collections import defaultdict
from functools import lru_cache

from ledger._domain.event import Event
from ledger._domain.findings import ChangeRecorded
from ledger._domain.result import Effect
from ledger._store.search import decoded
from projections._extract import Extract, select
from projections._history.fold import text, time_of
from projections._history.measured import Coverage, changes_of, is_command
from projections._history.motives import MotiveFinder
from projections._query.labels import Labels
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.calls import tool_call
from projections._receipt.model import ToolCall
from projections._search.candidates import Candidates, Wanted
from projections._search.entries import ERASED, TARGETED, UNTIMED, is_shell_call
from projections._search.targets import TargetPattern
from projections._view import View


class Touch(View):
    target: str
    access: str
    """The type of the state change that was measured or reported, or else the call's action class."""
    effect: Effect
    time: str | None
    position: int
    agent: str | None
    run_id: str
    goal: str | None
    """The goal behind the call, or else the run's task."""
    call: ToolCall | None
    """With its decision, rule and status. Null for a change that the run itself reported, or that no call made."""
    inferred: bool
    """The target is a file that the text of a command names. Nobody saw it change."""
    measured: bool
    """Folders were compared. With no `call`, it happened between calls, and has no `agent` or `goal`."""
    shared_with: list[str]
    """The other actions that were under way. The change belongs to all of them."""


class Touches(View):
    touches: list[Touch]
    unsearched: int
    """Calls and changes that are erased, unparsable, or have no time to hold against a range. Any may be a touch."""
    near_misses: int
    """Targets that would have fitted with a `*` at each end of the glob."""


@served
def touched(
    source: Source,
    target: str,
    *,
    command: bool = False,
    agent: str | None = None,
    labels: Labels = None,
    since: Time = None,
    until: Time = None,
) -> Touches:
    """Every call and state change whose target fits the glob, denied ones too, in the order of the log.

    A text with no wildcard, such as `git push`, is also held against shell calls as a policy's command pattern. With
    `command`, it is only that.
    """
    with opened(source, "write") as store:
        extract = Extract(store, select(store, agent=agent, labels=labels, since=since, until=until))
        return _Finder(extract, TargetPattern(target, command)).touches()


class _Finder:
    def __init__(self, extract: Extract, pattern: TargetPattern) -> None:
        self._extract, self._pattern, self._motives = extract, pattern, MotiveFinder(extract.store)
        self._task = lru_cache(256)(lambda run_id: text(extract.store.run(run_id).started, "task"))
        self._call = lru_cache(256)(extract.call)
        self._found: dict[tuple[str, str], Touch] = {}
        """By the action, or the change that has none, and the target."""
        self._near_misses = self._unparsed = 0

    def touches(self) -> Touches:
        candidates = Candidates(self._extract)
        for event in decoded(candidates.rows(TARGETED, *self._pattern.wanted)):
            if self._extract.covers(event):
                self._look_at(event)
        _drop_guesses(self._extract, self._found)
        # Of two records of a call, the one that does not count may be the only one that names the target.
        owners = {owner for owner, _ in self._found}
        counted = (touch for touch in self._found.values() if not (touch.call and touch.call.same_as in owners))
        return Touches(
            touches=sorted(counted, key=lambda touch: touch.position),
            unsearched=_unsearched(candidates) + self._unparsed,
            near_misses=self._near_misses,
        )

    def _look_at(self, event: Event) -> None:
        named = [event.said("target")] if isinstance(event, ChangeRecorded) else event.said("targets") or []
        files, folders = event.said("files", []), [event.said("cwd")]
        if isinstance(event, ChangeRecorded) and event.measured:
            folders = [event.said("folder"), event.action_id and self._call(event.action_id).started.said("cwd")]
        for name in (str(name) for name in (*named, *files) if name is not None):
            is_command_line = is_shell_call(vars(event)) and name in named
            fits = self._pattern.fits(name, folders) or (is_command_line and self._pattern.is_run_by(name))
            if not fits:
                self._unparsed += fits is None
                self._near_misses += self._pattern.nearly_fits(name)
                continue
            # A change that a call reported of its own target is the same touch, told better.
            key = getattr(event, "action_id", None) or event.originator_id, name
            touch = self._touch(event, name, inferred=name in files)
            if key not in self._found or (touch.measured and not self._found[key].measured):
                self._found[key] = touch

    def _touch(self, event: Event, name: str, *, inferred: bool) -> Touch:
        run_id, action_id = event.run_id or "", getattr(event, "action_id", None)
        run, call = self._extract.run(run_id), self._call(action_id) if action_id else None
        access: str = (call.started.action_class if call and not inferred else None) or "write"
        effect: Effect = call.effect if call else "applied"
        if isinstance(event, ChangeRecorded):
            access, effect = event.change_type, "applied"
        measured = bool(getattr(event, "measured", None))
        nobodys = measured and not call
        goal = self._motives.behind(call.started).get("goal") if call else None
        return Touch(
            target=name,
            access=access,
            effect=effect,
            time=time_of(event, run.provenance if run else "imported"),
            position=event.position or 0,
            agent=run.agent if run and not nobodys else None,
            run_id=run_id,
            goal=text(goal, "summary") if goal else None if nobodys else self._task(run_id),
            call=tool_call(call, self._extract.now) if call else None,
            inferred=inferred,
            measured=measured,
            shared_with=list(getattr(event, "shared_with", None) or ()),
        )


def _unsearched(candidates: Candidates) -> int:
    extract = candidates.extract
    selection, erased, extract.untimed = extract.selection, 0, 0
    wanted = [Wanted([ERASED]), *([Wanted([UNTIMED])] if selection.since or selection.until else [])]
    for event in decoded(candidates.rows(TARGETED, *wanted, any_time=True)):
        erased += extract.covers(event) and event.erased
    return erased + extract.untimed


def _drop_guesses(extract: Extract, found: dict[tuple[str, str], Touch]) -> None:
    """A measured touch tells the same one better, and a file that was seen not to change was no command's write."""
    guesses: dict[str, list[Touch]] = defaultdict(list)
    for (owner, _), touch in found.items():
        if touch.call and touch.call.measurement and not touch.measured:
            guesses[owner].append(touch)
    for owner, touches in guesses.items():
        call = extract.call(owner)
        changes = list(changes_of(extract.store, call))
        whole = Coverage(call, changes)
        listed = Coverage(call, (change for change in changes if (owner, change.said("target")) in found))
        for touch in touches:
            name = touch.target
            unchanged = touch.inferred and whole.covers(name, is_file=True) and not whole.changed(name)
            if unchanged or (listed.changed(name) and (touch.inferred or not is_command(call))):
                del found[owner, name]
