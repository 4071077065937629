import pytest

import projections
from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.causes import CauseRecorded
from tests.projections.conftest import X, cancelled


def kinds(chain):
    return " ".join(node.kind for node in chain.nodes)


@pytest.fixture
def story(ledger):
    """A parent hands work to a child, whose call fails. The parent also does something unrelated."""
    with ledger.run(agent="parent") as parent:
        goal = parent.goal("Ship")
        decision = goal.reasoning("It needs a build").decision("Delegate")
        spawn = decision.behavior("Spawn")
        with (
            parent.action("Hand over", causes=[spawn]) as handover,
            ledger.run(agent="child", parent=handover.id) as child,
        ):
            failed = child.execute("crash", X, causes=[child.goal("Build")])
        parent.execute("look", X)
        goal.missed()
    return parent, goal, decision, failed


def test_a_chain_runs_forwards_from_a_goal_and_backwards_from_a_result_across_runs(ledger, story):
    _, goal, _, failed = story

    forwards = projections.chain(ledger, goal.id)

    assert kinds(forwards) == "run goal reasoning decision behavior action run goal action invocation result result"
    assert forwards.nodes[1].status == "missed"
    for start in (failed.action_id, failed.invocation_id[-8:], f"{failed.invocation_id}:result"):
        assert projections.chain(ledger, start).nodes == forwards.nodes


def test_each_node_comes_after_its_causes_and_mermaid_has_every_edge(ledger, story):
    chain = projections.chain(ledger, "last")

    order = [node.id for node in chain.nodes]
    edges = [(order.index(cause), order.index(node.id)) for node in chain.nodes for cause in node.causes]
    assert len(edges) == len(order) - 1 == 14
    assert all(cause < effect and f"n{cause} --> n{effect}\n" in chain.mermaid() for cause, effect in edges)


def test_a_cause_in_an_unrelated_run_is_followed_both_ways_and_shows_how_it_ended(ledger):
    with ledger.run(agent="first") as first:
        failed = first.execute("crash", X)
    with ledger.run(agent="second") as second:
        mended = second.execute("save", X, causes=[failed, second.goal("Mend it")])

    backwards, forwards = (projections.chain(ledger, result.action_id) for result in (mended, failed))

    for chain in (backwards, forwards):
        assert [node.status for node in chain.nodes if node.kind == "result"] == ["failed", "succeeded"]
    assert "also because of goal" in str(backwards)


def test_every_layer_of_failure_is_named(ledger):
    with ledger.run(agent="a") as run:
        denied = run.execute("wipe", X)
        results = {
            "authorization": denied,
            "actionability": run.execute("save", X, depends_on=[denied]),
            "input": run.execute("save", {}),
            "registry": run.execute("absent", X),
            "timeout": run.execute("stall", X),
            "cancellation": run.execute("save", X, cancel=cancelled()),
            "tool": run.execute("crash", X),
            "output": run.execute("garble", X),
        }

    for layer, result in results.items():
        chain = projections.chain(ledger, result.action_id)
        assert [node.failure_layer for node in chain.nodes if node.failure_layer] == [layer]
        assert f"{layer} layer" in str(chain)
        assert f"{layer} layer" in chain.mermaid()
    assert projections.metrics(ledger).by_failure_layer == dict.fromkeys(results, 1)


def test_each_attempt_has_its_own_result(ledger):
    with ledger.run(agent="a") as run:
        chain = projections.chain(ledger, run.execute("flaky", X).action_id)

    assert kinds(chain) == "run action invocation result invocation result"
    assert [(n.status, n.error_code) for n in chain.nodes if n.kind == "result"] == [
        ("failed", "busy"),
        ("succeeded", None),
    ]


def test_evaluations_stand_on_their_subject_and_on_the_cause_that_they_blame(ledger, story):
    parent, _, decision, failed = story
    ledger.evaluate(parent.id, by="judge", score=0.25, note="Wrong call", attributed_to=decision)
    of_action = ledger.evaluate(failed.action_id, by="critic", score=0)

    chain = projections.chain(ledger, of_action)

    assert {n.id: [e.evaluator for e in n.evaluations] for n in chain.nodes if n.evaluations} == {
        parent.id: ["judge"],
        failed.action_id: ["critic"],
    }
    assert [(node.id, node.blamed_by[0].score) for node in chain.nodes if node.blamed_by] == [(decision.id, 0.25)]
    assert "missed goal attributed to this by judge, score 0.25: Wrong call" in " ".join(str(chain).split())


def test_a_very_long_chain_needs_no_recursion(sqlite_path):
    with Ledger(sqlite_path, seal=False) as ledger, ledger.run(agent="a") as run:
        steps = [run.goal("Start").id]
        events = []
        for _ in range(1200):
            fields = {"timestamp": clock.now(), "run_id": run.id, "kind": "reasoning", "causes": (steps[-1],)}
            events.append(CauseRecorded(originator_id=clock.new_id(), **fields))
            steps.append(events[-1].originator_id)
        ledger._store.append(events)

        assert len(str(projections.chain(ledger, steps[-1])).splitlines()) == 1202
