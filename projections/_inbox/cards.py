"""A call as the inbox shows it. Whatever takes a further look into the store is read once, and only if it is wanted."""

import json
from functools import cached_property

from ledger._domain.action import Action
from ledger._domain.approvals import ApprovalExtended, extension_id
from ledger._domain.invocation import ToolResolved
from ledger._domain.times import shifted
from ledger._store import Store
from projections._history.fold import text
from projections._history.motives import MotiveFinder
from projections._oversight import (
    Approval,
    InDoubt,
    SessionApproval,
    approval_of,
    doubt_of,
    open_call,
    session_approval_of,
)

_WEEK_SECONDS = 7 * 86400


def is_recent(resolution: ToolResolved, now: str) -> bool:
    """Nobody can dismiss a resolution that proved wrong, so the inbox lets it go after a week."""
    return now < shifted(resolution.timestamp, _WEEK_SECONDS)


class Card:
    """A card is valid until its call has another event, or content is erased."""

    def __init__(self, store: Store, action_id: str) -> None:
        self._store = store
        self.call: Action = store.action(action_id)
        approved = any(attempt.approved for attempt in self.call.attempts)
        last = store.latest(extension_id(action_id)) if approved else None
        self._extended = last if isinstance(last, ApprovalExtended) else None

    def is_pending(self, now: str) -> bool:
        return self.call.status(now) == "pending" and self.call.started.provenance != "imported"

    def waits(self, now: str) -> bool:
        return self.is_pending(now) and self.call.attempts[-1].awaits_approval

    def just_resolved(self, now: str) -> bool:
        return any(attempt.resolved and is_recent(attempt.resolved, now) for attempt in self.call.attempts)

    def covers_session(self, now: str) -> bool:
        return self._extended is not None and now < self._extended.expires_at

    @cached_property
    def approval(self) -> Approval:
        return approval_of(self._store, self.call)

    @cached_property
    def session(self) -> SessionApproval:
        assert self._extended
        return session_approval_of(self._store, self._extended)

    def doubt(self, now: str) -> InDoubt:
        """Never kept, since its process can end with no event."""
        return doubt_of(self._store, self.call, now)

    @property
    def tool(self) -> str:
        return self.call.started.tool_id or ""

    @cached_property
    def agent(self) -> str:
        return self._store.run(self.call.run_id).started.agent

    @property
    def expires_at(self) -> str | None:
        asked = self.call.latest and self.call.latest.escalated
        return asked.expires_at if asked else None

    @cached_property
    def runs(self) -> set[str]:
        """Its own, and those above it."""
        return {run.id for run in self._store.lineage(self.call.run_id)}

    @cached_property
    def motives(self) -> dict[str, str]:
        """What its agent said of it: the nearest `goal`, `reasoning` and `decision`, and its own `description`."""
        started = self.call.started
        behind = MotiveFinder(self._store).behind(started)
        said = {kind: text(behind.get(kind), "summary") for kind in ("goal", "reasoning", "decision")}
        return {kind: words for kind, words in {**said, "description": started.said("description")}.items() if words}

    @cached_property
    def words(self) -> str:
        """All that a search looks through, in one case."""
        asked = self.call.latest and self.call.latest.escalated
        shown = [value for value in open_call(self._store, self.call).values() if not isinstance(value, bool)]
        shown += (*self.motives.values(), asked and asked.rule, text(asked, "message"))
        return "\n".join(map(_spelled, filter(None, shown))).casefold()


def _spelled(value: object) -> str:
    """Not as JSON, whose escapes would hide a path or a quotation from someone who types it."""
    if isinstance(value, dict):
        return "\n".join(f"{name} {_spelled(item)}" for name, item in value.items())
    if isinstance(value, list):
        return "\n".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value)
