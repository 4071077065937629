"""An invocation against a plain model of what may follow what."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from ledger import IllegalTransitionError
from ledger._domain.catalogue import EVENT_TYPES
from ledger._domain.invocation import Invocation, ToolRequested
from ledger._store.mapper import decode, encode

NOON = "2026-01-01T12:00:00.000000Z"
ENDINGS = ("succeeded", "failed", "timed_out", "cancelled")
NEXT = {
    "requested": {"escalated", "authorized", "denied"},
    "escalated": {"approved", "denied", "cancelled"},
    "approved": {"authorized", "denied", "cancelled"},
    "authorized": {"started", "replayed"},
    "started": set(ENDINGS),
    "timed_out": {"late_outcome"},
    "cancelled": {"late_outcome"},
}
STEPS = sorted(name[5:] for name in EVENT_TYPES if name.startswith("tool.") and name != "tool.requested")
effects = st.sampled_from(["none", "applied", "unknown"])


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        requested = ToolRequested(originator_id="i", timestamp=NOON, run_id="r", action_id="a", tool_id="t")
        self.invocation = Invocation((requested,))
        self.phase, self.status, self.told, self.resolved = "requested", None, None, None

    @property
    def effect(self):
        if self.phase in ("denied", "replayed", "escalated", "approved"):
            return "none"
        return self.told or self.resolved or "unknown"

    def take(self, step, effect):
        fields = {"reason": "r", "effect": effect, "status": "succeeded", "replay_of": "x"}
        return self.invocation.then(EVENT_TYPES[f"tool.{step}"], NOON, **fields)

    @rule(data=st.data(), effect=effects)
    def a_legal_step_is_taken(self, data, effect):
        if steps := sorted(NEXT.get(self.phase, ())):
            self.phase = data.draw(st.sampled_from(steps))
            self.invocation = self.take(self.phase, effect)
            if self.phase in (*ENDINGS, "denied", "replayed"):
                self.status = "succeeded" if self.phase == "replayed" else self.phase
            if self.phase in (*ENDINGS, "late_outcome") and effect != "unknown":
                self.told = effect

    @rule(effect=st.sampled_from(["none", "applied"]))
    def only_an_unknown_effect_is_resolved(self, effect):
        if self.effect == "unknown" and self.phase not in ("requested", "authorized"):
            self.invocation, self.resolved = self.take("resolved", effect), effect
        else:
            with pytest.raises(IllegalTransitionError):
                self.take("resolved", effect)

    @invariant()
    def every_other_step_is_refused(self):
        for step in set(STEPS) - NEXT.get(self.phase, set()) - {"resolved"}:
            with pytest.raises(IllegalTransitionError):
                self.take(step, "none")

    @invariant()
    def a_recorded_status_never_changes_and_the_effect_is_the_best_known(self):
        unended = "pending" if self.phase in ("escalated", "approved") else "unknown"
        assert self.invocation.status(NOON) == (self.status or unended)
        assert self.invocation.effect == self.effect

    @invariant()
    def it_survives_storage_with_gapless_versions(self):
        events = self.invocation.events
        assert tuple(decode(encode(event)[3]) for event in events) == events
        assert [event.originator_version for event in events] == list(range(1, len(events) + 1))


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(settings.get_profile("seeded"), max_examples=150, stateful_step_count=12)
