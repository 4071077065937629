"""τ-bench's 200 airline runs. What is expected is read from its own file, without our code."""

import json
from dataclasses import replace

import pytest

import projections
from ledger import Ledger, import_logs
from ledger._store import Store
from projections._history.fold import load
from projections._learning.misses import Misses
from tests.exports.scene import command
from tests.learning.shop import TAU, source
from tests.support import needs_corpus

pytestmark = needs_corpus
WRITES = ("book_", "cancel_", "update_", "send_", "transfer_")


@pytest.fixture(scope="module")
def tau(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tau")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(folder))
        with Ledger(folder / "ledger.db") as ledger:
            import_logs(ledger, TAU)
    return folder / "ledger.db"


def test_every_chat_comes_back_as_it_went_in_and_none_makes_a_pair(tau, capsys):
    chats, pairs = (command(capsys, "export", "--format", form, "--db", tau) for form in ("messages", "preferences"))

    assert [line["messages"] for line in chats.lines()] == [run["traj"] for run in source()]
    assert pairs.out == "" and "such as the user's: 60" in pairs.err and "no achieved run: 56" in pairs.err


def test_the_commonest_failure_and_the_published_figures_are_found(tau, capsys):
    first = json.loads(command(capsys, "patterns", "--json", "--db", tau).out)[0]
    (group,) = projections.compare(tau, by="agent").groups

    assert ("payment amount does not add up" in first["summary"], first["calls"], first["runs"]) == (True, 24, 13)
    assert [round(one.value, 3) for one in (group.success, *group.pass_k.values())] == [0.42, 0.273, 0.22, 0.2]


def is_wrong(finding, run):
    """By the expected actions: the write is not among them, or one of its tool was expected and not made."""
    expected = [(one["name"], one["kwargs"]) for one in run["info"]["task"]["actions"]]
    calls = (call["function"] for message in run["traj"] for call in message.get("tool_calls") or ())
    results = (message["content"] for message in run["traj"] if message["role"] == "tool")
    made = [
        (call["name"], json.loads(call["arguments"]))
        for call, result in zip(calls, results, strict=True)
        if not result.startswith("Error")
    ]
    if finding.tool == "transfer_to_human_agents":  # Its only argument is prose.
        return (finding.tool in dict(expected)) != (finding.tool in dict(made))
    if finding.kind == "missing":
        return any(one[0] == finding.tool and one not in made for one in expected)
    return (finding.tool, finding.input) not in expected


def test_siblings_alone_name_a_write_that_the_expected_actions_show_to_be_wrong(tau):
    runs, episodes = source(), list(projections.episodes(tau))
    solved = {run["task_id"] for run in runs if run["reward"]}
    store = Store(str(tau), "read")
    misses = Misses(store, store.head())

    firsts = [
        (misses.findings(replace(load(store, episode.run_id), details={}))[:1], run)
        for run, episode in zip(runs, episodes, strict=True)
        if not run["reward"] and run["task_id"] in solved
    ]
    store.close()

    right = sum(one.tool.startswith(WRITES) and is_wrong(one, run) for first, run in firsts for one in first)
    assert (right, sum(bool(first) for first, _ in firsts), len(firsts)) == (56, 56, 60)
    assert [episode.trial for episode in episodes] == [str(run["trial"]) for run in runs]
    named = [(episode.findings[0], run) for run, episode in zip(runs, episodes, strict=True) if episode.findings]
    assert len(named) == 112 and all(one.basis == "expected_actions" and is_wrong(one, run) for one, run in named)
