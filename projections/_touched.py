"""Who read or changed a target. Targets are content, so this searches the content itself."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache

from ledger._domain.event import Event
from ledger._domain.findings import ChangeRecorded
from ledger._domain.result import Effect
from ledger._errors import ConfigurationError
from ledger._store.mapper import decode
from projections._extract import Extract, select
from projections._history.fold import text, time_of
from projections._history.motives import MotiveFinder
from projections._query.globs import fits
from projections._query.period import Time
from projections._query.served import served
from projections._query.source import Source, opened
from projections._receipt.calls import tool_call
from projections._receipt.model import ToolCall
from projections._view import View


class Touch(View):
    target: str
    access: str
    """The type of the state change that was reported, or else the call's action class."""
    effect: Effect
    time: str | None
    position: int
    agent: str | None
    run_id: str
    goal: str | None
    """The goal behind the call, or else the run's task."""
    call: ToolCall | None
    """With its decision, rule and status. Null for a change that the run itself reported."""
    inferred: bool
    """The target is a file that the text of a command names. Nobody saw it change."""


class Touches(View):
    touches: list[Touch]
    unsearched: int
    """Calls and changes that are erased, or that have no time to hold against a range. Any may be a touch."""
    near_misses: int
    """Targets that would have fitted with a `*` at each end of the glob."""


@served
def touched(
    source: Source, target: str, *, agent: str | None = None, since: Time = None, until: Time = None
) -> Touches:
    """Every call and state change whose target fits the glob, denied ones too, in the order of the log."""
    with opened(source) as store:
        return touches_in(Extract(store, select(store, agent=agent, since=since, until=until)), target)


def touches_in(extract: Extract, target: str) -> Touches:
    if not isinstance(target, str) or not target.strip():
        raise ConfigurationError("the target must be a glob, such as '*.env'")
    found: dict[tuple[str, str], Touch] = {}
    unsearched = near_misses = 0
    finder = MotiveFinder(extract.store)
    task = lru_cache(256)(lambda run_id: text(extract.store.run(run_id).started, "task"))
    for row in extract.rows(["action.started", "change.recorded"], content=True):
        event = decode(row.state, row.content, row.id)
        if event is None or not extract.covers(event):
            continue
        unsearched += event.erased
        named = [event.said("target")] if isinstance(event, ChangeRecorded) else event.said("targets") or []
        files = event.said("files", [])
        for name in (str(name) for name in (*named, *files) if name is not None):
            if fnmatchcase(name, target) or fits(name, target, event.said("cwd")):
                # A change that a call reported of its own target is the same touch, told better.
                owner = getattr(event, "action_id", None) or event.originator_id
                touch = _touch(extract, event, name, finder, task)
                inferred = {"access": "write", "inferred": True}
                found[owner, name] = touch.model_copy(update=inferred) if name in files else touch
            else:
                near_misses += fnmatchcase(name, f"*{target}*")
    # Of two records of a call, the one that does not count may be the only one that names the target.
    owners = {owner for owner, _ in found}
    counted = (touch for touch in found.values() if not (touch.call and touch.call.same_as in owners))
    touches = sorted(counted, key=lambda touch: touch.position)
    return Touches(touches=touches, unsearched=unsearched + extract.untimed, near_misses=near_misses)


def _touch(extract: Extract, event: Event, name: str, finder: MotiveFinder, task: Callable[[str], str | None]) -> Touch:
    run_id, action_id = event.run_id or "", getattr(event, "action_id", None)
    run, call = extract.run(run_id), extract.call(action_id) if action_id else None
    access: str = (call.started.action_class if call else None) or "write"
    effect: Effect = call.effect if call else "applied"
    if isinstance(event, ChangeRecorded):
        access, effect = event.change_type, "applied"
    goal = finder.behind(call.started).get("goal") if call else None
    return Touch(
        target=name,
        access=access,
        effect=effect,
        time=time_of(event, run.provenance if run else "imported"),
        position=event.position or 0,
        agent=run.agent if run else None,
        run_id=run_id,
        goal=text(goal, "summary") if goal else task(run_id),
        call=tool_call(call, extract.now) if call else None,
        inferred=False,
    )
