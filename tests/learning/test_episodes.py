import json
import sys

from pyarrow import parquet

import projections
from tests.exports.scene import command, record


def test_an_episode_keeps_operational_failures_apart_from_the_goal(open_ledger, location, capsys):
    scene = record(open_ledger)

    first, child, other = command(capsys, "export", "--format", "episodes", "--db", location).lines()

    assert (first["task_key"], first["goal"], first["outcome"], first["score"]) == (
        "help",
        "Refund Zoë",
        "missed",
        0.25,
    )
    layers = [step["failure_layer"] for step in first["steps"]]
    assert (layers, first["operational_failures"]) == ([None, None, "authorization", "tool", None, "registry", None], 3)
    step = first["steps"][3]
    assert (step["reasoning"], step["decision"]) == ("The order is late", "Refund it")
    assert (step["action"]["input"], step["result"]["error_code"]) == ({"order": "o1", "amount": -1}, "declined")
    assert (child["parent_run_id"], child["outcome"]) == (scene.run.id, None)
    assert other["steps"][0]["reasoning"] == "The order is late"


def test_a_long_chain_of_causes_still_leads_to_its_goal(open_ledger):
    ledger = open_ledger()
    with ledger.run(agent="a") as run:
        link = run.goal("Far away")
        for number in range(50):
            link = link.reasoning(str(number))
        with run.action("Think", causes=[link]):
            pass

    (step,) = next(projections.episodes(ledger)).steps

    assert (step.goal, step.reasoning, step.action.tool, step.action.description) == ("Far away", "49", None, "Think")


def test_parquet_has_one_row_a_step(open_ledger, location, tmp_path, capsys):
    scene = record(open_ledger)
    scene.ledger.run(agent="idle").finish()

    done = command(capsys, "export", "--format", "episodes", "-o", tmp_path / "e.parquet", "--db", location)

    rows = parquet.read_table(tmp_path / "e.parquet").to_pylist()
    assert [row["step"] for row in rows] == [1, 2, 3, 4, 5, 6, 7, 1, 1]
    assert (rows[3]["outcome"], rows[3]["failure_layer"], json.loads(rows[3]["input"])["order"]) == (
        "missed",
        "tool",
        "o1",
    )
    assert "no step, and so no row: 1" in done.err
    assert " ".join(rows[0]).startswith(
        "run_id parent_run_id task_key agent agent_version provenance outcome score erased run_status step goal "
        "reasoning decision behavior action_id tool description input action_class surface targets policy_decision "
        "rule started_at status effect output output_cut error_code error_message failure_layer attempts duration_ms "
        "evaluations"
    )


def test_parquet_names_its_extra(open_ledger, location, tmp_path, capsys, monkeypatch):
    open_ledger()
    monkeypatch.setitem(sys.modules, "pyarrow", None)

    done = command(capsys, "export", "-o", tmp_path / "e.parquet", "--db", location)

    assert (done.code, "'parquet' extra" in done.err, list(tmp_path.glob("*parquet*"))) == (1, True, [])


def test_evaluations_from_the_command_reach_the_episode(open_ledger, location, capsys):
    scene = record(open_ledger)
    evaluate = ("evaluate", "--db", location, "--by", "judge")

    command(capsys, *evaluate, scene.run.id[-8:], "--note", "Wrong premise", "--attributed-to", scene.thought.id[-8:])
    command(capsys, *evaluate, scene.failed.action_id, "--score", "0")

    episode = next(projections.episodes(scene.ledger))
    assert [(e.note, e.attributed_to) for e in episode.evaluations] == [("Wrong premise", scene.thought.id)]
    assert [(e.evaluator, e.score) for e in episode.steps[3].evaluations] == [("judge", 0)]
    assert command(capsys, *evaluate, "last").code == 2
    assert command(capsys, *evaluate, "last", "--score", "nan").code == 2
