"""A reported outcome may be replaced by a truer reading. One that we saw or decided may not."""

import pytest

from ledger._domain import action as actions
from ledger._domain.result import reported
from tests.domain.story import NOON, Story


def corrected(story, outcome):
    return actions.after(story.action, actions.correct(story.action, NOON, outcome, {"message": "why"}))


def told(provenance, *commands):
    story = Story(provenance=provenance)
    story.tell(*commands)
    return story


@pytest.mark.parametrize(
    ("provenance", "how", "outcome", "then"),
    [
        ("imported", "succeeds", reported("failed"), ("failed", "unknown", "execution_failed")),
        ("imported", "succeeds", reported("denied"), ("denied", "none", "authorization_denied")),
        ("imported", "succeeds", None, ("unknown", "unknown", None)),
        ("imported", "fails", reported("succeeded"), ("succeeded", "applied", None)),
        ("imported", "fails", reported("failed", effect="none"), ("failed", "none", "execution_failed")),
        ("observed", "succeeds", reported("failed"), ("failed", "unknown", "execution_failed")),
        ("observed", "succeeds", reported("denied"), ("succeeded", "applied", None)),
        ("enforced", "succeeds", reported("failed"), ("succeeded", "applied", None)),
    ],
)
def test_what_an_action_says_after_a_correction(provenance, how, outcome, then):
    action = corrected(told(provenance, "begin", ("it", how)), outcome)

    failure = action.failure("9999")
    assert (action.status("9999"), action.effect, failure and failure.code) == then
    assert actions.correct(action, "9999", outcome, None) == []


@pytest.mark.parametrize(
    "commands", [[("begin", "deny")], [("begin", "ask")], [("begin", "ask"), "reject"], [("begin", "ask"), "refuse"]]
)
def test_no_log_can_say_that_a_call_which_we_held_back_succeeded(commands):
    assert actions.correct(told("observed", *commands).action, NOON, reported("succeeded"), None) == []


def test_an_outcome_that_was_taken_back_can_be_resolved():
    action = corrected(told("imported", "begin", ("it", "succeeds")), None)
    assert action.in_doubt("9999")

    assert actions.after(action, actions.resolve(action, "9999", "none", None)).effect == "none"


@pytest.mark.parametrize(("provenance", "same_as"), [("observed", "first"), ("enforced", None)])
def test_only_a_reported_call_can_give_way_to_another_record_and_only_once(provenance, same_as):
    action = told(provenance, "begin", ("it", "fails")).action

    for other in (action.id, "first", "second"):
        action = actions.after(action, actions.link(action, NOON, other))

    assert (action.same_as, action.in_doubt(NOON), action.status(NOON)) == (same_as, not same_as, "failed")
