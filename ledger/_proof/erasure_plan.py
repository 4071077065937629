"""What one run would lose to an erasure, decided from its events alone."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ledger._domain.action import Action, fold_actions
from ledger._domain.deciders import STEPS, DeciderNamed, decider_id
from ledger._domain.erasure import ErasureRecorded, Request, custody_id
from ledger._domain.event import Event
from ledger._domain.run import RunStarted
from ledger._domain.subjects import SubjectAdded


class Plan(NamedTuple):
    run_id: str
    whole: bool
    doomed: list[int]
    """The positions of the events that lose their content."""
    kept: list[int]
    """Those of the names of who decided, which outlive the erasure of a subject."""
    waiting: list[Action]
    """The calls that can no longer be approved or resumed."""
    affected: list[Event]
    """The events among which approvals for a session end."""
    names_lost: int
    overrides: bool = False
    """The minimum retention would have kept the run."""


def plan_of(
    run_id: str, events: list[Event], request: Request, only: set[int] | None, mentioning: Collection[int]
) -> Plan | None:
    """None if it has nothing to lose. Unless `only` names positions, it is erased whole.

    `mentioning` are the positions at which the subject stands.
    """
    doomed, kept, affected, names_lost = _with_content(events), [], events, 0
    if only is not None:
        doomed = {at: event for at, event in doomed.items() if at in only}
        calls = {getattr(event, "action_id", "") for event in doomed.values()}
        affected = [event for event in events if getattr(event, "action_id", None) in calls]
    elif request.basis == "subject":
        kept = [at for at, event in doomed.items() if isinstance(event, DeciderNamed) and at not in mentioning]
        doomed = {at: event for at, event in doomed.items() if at not in kept}
        names_lost = _names_lost(events, doomed.values(), request.target)
    known = (event for event in affected if type(event) is not Event)
    waiting = [call for call in fold_actions(known).values() if call.waiting]
    # What an erasure says of itself is no reason for another.
    if not waiting and all(isinstance(one, ErasureRecorded) and at not in mentioning for at, one in doomed.items()):
        return None
    return Plan(run_id, only is None, list(doomed), kept, waiting, affected, names_lost)


def _names_lost(events: list[Event], doomed: Iterable[Event], subject: str) -> int:
    """How many of these decisions hold another person's name that is not also stored apart."""
    streams = {event.originator_id for event in events}
    steps = (event for event in doomed if isinstance(event, STEPS))
    return sum(step.said("by", subject) != subject and decider_id(step) not in streams for step in steps)


def _with_content(events: list[Event]) -> dict[int, Event]:
    """By position, the events that have content, or that no erasure on record accounts for."""
    erasures = [event for event in events if isinstance(event, ErasureRecorded)]
    return {
        at: event
        for event in events
        if (at := event.position or 0)
        and event.content_digest
        and (event.content is not None or not any(erasure.covers(at) for erasure in erasures))
    }


def last_active(events: list[Event]) -> str:
    """An import is as old as its source says. A hold, an erasure or an added subject is not activity."""
    started = events[0]
    if isinstance(started, RunStarted) and started.provenance == "imported" and started.source_time:
        return max(event.source_time or "" for event in events)
    own = custody_id(started.originator_id)
    # Nor are the approvals that an erasure ended, which share its time.
    erased_at = {event.timestamp for event in events if isinstance(event, ErasureRecorded)}
    active = (one for one in events if one.originator_id != own and not isinstance(one, SubjectAdded))
    return max(one.source_time or one.timestamp for one in active if one is started or one.timestamp not in erased_at)
