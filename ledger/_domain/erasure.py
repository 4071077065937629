"""Holds on a run and erasures of it. They share the stream `custody_id(run_id)`, so neither can overtake the other."""

from collections.abc import Sequence
from typing import Literal

from ledger._domain.event import Content, Event, RunEvent
from ledger._domain.ids import derived_id
from ledger._errors import IllegalTransitionError

Basis = Literal["subject", "run", "age"]


class HoldPlaced(RunEvent):
    """Until it is lifted, neither the run nor its descendants may be erased. Content: `by`, `reason`."""

    type: Literal["hold.placed"] = "hold.placed"


class HoldLifted(RunEvent):
    """Content: `by`, `reason`."""

    type: Literal["hold.lifted"] = "hold.lifted"


class ErasureRecorded(RunEvent):
    """The content of every earlier event of the run was destroyed. Content: `by`, `reason`."""

    type: Literal["erasure.recorded"] = "erasure.recorded"
    request_id: str
    """Shared by the runs that one request erased."""
    basis: Basis
    contents: int
    """How many events lost their content."""


def custody_id(run_id: str) -> str:
    return derived_id("custody", run_id)


def standing_hold(custody: Sequence[Event]) -> HoldPlaced | None:
    holds = [event for event in custody if isinstance(event, HoldPlaced | HoldLifted)]
    return holds[-1] if holds and isinstance(holds[-1], HoldPlaced) else None


def change_hold(run_id: str, custody: Sequence[Event], now: str, held: bool, content: Content | None) -> Event:
    if (standing_hold(custody) is not None) == held:
        raise IllegalTransitionError(f"run {run_id} is {'already' if held else 'not'} on hold")
    return (HoldPlaced if held else HoldLifted)(
        originator_id=custody_id(run_id),
        originator_version=next_version(custody),
        timestamp=now,
        run_id=run_id,
        content=content,
    )


def next_version(custody: Sequence[Event]) -> int:
    return custody[-1].originator_version + 1 if custody else 1
