import asyncio

import pytest

from ledger import ConfigurationError, IllegalTransitionError, NotActionableError, ToolContext, UnknownIdError, tool
from ledger._clock import new_id
from tests.support import types


@tool
def noop(): ...


def test_a_run_records_its_causes_findings_and_outcome(open_ledger):
    @tool
    def save(context: ToolContext):
        context.state_change("file_written", "a.txt")
        return context.artifact("report", uri="a.txt")

    ledger = open_ledger(save)
    with ledger.run(agent="a", agent_version="1.2", task="Save", scope={"repo": "x"}) as run:
        goal = run.goal("g")
        step = goal.reasoning("r").decision("d").behavior("b")
        result = run.execute("save", causes=[step])
        run.check("lint", "skipped", causes=result)
        goal.missed("It saved the wrong file", score=0.25)

    events = {event.type: event for event in ledger._store.run_events(run.id)}
    assert events["run.started"].content == {"task": "Save", "scope": {"repo": "x"}}
    assert events["run.started"].tools == {"save": save._spec.digest}
    assert events["action.started"].causes == (step.id,)
    assert (events["change.recorded"].action_id, events["change.recorded"].said("target")) == (
        result.action_id,
        "a.txt",
    )
    assert events["artifact.recorded"].originator_id == result.output
    assert (events["check.recorded"].status, events["check.recorded"].causes) == ("skipped", (result.action_id,))
    assert (events["goal.judged"].achieved, events["goal.judged"].score) == (False, 0.25)
    assert events["run.finished"].status == "completed"


@pytest.mark.parametrize(("error", "status"), [(ValueError("x"), "failed"), (KeyboardInterrupt(), "cancelled")])
def test_an_exception_ends_the_run_and_goes_on(open_ledger, error, status):
    ledger = open_ledger()

    with pytest.raises(type(error)), ledger.run(agent="a") as run:
        raise error

    assert ledger._store.run(run.id).finished.status == status


def test_a_tool_can_launch_a_child_run(open_ledger):
    @tool
    def delegate(context: ToolContext):
        with ledger.run(agent="child", parent=context) as child:
            assert child.execute("noop").ok
            return child.id

    ledger = open_ledger(delegate, noop)
    run = ledger.run(agent="parent")

    result = run.execute("delegate")

    assert ledger._store.children(run.id) == [result.output]
    assert ledger._store.run(result.output).started.parent_action_id == result.action_id


def test_a_short_id_is_refused_with_what_to_pass(open_ledger):
    ledger = open_ledger(noop)
    action_id = ledger.run(agent="a").execute("noop").action_id

    with pytest.raises(LookupError, match="takes a whole id"):
        ledger.resume(action_id[-8:])


def test_misuse_raises(open_ledger):
    ledger = open_ledger()
    run = ledger.run(agent="a")

    for misuse in (
        lambda: ledger.run(agent=""),
        lambda: run.check("x", "ok"),
        lambda: run.goal(""),
        lambda: run.goal("g", causes=[new_id()]),
        lambda: run.execute("noop", causes=["step one"]),
        lambda: run.execute("noop", cancel=True),
        lambda: run.execute(noop),
        lambda: run.achieved(score=float("nan")),
    ):
        with pytest.raises(ConfigurationError):
            misuse()
    for unknown in (lambda: ledger.attach("nope"), lambda: ledger.run(agent="a", parent=new_id())):
        with pytest.raises(UnknownIdError):
            unknown()
    assert types(ledger, run.id) == ["run.started"]


def test_an_action_without_a_tool_has_the_same_lifecycle(open_ledger):
    ledger = open_ledger()
    run = ledger.run(agent="a")

    with run.action("Summarize") as done:
        done.complete({"words": 3})
        with pytest.raises(IllegalTransitionError):
            done.complete(1)
    with run.action("Decide") as refused:
        refused.fail("no_data", "nothing to go on")
    with pytest.raises(KeyError), run.action("Look up") as crashed:
        raise KeyError("k")

    assert (done.result.status, done.result.output) == ("succeeded", {"words": 3})
    assert ledger._store.action(done.id).answer.said("output") == {"words": 3}
    assert types(ledger, done.id) == ["action.started", "action.completed"]
    assert ledger._store.action(refused.id).failure("now").code == "no_data"
    assert ledger._store.action(crashed.id).failure("now").message == "KeyError: 'k'"


def test_an_action_works_with_async_with(open_ledger):
    async def main():
        async with open_ledger().run(agent="a") as run, run.action("Think") as action:
            action.complete(1)
        return action.result

    assert asyncio.run(main()).output == 1


def test_unmet_dependencies_are_found_before_the_policy_is_asked(open_ledger):
    ledger = open_ledger(noop, policy=None)
    run = ledger.run(agent="a")
    denied = run.execute("noop")

    for needed, reason in ((denied, "denied"), (run.check("c", "failed"), "failed"), (new_id(), "not in this ledger")):
        result = run.execute("noop", depends_on=[needed])
        assert (result.error.code, result.invocation_id) == ("not_actionable", None)
        assert reason in result.error.message
    with pytest.raises(NotActionableError, match="denied"), run.action("Go on", depends_on=[denied]):
        pytest.fail("the block ran")


def test_met_dependencies_let_a_call_through(open_ledger):
    run = open_ledger(noop).run(agent="a")

    assert run.execute("noop", depends_on=[run.execute("noop"), run.check("c", "passed")]).ok


def test_a_plan_step_admits_calls_only_while_it_is_active(open_ledger):
    run = open_ledger(noop).run(agent="a")
    step = run.goal("g").plan_step("first")

    before = run.execute("noop", causes=[step])
    step.activate()
    during = run.execute("noop", causes=[step])
    step.complete()
    after = run.execute("noop", causes=[step])

    assert before.error.message.endswith("is planned, not active")
    assert during.ok
    assert after.error.message.endswith("is done, not active")
    assert run.execute("noop", depends_on=[step]).ok


@pytest.mark.parametrize(
    ("ready", "message"),
    [
        (lambda given: f"no {given['what']}", "no paper"),
        (lambda given: False, "the tool is not ready"),
        (lambda given: 1 / 0, "the tool's readiness check raised ZeroDivisionError: division by zero"),
        (lambda given: True, None),
    ],
)
def test_a_tool_can_say_that_it_is_not_ready(open_ledger, ready, message):
    ledger = open_ledger(tool(id="print", ready=ready)(lambda what: None))

    result = ledger.run(agent="a").execute("print", {"what": "paper"})

    assert (result.error and (result.error.code, result.error.message)) == (message and ("not_actionable", message))
