import json

import pytest

import projections
from ledger import ConfigurationError, UnknownIdError
from tests.exports.scene import TOOLS, bulk, command, record


def test_a_timeline_has_every_event_of_the_family_in_order(open_ledger):
    scene = record(open_ledger)
    own = [e.position for e in scene.ledger._store.read() if e.run_id in (scene.run.id, scene.child.id)]

    found = projections.timeline(scene.ledger, scene.run.id)

    assert [entry.position for entry in found.entries] == own
    assert {entry.agent: entry.depth for entry in found.entries} == {"support": 0, "helper": 1}
    assert not any(entry.input or entry.output for entry in found.entries)
    whole = projections.timeline(scene.ledger, scene.run.id, content=True).entries
    assert next(entry.input for entry in whole if entry.input) == {"path": "orders/1.json"}
    assert next(entry.output for entry in whole if entry.output) == "orders/1.json"


def test_at_shows_only_what_was_known_then(open_ledger):
    scene = record(open_ledger)
    entries = projections.timeline(scene.ledger, scene.run.id).entries
    asked = next(entry for entry in entries if entry.type == "tool.escalated")
    begun = next(entry for entry in entries if entry.type == "tool.started" and entry.tool == "write")

    for at in (asked.position, asked.time):
        then = projections.timeline(scene.ledger, scene.run.id, at=at)
        assert then.entries == entries[: entries.index(asked) + 1]
        assert (then.status, then.achieved, then.calls[-1].approved_by) == ("pending", None, None)
    writing = projections.timeline(scene.ledger, scene.run.id, at=begun.position, content=True)
    assert (writing.calls[-1].status, writing.calls[-1].effect) == ("running", "unknown")


def test_a_point_outside_the_run_is_refused(open_ledger):
    ledger = open_ledger()
    run_id = bulk(ledger._store, ["a"])

    with pytest.raises(UnknownIdError, match="its source gives it no time"):
        projections.timeline(ledger, run_id, at="2020-01-01")
    with pytest.raises(ConfigurationError, match="there is no position 999"):
        projections.timeline(ledger, run_id, at=999)


def test_an_imported_child_without_times_follows_the_call_that_launched_it(open_ledger):
    ledger = open_ledger()
    parent = bulk(ledger._store, ["first", "last"])
    launch = projections.receipt(ledger, parent).tools[0].action_id
    bulk(ledger._store, ["inner"], parent_run_id=parent, parent_action_id=launch)

    entries = projections.timeline(ledger, parent).entries

    assert [e.summary[11:] for e in entries if e.type == "action.started"] == ["first", "inner", "last"]
    assert {entry.time for entry in entries} == {None}


def test_an_import_is_cut_by_the_times_of_its_source(open_ledger):
    ledger = open_ledger()
    parent = bulk(ledger._store, ["outer"], source_time="2020-01-01T00:00:00.000000Z")
    bulk(ledger._store, ["inner"], source_time="2020-01-03T00:00:00.000000Z", parent_run_id=parent)
    ledger.evaluate(parent, by="judge", score=1)

    then = projections.timeline(ledger, parent, at="2020-01-02")

    assert [entry.type for entry in then.entries] == ["run.started", "action.started", "tool.requested", "tool.started"]


def test_recorded_text_cannot_drive_the_terminal(open_ledger, location, capsys):
    hostile = "\x1b[2J\x9b[bold]x"
    ledger = open_ledger(*TOOLS)
    for text in ("tame", hostile):
        with ledger.run(agent="a", task=hostile) as run:
            run.execute("write", {"path": text}, causes=[run.goal(hostile).reasoning(hostile)])
            run.check(hostile, "skipped")

    for arguments in (
        ["timeline", "last", "--content"],
        ["touched", "*"],
        ["diff", "--side-by-side"],
        ["assert", "last"],
    ):
        shown = command(capsys, *arguments, "--db", location).out
        assert "[bold]x" in shown
        assert shown.replace("\n", "").isprintable()
        assert json.loads(command(capsys, *arguments, "--db", location, "--json").out)
