"""Where the log does not say, no reader says."""

import signal
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

import projections
from ledger import ToolError, tool
from ledger._runtime import processes
from tests.projections.conftest import X, import_chat
from tests.support import spawn

KILLED = """
import os, signal, sys
from ledger import Ledger

with Ledger(sys.argv[1], seal=False) as ledger, ledger.run(agent="a") as run, run.action("Think"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def later(**span):
    return freeze_time(datetime.now(UTC) + timedelta(**span))


def test_a_killed_run_and_its_action_read_unknown_after_a_day_of_silence(ledger, location, monkeypatch):
    def statuses():
        receipt, (episode,) = projections.receipt(location, "last"), projections.episodes(location)
        result = projections.chain(location, "last").nodes[-1]
        return {
            *(receipt.outcome.status, receipt.actions[0].status, episode.status, episode.steps[0].result.status),
            *(result.status, projections.runs(location)[0].status, projections.timeline(location, "last").status),
        }

    with spawn(KILLED, location) as process:
        assert process.wait() == -signal.SIGKILL
    monkeypatch.setattr(processes, "identity", "another-host:1:1")

    with later(hours=23):
        assert statuses() == {"running"}
    with later(hours=25):
        assert statuses() == {"unknown"}
        assert dict(projections.metrics(location).actions) == {"started": 1, "completed": 0, "failed": 0}
    ledger.cancel(projections.runs(ledger)[0].run_id)
    assert projections.runs(location)[0].status == "cancelled"


def test_a_run_whose_process_is_gone_reads_unknown_in_every_view(sqlite_path):
    with spawn(KILLED, sqlite_path) as process:
        assert process.wait() == -signal.SIGKILL

    compared = projections.diff(sqlite_path, "last", other="last")

    assert {
        projections.receipt(sqlite_path, "last").outcome.status,
        projections.runs(sqlite_path)[0].status,
        projections.timeline(sqlite_path, "last").status,
        projections.chain(sqlite_path, "last").nodes[0].status,
        next(projections.episodes(sqlite_path)).status,
        compared.before.status,
        compared.after.status,
    } == {"unknown"}


def test_a_run_with_no_recorded_end_does_not_pass_by_growing_old(ledger):
    ledger.run(agent="a").execute("look", X)

    with later(days=2):
        found = projections.conduct(ledger, "last")

    assert (found.verdict, found.unproven) == ("unproven", [f"run {found.run_id} has no recorded end"])


def test_one_achieved_goal_does_not_speak_for_another_that_nobody_judged(ledger):
    def verdicts():
        receipt, episode = projections.receipt(ledger, run), next(projections.episodes(ledger, run=run))
        listed, trials = projections.runs(ledger, limit=1)[0], projections.metrics(ledger).pass_k
        return receipt.outcome.achieved, listed.achieved, episode.outcome, episode.score, trials.get("2")

    for _ in range(2):
        with ledger.run(agent="a", task_key="t") as run:
            run.achieved()
    with ledger.run(agent="a", task_key="t") as run:
        first, second = run.goal("Find the order"), run.goal("Refund it")
        second.goal("A lesser goal need not be judged")
        first.achieved(score=0.9)
        halfway = verdicts()
        second.achieved(score=0.2)

    assert halfway == (None, None, None, None, 1)
    assert verdicts() == (True, True, "achieved", None, 1)
    assert [goal.score for goal in projections.receipt(ledger, run).goals] == [0.9, 0.2, None]
    assert projections.metrics(ledger).goals.achieved == 4


@pytest.mark.parametrize(("second", "recovered"), [("o1", ["repeated"]), ("o2", [])])
def test_a_success_makes_up_only_for_a_failure_with_the_same_aim(open_ledger, second, recovered):
    tried = []

    @tool
    def refund(order: str) -> None:
        """Declares no target, and fails the first time."""
        tried.append(order)
        if len(tried) == 1:
            raise ToolError("declined", "no", effect="none")

    ledger = open_ledger(refund)
    with ledger.run(agent="a") as run:
        run.execute("refund", {"order": "o1"})
        run.execute("refund", {"order": second})

    assert [item.how for item in projections.receipt(ledger, run).outcome.recovery.recovered] == recovered


def test_a_call_with_no_result_is_not_said_to_have_failed(ledger, tmp_path):
    import_chat(ledger, tmp_path, None, "text")

    receipt, counts = projections.receipt(ledger, "last"), projections.metrics(ledger)

    assert [call.status for call in receipt.tools] == ["unknown", "succeeded"]
    assert receipt.outcome.recovery.recovered == []
    assert "reported" not in str(projections.chain(ledger, "last"))
    assert (counts.tools.unknown, counts.tools.failed, counts.actions.failed) == (1, 0, 0)


def test_an_import_without_times_is_given_none(ledger, tmp_path):
    import_chat(ledger, tmp_path, "text")

    receipt, counts = projections.receipt(ledger, "last"), projections.metrics(ledger)

    assert {receipt.started_at, receipt.tools[0].started_at, receipt.tools[0].duration_ms} == {None}
    assert (counts.over_time, counts.latency_ms, projections.runs(ledger, since="2000-01-01")) == ([], None, [])


def test_runs_whose_arguments_are_erased_are_not_called_identical(ledger):
    runs = []
    for path in ("one", "another"):
        with ledger.run(agent="a") as run:
            run.execute("save", {"path": path})
        runs.append(run)
    ledger.erase(run_id=runs[0].id, reason="asked")

    found = projections.diff(ledger, runs[1], other=runs[0])

    assert (found.identical, found.first_divergence, "erased" in found.notice) == (False, None, True)
