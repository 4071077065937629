"""Commands in any order, on several actions that share a key. Each is refused or leaves the promises whole."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ledger import IllegalTransitionError
from ledger._domain.action import fold_actions
from ledger._store.mapper import decode, encode
from tests.domain.story import MARKS, OTHER_MARKS, OUTCOMES, Story

ENDINGS = {"succeeded", "failed", "timed_out", "cancelled"}
# Written out apart from the domain's table, so that the two check each other.
NEXT = {
    "requested": {"escalated", "authorized", "denied"},
    "escalated": {"approved", "denied", "cancelled"},
    "approved": {"authorized", "denied", "cancelled"},
    "authorized": {"started", "replayed"},
    "started": ENDINGS,
    "timed_out": {"late_outcome"},
    "cancelled": {"late_outcome"},
}
verdicts, which = st.sampled_from(["allow", "allow", "ask", "ask", "deny"]), st.sampled_from([-1, -1, -1, -2, -3])
outcomes = st.sampled_from(list(OUTCOMES))


class AnyOrder(RuleBasedStateMachine):
    @initialize(idempotent=st.booleans(), verdict=verdicts)
    def declare(self, idempotent, verdict):
        self.idempotent, self.stories, self.endings = idempotent, [], {}
        self.begin(verdict, None)

    def holder(self):
        claimed = sorted((story for story in self.stories if story.key.version), key=lambda story: story.key.version)
        holder = next((story for story in reversed(claimed) if story.key.holder), None)
        key = (holder or claimed[-1]).key._replace(version=claimed[-1].key.version) if claimed else None
        return key and type("Holder", (), {"key": key, "action": (holder or claimed[-1]).action})

    def tell(self, back, *command):
        story = self.stories[max(back, -len(self.stories))]
        before = [attempt for one in self.stories for attempt in one.action.attempts]
        with suppress(IllegalTransitionError):
            if "tool.started" in story.tell(command):
                self.check_start(story, command, before)

    def check_start(self, story, command, before):
        attempt = story.action.latest
        assert command[1] != "deny"
        assert command[1] == "allow" or any(one.approved for one in story.action.attempts)
        assert command[0] != "resume" or command[2]["marks"] == MARKS
        # The tool's own word can overturn a resolution later. Nothing else lets two attempts both take effect.
        risky = {"applied"} if self.idempotent else {"applied", "unknown"}
        own = {one.id for one in story.action.attempts}
        earlier = [
            one for one in before if one.id != attempt.id and not (one.resolved and one.resolved.effect == "none")
        ]
        assert not [
            one for one in earlier if one.effect in risky and (one.id in own or command[0] == "begin") and not one.late
        ]

    @rule(verdict=verdicts, closed=st.sampled_from([None, None, None, "finished"]))
    def begin(self, verdict, closed):
        story = Story(key_id="key", idempotent=self.idempotent or None)
        story.now, holder = self.stories[-1].now if self.stories else story.now, self.holder()
        self.stories.append(story)
        self.tell(-1, "begin", verdict, {"holder": holder, "closed": closed})
        if not story.events:
            self.stories.pop()

    @rule(back=which, step=st.sampled_from(["retry", "resume"]), verdict=verdicts, same=st.sampled_from([1, 1, 0]))
    def go_on(self, back, step, verdict, same):
        marks = MARKS if same or step == "retry" else OTHER_MARKS
        self.tell(back, step, verdict, {"holder": self.holder(), "marks": marks})

    @rule(back=which, how=outcomes, retry=st.booleans(), attempt=st.sampled_from([0, -1]), late=st.booleans())
    def report(self, back, how, retry, attempt, late):
        if self.stories[max(back, -len(self.stories))].action.attempts:
            self.tell(
                back,
                *(("late", how, {"attempt": attempt}) if late else ("it", how, {"retry": retry, "attempt": attempt})),
            )

    @rule(back=which, command=st.sampled_from(["approve", "approve", "reject", "refuse", "cancel", "review"]))
    def answer(self, back, command):
        self.tell(back, command)

    @rule(back=which, how=outcomes)
    def end(self, back, how):
        self.tell(back, "end", how)

    @rule(back=which, effect=st.sampled_from(["none", "applied"]))
    def resolve(self, back, effect):
        self.tell(back, "resolve", effect)

    @rule(seconds=st.sampled_from([1, 7, 7, 86_400]))
    def wait(self, seconds):
        for story in self.stories:
            story.wait(seconds)

    @invariant()
    def each_attempt_follows_the_lifecycle(self):
        for story in self.stories:
            for attempt in story.action.attempts:
                own = [event.type[5:] for event in story.events if event.originator_id == attempt.id]
                steps = [step for step in own if step != "resolved"]
                assert steps[0] == "requested"
                assert all(later in NEXT.get(step, ()) for step, later in pairwise(steps))

    @invariant()
    def an_ending_never_changes_and_agrees_with_the_last_attempt(self):
        for story in self.stories:
            if story.action.ended:
                status, latest = story.action.status(story.now), story.action.latest
                assert self.endings.setdefault(story.action.id, status) == status
                assert status != "succeeded" or latest.status(story.now) == "succeeded"
                assert not story.action.waiting

    @invariant()
    def streams_have_no_gaps_and_read_back_as_the_same_state(self):
        events = [event for story in self.stories for event in story.events]
        versions = Counter((event.originator_id, event.originator_version) for event in events)
        assert all(n == 1 and (version == 1 or (id, version - 1) in versions) for (id, version), n in versions.items())
        stored = (decode(row.state, row.content) for row in map(encode, events))
        read = fold_actions(event.model_copy(update={"content_digest": None}) for event in stored)
        for story in self.stories:
            then, now = story.action, read[story.action.id]
            assert (now.status(story.now), now.effect, len(now.attempts)) == (
                then.status(story.now),
                then.effect,
                len(then.attempts),
            )


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(settings.get_profile("seeded"), max_examples=200, stateful_step_count=20)
