import csv
import io

import pytest

from ledger import ToolContext, tool
from ledger import _clock as clock
from ledger._domain import action as actions
from ledger._domain import invocation
from ledger._domain.action import Action, ActionStarted
from ledger._domain.invocation import Ruling
from ledger._domain.result import Outcome
from tests.exports import audit
from tests.exports.scene import bulk, command
from tests.exports.sheets import pick


@pytest.fixture
def location(sqlite_path):
    return sqlite_path


@pytest.fixture
def scene(open_ledger, tmp_path):
    return audit.record(open_ledger, tmp_path)


@pytest.fixture
def export(capsys, location):
    def export(*flags):
        done = command(capsys, "export", "--db", location, "--format", "csv", *flags)
        assert done.code == 0, done.err
        return {row["target"]: row for row in csv.DictReader(io.StringIO(done.out[1:], newline=""))}, done.err

    return export


def test_a_row_says_under_which_policy_who_answered_when_and_why(scene, export):
    rows, _ = export()

    late, refused, settled = rows["late"], rows["refused"], rows["settled"]
    assert {row["policy_digest"] for row in rows.values()} == {
        scene.ledger._store.run(scene.run.id).started.policy_digest
    }
    assert pick([late], "approved_by", "approval_reason", "approval_authenticated") == [
        ("alice", "the parcel was lost", "false")
    ]
    assert late["started_at"] < scene.since <= late["approved_at"] <= late["ran_at"] <= late["ended_at"]
    assert pick([refused], "rejected_by", "rejection_reason", "approved_at", "ran_at") == [("bob", "too much", "", "")]
    assert pick([settled], "resolved_by", "resolved_as", "resolution_evidence") == [("carol", "none", '{"ticket":7}')]
    assert refused["started_at"] < refused["rejected_at"] < settled["ended_at"] < settled["resolved_at"]


def test_a_resolution_that_proved_wrong_keeps_its_own_words_beside_its_name(open_ledger, export):
    ledger, now = open_ledger(), clock.now()
    run = ledger.run(agent="a")
    started = ActionStarted(
        originator_id=clock.new_id(), run_id=run.id, timestamp=now, tool_id="pay", content={"targets": ["A1"]}
    )
    events = [started]

    def call():
        return actions.after(Action(started), events)

    # Each runner is taken for dead, and the first one then reports that it paid.
    for name, effect in (("mei", "none"), ("bob", "applied")):
        events.append(actions.request(call(), now, clock.new_id()))
        events.append(invocation.authorize(call().latest, now, Ruling("allow", "allowed")))
        events.append(invocation.start(call().latest, now, deadline=now))
        events.append(invocation.resolve(call().latest, now, effect, {"by": name, "evidence": f"{name} looked"}))
    events += actions.settle(call(), call().attempts[0].id, now, Outcome("succeeded", "applied"), None)
    ledger._store.append(events)

    rows = export()[0].values()

    assert pick(rows, "resolved_by", "resolved_as", "resolution_evidence") == [("mei", "none", "mei looked")]


def test_reasons_are_content_and_times_are_not(scene, export):
    bare = export("--no-content", "--tool", "refund", "--until", scene.since)[0][""]
    scene.ledger.erase(run_id=scene.run.id, reason="asked")
    erased = export("--tool", "refund", "--until", scene.since)[0]["[erased]"]

    assert (bare["approval_reason"], erased["approval_reason"]) == ("", "[erased]")
    assert bare["approved_at"] == erased["approved_at"] != ""


def test_a_call_is_placed_by_its_start_unless_any_step_will_do(scene, export):
    by_start, by_step = (export("--since", scene.since, *flag)[0] for flag in ((), ("--any-step",)))

    assert list(by_step) == ["late", *by_start]
    assert by_step["late"]["input"] == '{"order":"late","amount":500}'
    assert export("--until", scene.since, "--any-step")[0]["late"]["status"] == "succeeded"
    assert export("--since", scene.until, "--any-step")[0] == {}


def test_any_step_places_a_call_with_no_time_by_its_import(open_ledger, export):
    bulk(open_ledger()._store, ["untimed"])

    rows, said = export("--since", "1h", "--any-step")

    assert (pick(rows.values(), "target", "ran_at"), said) == ([("untimed", "")], "")


def test_changed_state_keeps_what_took_effect_or_may_have(scene, export):
    assert list(export("--changed-state")[0]) == ["[erased]", "late", "doubted", "grandchild", "other"]


def test_changed_state_keeps_a_read_that_reported_a_change(open_ledger, export):
    @tool(action_class="read", target="name")
    def fetch(name: str, context: ToolContext) -> None:
        if name == "cached":
            context.state_change("cache_filled", name)

    with open_ledger(fetch).run(agent="a") as run:
        for name in ("plain", "cached"):
            run.execute("fetch", {"name": name})

    assert list(export("--changed-state")[0]) == ["cached"]


def test_an_agents_export_says_what_its_children_did_and_adds_them_on_request(scene, export):
    own, said = export("--agent", "support")
    family, silence = export("--agent", "support", "--with-children")

    assert "a child agent (helper, intern) made them: 2, of which 1 changed state or may have; --with-children" in said
    assert (list(family), silence) == ([*own, "child", "grandchild"], "")
    assert list(export("--agent", "helper", "--with-children")[0]) == ["child", "grandchild"]


def test_only_children_that_the_other_filters_would_keep_are_mentioned(scene, export):
    assert "(intern) made them: 1," in export("--agent", "support", "--changed-state")[1]
    for flags in (("--tool", "refund"), ("--until", scene.since), ("--run", scene.early.id)):
        assert export("--agent", "support", *flags)[1] == ""


@pytest.mark.parametrize("name", ["jsonl", "ocsf", "prov"])
def test_other_formats_treat_children_alike(scene, location, capsys, name):
    own, family = (
        command(capsys, "export", "--db", location, "--format", name, "--agent", "support", *flag)
        for flag in ((), ("--with-children",))
    )

    assert ("grandchild" in own.out, "--with-children" in own.err) == (False, True)
    assert ("grandchild" in family.out, family.err) == (True, "")


@pytest.mark.parametrize("flag", ["--any-step", "--changed-state"])
def test_a_format_that_is_not_of_calls_refuses_their_filters(location, capsys, flag):
    done = command(capsys, "export", "--db", location, "--format", "jsonl", flag)

    assert (done.code, f"cannot honour {flag}" in done.err) == (2, True)
