import hashlib
import json

import pytest

import projections
from ledger import ConfigurationError, import_logs
from tests.importers import samples
from tests.importers.samples import FORMATS, calls, entry, events, lines, result, save, span, statuses, use
from tests.support import cli


@pytest.mark.parametrize("sample", FORMATS)
def test_each_format_tells_the_same_story(open_ledger, log, sample):
    ledger = open_ledger()

    report = import_logs(ledger, save(log, sample()))

    story = [("succeeded", "none"), ("failed", "unknown"), ("unknown", "unknown")][: 2 if sample is samples.otlp else 3]
    assert (report.runs, report.remarks) == (1, [])
    assert [(call.status("9999"), call.effect) for call in calls(ledger)] == story
    first = calls(ledger)[0].started
    assert (first.provenance, first.surface, first.said("targets")) == ("imported", "files", ["é.txt"])
    assert first.said("source")["sha256"] == hashlib.sha256(log.read_bytes()).hexdigest()
    assert '"Read"' in log.read_text().splitlines()[first.said("source")["line"] - 1]
    goal, reasoning, *_ = events(ledger, "cause.recorded")
    assert (goal.said("summary"), reasoning.said("summary")) == ("Build it", "Look first")
    assert (first.causes, reasoning.causes) == ((reasoning.originator_id,), (goal.originator_id,))


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("The user doesn't want to proceed with this tool use.", "denied"),
        ("Permission to use Write has been denied.", "denied"),
        ("[Request interrupted by user for tool use]", "cancelled"),
        ("<tool_use_error>Cancelled: parallel tool call Bash(ls) errored", "cancelled"),
        ("Exit code 1\nPermission to use Write has been denied.", "failed"),
    ],
)
def test_the_wording_tells_how_a_call_ended(ledger, log, words, status):
    import_logs(ledger, save(log, [use("1"), result("1", words, error=True)]))

    assert statuses(ledger) == [status]


def test_a_rejection_is_only_what_the_source_reported(ledger, log):
    import_logs(ledger, save(log, [use("1"), result("1", "The user doesn't want to proceed", error=True)]))

    (denial,), receipt = events(ledger, "tool.denied"), projections.receipt(ledger, "last")
    assert (denial.decision_id, denial.reason, events(ledger, "tool.started")) == (None, "reported_by_source", [])
    assert receipt.state_changes == []
    assert "no proof" in receipt.notice


def test_sub_agents_become_children_whichever_file_is_named_first(ledger, tmp_path):
    launches = [use("1", "Agent", {"prompt": "Count"}), use("2", "Agent", {"prompt": "Wait"})]
    ack = result("2", "Launched", toolUseResult={"status": "async_launched", "agentId": "b", "prompt": "Wait"})
    inside = {"isSidechain": True, "agentId": "a"}
    child = save(tmp_path / "s/subagents/agent-a.jsonl", [entry("user", "Count", "c", **inside), use("3", **inside)])

    import_logs(ledger, [child, save(tmp_path / "s.jsonl", [*launches, ack])])

    _, waiting, counting = events(ledger, "run.started")
    assert [counting.parent_action_id, waiting.parent_action_id] == [call.id for call in calls(ledger)[:2]]
    assert calls(ledger)[2].run_id == counting.run_id
    assert projections.receipt(ledger, waiting.run_id).outcome.status == "unknown"


def test_only_an_agent_span_inside_a_tool_span_is_a_sub_agent(ledger, log):
    agent, tool = {"gen_ai.operation.name": "invoke_agent"}, {"gen_ai.operation.name": "execute_tool"}

    import_logs(
        ledger, save(log, [span(n, n - 1, kind) for n, kind in enumerate([agent, agent, tool, agent, tool], 1)][::-1])
    )

    (_, child), (outer, inner) = events(ledger, "run.started"), calls(ledger)
    assert (child.parent_action_id, inner.run_id) == (outer.id, child.run_id)


def test_a_path_in_place_of_the_ledger_is_refused(sqlite_path, log):
    with pytest.raises(ConfigurationError, match="takes an open Ledger"):
        import_logs(sqlite_path, log)


def test_the_command_reads_a_pipe_reports_a_cut_line_and_seals_the_rest(sqlite_path):
    runs = [{"messages": [{"role": "user", "content": said}]} for said in ("a", "half \ud83d", "c", "d")]

    done = cli("import", "-", "--db", sqlite_path, "--json", input=lines(runs)[:-9])

    assert (done.returncode, json.loads(done.stdout)["runs"]) == (1, 3)
    assert done.stderr == "ledger: stdin:4: not valid JSON: it is cut short\n"
    assert cli("verify", "--db", sqlite_path).returncode == 0


def test_a_finished_sub_agent_starts_when_its_own_file_says(ledger, tmp_path):
    inside = {"isSidechain": True, "agentId": "a", "timestamp": "2026-01-01T11:00:00Z"}
    save(tmp_path / "s/subagents/agent-a.jsonl", [entry("user", "Count", "c", **inside)])
    done = result("1", "Three", toolUseResult={"status": "completed", "agentId": "a"})

    import_logs(ledger, save(tmp_path / "s.jsonl", [use("1", "Agent"), done]))

    child = events(ledger, "run.started")[1]
    assert (child.source_time, child.said("task")) == ("2026-01-01T11:00:00.000000Z", "Count")
    assert child.parent_action_id == calls(ledger)[0].id
