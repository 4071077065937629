"""Given a history, when a command comes, then these events follow. No database, clock or policy is involved."""

import pytest

from ledger import IllegalTransitionError
from ledger._domain import run as runs
from ledger._domain.result import Failure
from ledger._domain.run import RunStarted, fold_run
from tests.domain.story import NOON, OTHER_MARKS, Story

STARTS = "tool.requested tool.authorized tool.started"
DENIED, REFUSED = "tool.requested tool.denied action.failed", "action.started action.failed"
REPLAYED = "action.started tool.requested tool.authorized tool.replayed"
ASKED, APPROVED = [("begin", "ask")], [("begin", "ask"), "approve"]
DEAD, A_DAY = ["begin", ("wait", 7)], ("wait", 86_400)
INVALID, UNREADY = Failure("input_invalid", "", "input"), Failure("not_actionable", "", "actionability")


def failed(how):
    return ["begin", ("it", how, {"retry": True})]


@pytest.mark.parametrize(
    ("given", "when", "then", "reply"),
    [
        ([], "begin", f"action.started {STARTS}", "go"),
        ([], ("begin", "deny"), f"action.started {DENIED}", "because"),
        ([], ("begin", "ask"), "action.started tool.requested tool.escalated", "pending"),
        ([], ("begin", {"obstacle": INVALID}), REFUSED, "input_invalid"),
        ([], ("begin", {"unready": UNREADY}), REFUSED, "not_actionable"),
        ([], ("begin", {"closed": "finished"}), REFUSED, "context_missing"),
        ([], ("begin", "deny", {"closed": "cancelled"}), REFUSED, "cancelled"),
        ([], ("begin", {"cap": 2, "counted": 1}), f"action.started {STARTS} call.counted", "go"),
        ([], ("begin", {"cap": 2, "counted": 2}), f"action.started {DENIED}", "call_cap_reached"),
        ([], ("begin", "ask", {"cap": 2, "counted": 1}), "action.started tool.requested tool.escalated", "pending"),
        (ASKED, "review", "", "pending"),
        (ASKED, ("resume", "allow"), "", "Deferred"),
        ([*ASKED, A_DAY], "review", "tool.denied action.failed", "approval_expired"),
        (ASKED, ("review", "cancelled"), "tool.cancelled action.failed", "cancelled"),
        (APPROVED, "review", "", "go"),
        (APPROVED, ("resume", "ask"), "tool.authorized tool.started", "go"),
        (APPROVED, ("resume", "deny"), "tool.denied action.failed", "because"),
        (APPROVED, ("resume", "ask", {"cap": 1, "counted": 1}), "tool.denied action.failed", "call_cap_reached"),
        (APPROVED, ("resume", "ask", {"marks": OTHER_MARKS}), "", "input_invalid"),
        (APPROVED, ("resume", "ask", {"unready": UNREADY}), "", "not_actionable"),
        ([*APPROVED, A_DAY], ("resume", "ask"), "", "Deferred"),
        ([*APPROVED, ("resume", "ask")], ("resume", "ask"), "", "Deferred"),
        ([*APPROVED, ("resume", "ask"), ("wait", 7), ("resolve", "none")], ("resume", "ask"), STARTS, "go"),
        ([*APPROVED, ("resume", "ask"), ("wait", 7), ("resolve", "applied")], ("resume", "ask"), "", "Deferred"),
        (failed("fails harmlessly"), "retry", STARTS, "go"),
        (failed("fails harmlessly"), ("retry", "deny"), DENIED, "because"),
        (failed("fails harmlessly"), ("retry", "ask"), "tool.requested tool.escalated", "pending"),
        (failed("fails harmlessly"), ("retry", {"alive": True}), "action.failed", "execution_failed"),
        (failed("fails"), "retry", "", "Deferred"),
    ],
)
def test_admission(given, when, then, reply):
    story = Story()
    story.tell(*given)

    assert (story.tell(when), story.said) == (then, reply)


@pytest.mark.parametrize(
    ("declared", "given", "when", "then", "status", "effect"),
    [
        ({}, ["begin"], ("it", "succeeds"), "tool.succeeded action.completed", "succeeded", "applied"),
        ({}, ["begin"], ("it", "fails"), "tool.failed action.failed", "failed", "unknown"),
        ({"action_class": "read"}, ["begin"], ("it", "fails"), "tool.failed action.failed", "failed", "none"),
        ({}, ["begin", ("it", "fails")], ("it", "succeeds"), "", "failed", "unknown"),
        ({}, ["begin"], ("it", "fails harmlessly", {"retry": True}), "tool.failed", "failed", "none"),
        ({}, ["begin"], ("it", "fails", {"retry": True}), "tool.failed action.failed", "failed", "unknown"),
        ({"idempotent": True}, ["begin"], ("it", "fails", {"retry": True}), "tool.failed", "failed", "unknown"),
        (
            {"idempotent": True},
            [*failed("times out"), ("late", "succeeds")],
            "retry",
            "action.failed",
            "timed_out",
            "applied",
        ),
        ({}, ["begin", ("it", "times out")], ("late", "succeeds"), "tool.late_outcome", "timed_out", "applied"),
        ({}, DEAD, ("resolve", "none"), "tool.resolved", "unknown", "none"),
        (
            {},
            [*DEAD, ("resolve", "none")],
            ("it", "succeeds"),
            "tool.succeeded action.completed",
            "succeeded",
            "applied",
        ),
        ({}, ASKED, "reject", "tool.denied action.failed", "denied", "none"),
        ({}, APPROVED, "cancel", "tool.cancelled action.failed", "cancelled", "none"),
        ({"compensates": "x"}, ASKED, "cancel", "", "pending", "none"),
        ({}, ["begin"], "cancel", "", "running", "unknown"),
        (
            {"provenance": "observed", "observe_only": True},
            [],
            ("begin", "deny"),
            "action.started tool.requested tool.started",
            "running",
            "unknown",
        ),
    ],
)
def test_outcomes_and_answers(declared, given, when, then, status, effect):
    story = Story(**declared)
    story.tell(*given)

    assert (story.tell(when), story.action.status(story.now), story.action.effect) == (then, status, effect)


def test_a_runner_that_was_taken_for_dead_reports_on_its_own_attempt():
    story = Story()
    story.tell(*APPROVED, ("resume", "ask"), ("wait", 7), ("resolve", "none"), ("resume", "ask"))

    assert story.tell(("it", "succeeds", {"attempt": 0})) == "tool.succeeded"
    assert [attempt.status(story.now) for attempt in story.action.attempts] == ["succeeded", "running"]


@pytest.mark.parametrize(
    ("given", "when", "refusal"),
    [
        ([("begin", "deny")], ("end", "succeeds"), "has ended"),
        ([], ("end", "succeeds"), "cannot end as succeeded"),
        (failed("fails harmlessly"), ("end", "succeeds"), "cannot end as succeeded"),
        (["begin"], ("end", "succeeds"), "has an open attempt"),
        (["begin"], "refuse", "has an open attempt"),
        (["begin"], "begin", "has an open attempt"),
        (ASKED, ("it", "succeeds"), "tool.succeeded cannot follow tool.escalated"),
        (["begin", ("it", "fails")], ("late", "succeeds"), "tool.late_outcome cannot follow tool.failed"),
        (ASKED, ("approve", " The Agent"), "cannot approve its calls"),
        (APPROVED, "approve", "already approved"),
        (APPROVED, "reject", "already approved"),
        ([*ASKED, A_DAY], "approve", "has expired"),
        (["begin"], "approve", "not waiting"),
        (["begin"], ("resolve", "none"), "still running"),
        (["begin", ("it", "succeeds")], ("resolve", "none"), "known to be 'applied'"),
    ],
)
def test_an_illegal_history_cannot_be_built(given, when, refusal):
    story = Story()
    story.tell(*given)

    with pytest.raises(IllegalTransitionError, match=refusal):
        story.tell(when)


@pytest.mark.parametrize(
    ("earlier", "options", "then", "reply"),
    [
        (["begin", ("it", "succeeds")], {}, f"{REPLAYED} action.completed", "succeeded"),
        (["begin", ("it", "succeeds")], {"unready": UNREADY}, f"{REPLAYED} action.completed", "succeeded"),
        (["begin", ("it", "succeeds")], {"marks": OTHER_MARKS}, REFUSED, "idempotency_conflict"),
        (["begin", ("it", "fails after its effect")], {}, f"{REPLAYED} action.failed", "execution_failed"),
        (["begin", ("it", "fails harmlessly")], {}, f"action.started {STARTS} key.claimed", "go"),
        (["begin", ("it", "fails harmlessly")], {"alive": True}, REFUSED, "in_progress"),
        (["begin", ("it", "fails harmlessly")], {"unready": UNREADY}, REFUSED, "not_actionable"),
        ([*ASKED, "reject"], {}, f"action.started {STARTS} key.claimed", "go"),
        (["begin"], {}, REFUSED, "in_progress"),
        (DEAD, {}, REFUSED, "in_doubt"),
        (DEAD, {"idempotent": True}, f"action.started {STARTS} key.claimed", "go"),
        (DEAD, {"idempotent": True, "alive": True}, REFUSED, "in_doubt"),
        (DEAD, {"reconcilable": True}, "", "Doubtful"),
        ([*DEAD, ("resolve", "applied")], {}, f"{REPLAYED} action.completed", "succeeded"),
        (ASKED, {}, "", "Deferred"),
    ],
)
def test_a_repeat_under_a_key(earlier, options, then, reply):
    first, repeat = Story(key_id="key"), Story(key_id="key")
    first.tell(*earlier)
    repeat.now = first.now

    assert (repeat.tell(("begin", {"holder": first, **options})), repeat.said) == (then, reply)


def run_after(*commands):
    run = fold_run(None, [RunStarted(originator_id="r", run_id="r", timestamp=NOON, agent="a")])
    for command in commands:
        run = fold_run(
            run, runs.cancel(run, NOON, None) if command == "cancel" else runs.finish([run], NOON, command, None)
        )
    return run


@pytest.mark.parametrize(
    ("commands", "ending"),
    [
        (["completed"], "completed"),
        (["failed", "completed"], "failed"),
        (["cancel", "cancel", "completed"], "cancelled"),
    ],
)
def test_the_first_finish_stands_and_a_cancelled_run_finishes_as_cancelled(commands, ending):
    assert run_after(*commands).finished.status == ending


@pytest.mark.parametrize(
    ("own", "parents", "refusals"),
    [
        ([], [], [None, None, None]),
        ([], ["completed"], [None, None, None]),
        (["completed"], [], ["context_missing", None, None]),
        (["cancel"], [], ["cancelled", "cancelled", None]),
        ([], ["cancel"], ["cancelled", "cancelled", None]),
    ],
)
def test_a_new_call_a_resume_and_an_undoing_each_reach_further(own, parents, refusals):
    lineage = [run_after(*own), run_after(*parents)]

    closures = [runs.closure(lineage, reach) for reach in ("open", "finished", "cancelled")]

    assert [failure and failure.code for failure in closures] == refusals
