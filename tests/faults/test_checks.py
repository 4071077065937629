"""The fault run's checker must be able to fail, in each way."""

from types import SimpleNamespace

import pytest

import projections
from ledger import _clock as clock
from scripts.faults.checks import violations
from scripts.faults.evidence import Evidence
from scripts.faults.tools import AGENT, open_ledger
from scripts.faults.writer import note_answer
from tests.proof.scene import tamper

LOST = "no acknowledged call is lost"
UNSTARTED = "no effect lacks a start record"
TWICE = "no keyed effect happened twice"
UNDONE = "every keyed job got done"
UNTRUE = "every recorded effect is true"
SURPRISE = "writers met only passing faults"
BROKEN = "the ledger verifies"
UNLIKE = "a rebuild equals the live projections"


@pytest.fixture
def scene(location, tmp_path):
    """One keyed job, done once and replayed once."""
    evidence = Evidence(tmp_path / "evidence")
    with open_ledger(location, evidence) as ledger:
        run = ledger.run(agent=AGENT)
        for _ in range(2):
            note_answer(evidence, "pay-1", result := run.execute("pay", {"job": "pay-1"}, idempotency_key="pay-1"))
        ledger.seal()
        projections.rebuild(ledger)
        yield SimpleNamespace(location=location, evidence=evidence, ledger=ledger, run=run, action=result.action_id)


def answer(scene, action_id, status="succeeded", effect="applied", replayed=False):
    scene.evidence.answers.add(action_id, ["pay-1", status, effect, replayed])


def pay_again(scene):
    scene.run.execute("pay", {"job": "pay-1"})
    scene.ledger.seal()


HARMS = {
    "nothing": (lambda scene: None, set()),
    "an unrecorded answer": (lambda scene: answer(scene, clock.new_id()), {LOST}),
    "another status": (lambda scene: answer(scene, scene.action, status="failed"), {LOST}),
    "another effect": (lambda scene: answer(scene, scene.action, effect="none"), {LOST}),
    "an unrecorded replay": (lambda scene: answer(scene, scene.action, replayed=True), {LOST}),
    "an unrecorded effect": (lambda scene: scene.evidence.effects.add("a", ["pay-2", clock.new_id()]), {UNSTARTED}),
    "a repeat": (pay_again, {TWICE}),
    "an owed job": (lambda scene: scene.evidence.owed.add("pay-2"), {UNDONE}),
    "a success with no effect": (lambda scene: scene.evidence.effects.discard(scene.action), {UNDONE, UNTRUE}),
    "a crash": (lambda scene: scene.evidence.crashes.add("a", "KeyError"), {SURPRISE}),
    "a damaged store": (lambda scene: scene.evidence.refusals.add("a", "ledger.db is damaged"), {SURPRISE}),
    "lost content": (lambda scene: tamper(scene.location, "DELETE FROM contents WHERE position > 2"), {BROKEN}),
    "a wrong index": (
        lambda scene: tamper(scene.location, "UPDATE index_calls_2 SET status = 'failed'"),
        {BROKEN, UNLIKE},
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_each_kind_of_violation_is_found_and_named(scene, harm):
    do, expected = HARMS[harm]

    do(scene)

    assert {promise for promise, found in violations(scene.location, scene.evidence).items() if found} == expected
