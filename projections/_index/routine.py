"""Sifting a stretch of the log, so that a call which simply succeeded costs no event objects.

Nearly every call is of that kind. All others are left to the domain's `Call`, and a test holds the two to one answer.
"""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import orjson

from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.event import Event
from ledger._store.mapper import decode

Envelope = dict[str, Any]
Placed = tuple[int, Envelope]
"""An envelope after its position."""

_OWNER = dict.fromkeys(("action.started", "action.completed", "action.failed"), "originator_id")
_OWNER |= {topic: "action_id" for topic in EVENT_TYPES if topic.startswith("tool.")}
_ALSO_INDEXED = ("run.started", "run.finished", "cancel.requested", "goal.judged")
_ROUTINES = (
    ["action.started", "tool.requested", "tool.authorized", "tool.started", "tool.succeeded", "action.completed"],
    ["action.started", "tool.requested", "tool.started", "tool.succeeded", "action.completed"],
)


def sift(stretch: Iterable[Placed]) -> tuple[list[tuple[int, Envelope, Envelope]], list[Event]]:
    """Each routine call as its position, start and outcome; and in order, the other events that bear on the index."""
    calls: dict[str, list[Placed]] = defaultdict(list)
    routine, rest = [], []
    for placed in stretch:
        envelope = placed[1]
        if (owner := _OWNER.get(envelope["type"])) and envelope["v"] == 1:
            calls[envelope[owner]].append(placed)
        elif envelope["type"] in _ALSO_INDEXED or envelope.get("kind") == "goal":
            rest.append(placed)
    for call in calls.values():
        if [envelope["type"] for _, envelope in call] in _ROUTINES:
            routine.append((call[0][0], call[0][1], call[-2][1]))
        else:
            rest += call
    rest.sort(key=itemgetter(0))
    return routine, [event for position, envelope in rest if (event := decode(orjson.dumps(envelope), None, position))]
