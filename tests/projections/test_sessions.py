"""Every view agrees on calls that are inferred, explained, corrected or linked."""

import csv
import io
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st

import projections
from ledger import Ledger
from projections import _index as index
from projections._index import rows
from tests.projections.conftest import X
from tests.projections.session import DONE, FAILED, FAILING, LOST, PASSING, REFUSED, Session

OUTCOMES = (DONE, FAILED, LOST, REFUSED)


@pytest.fixture
def session(ledger):
    return Session(ledger)


def receipt(ledger, session):
    return projections.receipt(ledger, session.id)


def doubted(ledger, **options):
    return [doubt.action_id for doubt in projections.doubts(ledger, **options)]


def test_a_command_that_only_looks_is_no_change_and_says_that_this_is_inferred(ledger, session):
    session.bash("git status")

    found = receipt(ledger, session)

    assert [(row.effect, row.inferred) for row in found.tools] == [("none", ["looks"])]
    assert (found.state_changes, projections.runs(ledger)[0].applied) == ([], 0)
    assert all(
        "inferred read" in text for text in (str(found), found.markdown(), str(projections.chain(ledger, "last")))
    )


def test_a_gate_on_writes_does_not_rest_on_what_is_inferred(ledger, session):
    session.bash("git status")
    session.finish()

    assert projections.conduct(ledger, session.id, writes=["src/*"]).verdict == "failed"
    assert projections.conduct(ledger, session.id, writes=["git *"]).verdict == "passed"


def test_the_files_and_the_network_that_a_command_names_show_as_inferred(ledger, session):
    session.bash("curl https://example.org/a > a.txt")

    found, (touch,) = receipt(ledger, session), projections.touched(ledger, "a.txt").touches

    assert [(change.type, change.inferred) for change in found.state_changes] == [("execute", False), ("write", True)]
    assert (found.surfaces, found.inferred_surfaces) == (["network", "shell"], ["network"])
    assert (touch.target, touch.access, touch.inferred) == ("a.txt", "write", True)
    assert "a.txt · inferred" in str(found) and "network (inferred), shell" in str(found)


def test_a_command_that_was_refused_reached_no_network_and_no_file(ledger, session):
    session.bash("curl https://example.org/a > a.txt", REFUSED)

    found = receipt(ledger, session)

    assert (found.surfaces, found.state_changes) == ([], [])


def test_a_failure_that_the_agent_saw_is_no_doubt_but_can_be_listed(ledger, session, command, location):
    seen, lost = session.bash("make", FAILED), session.bash("make install", LOST)
    session.finish()

    found = receipt(ledger, session)

    assert [(row.effect, row.in_doubt) for row in found.tools] == [("unknown", False), ("unknown", True)]
    assert [change.in_doubt for change in found.state_changes] == [False, True]
    assert [item.action_id for item in found.outcome.recovery.settle_first] == doubted(ledger) == [lost]
    assert [finding.action_id for finding in projections.conduct(ledger, session.id).findings] == [lost]
    listed = command.json("doubts", "--all", "--db", location)
    assert [(item["action_id"], item["explained"]) for item in listed] == [(seen, True), (lost, False)]


def test_the_last_check_of_a_name_counts(ledger, session):
    first = session.bash("pytest -x", FAILED, FAILING)
    last = session.bash("pytest -x | tail", DONE, PASSING)
    session.finish()

    found = receipt(ledger, session)

    assert [(c.status, c.action_id, c.superseded) for c in found.checks] == [
        ("failed", first, True),
        ("passed", last, False),
    ]
    assert found.outcome.recovery.summary == "Safe to resume: nothing is left to settle."
    assert [(item.action_id, item.by_action_id) for item in found.outcome.recovery.recovered] == [(first, last)]


def test_a_test_that_fails_behind_a_pipe_is_named_until_a_parent_mends_it(ledger, session):
    Session(ledger, session).bash("pytest | tail", DONE, FAILING)
    session.finish()
    assert receipt(ledger, session).outcome.recovery.summary.endswith("1 check failed last time.")

    session.bash("pytest | tail", DONE, PASSING)

    assert receipt(ledger, session).outcome.recovery is None


def test_erased_checks_do_not_stand_in_for_each_other(ledger):
    with ledger.run(agent="a") as run:
        run.check("types", "failed")
        run.check("style", "passed")
    ledger.erase(run_id=run.id, reason="asked")

    assert [check.superseded for check in projections.receipt(ledger, run.id).checks] == [False, False]


def test_a_success_that_was_corrected_reads_as_corrected_everywhere(ledger, session, command, location):
    action = session.bash("pytest")
    assert projections.metrics(ledger).tools.succeeded == 1

    session.correct(action, LOST, FAILING)

    found, counts = receipt(ledger, session), projections.metrics(ledger)
    assert [(row.status, row.corrected) for row in found.tools] == [("failed", True)]
    assert [check.status for check in found.checks if not check.superseded] == ["failed"]
    assert (counts.tools.succeeded, counts.actions.completed, counts.actions.failed) == (0, 0, 1)
    assert doubted(ledger) == [action]
    assert [node.status for node in projections.chain(ledger, action).nodes if node.kind == "result"] == ["failed"]
    assert [step.result.status for step in next(projections.episodes(ledger)).steps] == ["failed"]
    entries = projections.timeline(ledger, session.id).entries
    assert [e.type for e in entries if e.outdated] == ["tool.succeeded", "action.completed", "check.recorded"]
    assert all(("since corrected" in e.summary) == e.outdated for e in entries)
    (row,) = csv.DictReader(io.StringIO(command.text("export", "--format", "csv", "--db", location)))
    assert (row["status"], row["corrected"], row["in_doubt"], row["inferred"]) == ("failed", "true", "true", "test")


def test_the_timeline_shows_what_was_believed_before_a_correction(ledger, session):
    action = session.edit("a.py")
    before = ledger._store.head()
    session.correct(action, REFUSED)

    then = projections.timeline(ledger, session.id, at=before)

    assert [call.status for call in then.calls] == ["succeeded"] and not any(e.outdated for e in then.entries)


def test_an_outcome_that_is_taken_back_is_neither_a_success_nor_a_failure(ledger, session):
    session.correct(action := session.bash("./serve"), None)

    counts = projections.metrics(ledger)

    assert (counts.actions.completed, counts.actions.failed, counts.tools.unknown) == (0, 0, 1)
    assert doubted(ledger) == [action]


def test_a_refusal_that_was_misread_has_run_after_all(ledger, session):
    session.correct(session.edit("a.py", REFUSED), DONE)

    assert receipt(ledger, session).surfaces == ["files"]
    assert projections.metrics(ledger).tools.started == 1


def test_a_linked_call_counts_once_and_its_row_says_where(ledger, session, command, location):
    twin, other = session.edit("a.py"), Session(ledger, agent="proxy")
    session.link(twin, real := other.edit("a.py"))

    found, counts = receipt(ledger, session), projections.metrics(ledger)

    assert ([row.same_as for row in found.tools], found.state_changes) == ([real], [])
    assert f"counted as action {real[-8:]}" in str(found)
    assert (counts.actions.started, counts.tools.succeeded, list(counts.by_agent)) == (1, 1, ["proxy"])
    assert [(run.calls, run.applied, run.linked) for run in projections.runs(ledger)] == [(1, 1, 0), (0, 0, 1)]
    assert [touch.call.action_id for touch in projections.touched(ledger, "a.py").touches] == [real]
    assert [touch.call.same_as for touch in projections.touched(ledger, "a.py", agent="coder").touches] == [real]
    assert [len(episode.steps) for episode in projections.episodes(ledger)] == [0, 1]
    lines = command.text("export", "--format", "ocsf", "--db", location).splitlines()
    assert [json.loads(line)["unmapped"].get("same_as") for line in lines] == [real, None]


def test_a_doubt_on_the_other_record_of_a_call_is_listed_once_and_not_hidden_from_its_run(ledger, session):
    twin = session.edit("a.py", LOST)
    session.link(twin, real := Session(ledger).edit("a.py", LOST))
    session.finish()

    assert doubted(ledger) == doubted(ledger, explained=True) == [real]
    assert "leaves out 1 call of unknown effect" in receipt(ledger, session).outcome.recovery.summary
    assert projections.conduct(ledger, session.id).verdict == "failed"


def test_a_replay_charges_a_command_that_only_looks_and_no_call_that_was_refused_or_linked(
    ledger, session, command, location, tmp_path
):
    (tmp_path / "two.toml").write_text(
        '[[rule]]\nid = "all"\ndecision = "allow"\ntools = ["*"]\n'
        '[[limit]]\nid = "two"\ntools = ["*"]\nmax = 2\ndecision = "deny"\n'
    )
    session.correct(refused := session.edit("a.py"), REFUSED)
    session.link(session.bash("ls"), session.bash("ls"))
    _, third = session.edit("b.py"), session.edit("c.py")

    replay = json.loads(command("policy", "replay", "two.toml", "--json", "--db", location)[1])

    assert (replay["calls"], [change["action_id"] for change in replay["changes"]]) == (4, [refused, third])


@settings(max_examples=15)
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from(("ls", "make", "pytest", "correct", "link", "read")),
            st.sampled_from((*OUTCOMES, None)),
            st.integers(0, 9),
        ),
        max_size=25,
    )
)
def test_the_index_agrees_with_the_receipt(tmp_path_factory, steps):
    with Ledger(str(tmp_path_factory.mktemp("index") / "ledger.db"), seal=False) as ledger:
        session = Session(ledger)
        calls = [session.bash(command, outcome) for command in ("make", "ls") for outcome in OUTCOMES[:3]]
        for step, outcome, choice in steps:
            if step == "correct":
                session.correct(calls[choice % len(calls)], outcome)
            elif step == "link":
                session.link(calls[choice % len(calls)], calls[-1])
            elif step == "read":
                projections.runs(ledger)
            else:
                calls.append(session.bash(step, outcome))

        (run,), store = projections.runs(ledger), ledger._store
        counted = [row for row in receipt(ledger, session).tools if not row.same_as]
        assert run.by_status == Counter(row.status for row in counted)
        assert run.applied == sum(row.effect == "applied" for row in counted)
        assert run.in_doubt == projections.metrics(ledger).in_doubt == len(doubted(ledger))
        assert doubted(ledger) == [row.action_id for row in counted if row.in_doubt]
        assert list(index.check(store)) == []
        head = store.head()
        assert set(rows.implied(store, 0, head)) == set(rows.implied_as_of(store, 0, head, head))


def test_an_approval_for_a_session_is_listed_until_it_is_ended_or_expires(ledger, command, location):
    run = ledger.run(agent="a")
    ledger.approve(shown := run.execute("pay", X).action_id, by="finance", session="command")
    ledger.resume(shown)
    run.execute("pay", X)

    (standing,) = projections.session_approvals(ledger)

    assert (standing.action_id, standing.extent, standing.approved_by) == (shown, "command", "finance")
    assert (command.json("approvals", "--db", location), projections.session_approvals(ledger, agent="b")) == ([], [])
    assert f"ledger reject {shown}" in command.text("approvals", "--db", location)
    assert [row.approval_given_for for row in projections.receipt(ledger, run.id).tools] == [None, shown]
    with freeze_time(datetime.now(UTC) + timedelta(days=30)):
        assert projections.session_approvals(ledger) == []
    ledger.reject(shown, by="finance")
    assert projections.session_approvals(ledger) == []
    assert [e.summary for e in projections.timeline(ledger, run.id).entries if e.type.startswith("approval.")] == [
        "approved for the session: the same call",
        "approval for the session ended: by finance",
    ]
