"""`misread/ledger.db.gz` is what `ledger import logs` of the first release made of `misread/logs`. Change neither."""

import gzip
import json
from pathlib import Path

import pytest

import projections
from ledger import Ledger, import_logs
from tests.importers.samples import calls, entry, events, lines, result, save, use
from tests.support import cli

MISREAD = Path(__file__).with_name("misread")
LOGS = MISREAD / "logs"
TRUTH = {
    "a.txt": ("succeeded", "applied"),
    "b.txt": ("failed", "none"),
    "make deploy": ("failed", "unknown"),
    "make serve": ("unknown", "unknown"),
    "make": ("succeeded", "applied"),
    "make install": ("failed", "unknown"),
    "rm -r src": ("denied", "none"),
}


@pytest.fixture
def released(sqlite_path):
    Path(sqlite_path).write_bytes(gzip.decompress((MISREAD / "ledger.db.gz").read_bytes()))
    with Ledger(sqlite_path, create=False) as ledger:
        yield ledger


def counted(ledger):
    rows = [(call.started.said("targets", [None])[0], call) for call in calls(ledger) if not call.same_as]
    assert len(dict(rows)) == len(rows)
    return {target: (call.status("9999"), call.effect) for target, call in rows}


def test_a_plain_import_adds_nothing_and_says_what_would(released):
    before = counted(released)

    report = import_logs(released, LOGS)

    assert (report.events, report.problems, counted(released)) == (0, 0, before)
    assert ["--complete" in remark.cause for remark in report.remarks] == [True, True]
    assert [target for target, ending in TRUTH.items() if before.get(target) == ending] == []


def test_completing_adds_what_was_missed_and_corrects_what_was_misread(released, sqlite_path):
    stored = [event.model_dump() for event in projections.events(released)]

    done = cli("import", LOGS, "--complete", "--db", sqlite_path)

    assert "0 new runs and 2 new calls" in done.stdout and "Corrected 4 outcomes" in done.stdout
    # What was recorded keeps its effect, though the command would now be known to only look.
    assert counted(released) == {**TRUTH, "git status": ("succeeded", "applied")}
    assert "Do not delete anything" in [goal.said("summary") for goal in events(released, "cause.recorded")]
    assert [event.model_dump() for event in projections.events(released)][: len(stored)] == stored
    assert [doubt.targets for doubt in projections.doubts(released)] == [["make serve"]]
    assert projections.verify(sqlite_path).verdict != "broken"
    again = [import_logs(released, LOGS, complete=complete) for complete in (True, False)]
    assert [(report.events, report.remarks) for report in again] == [(0, [])] * 2


def test_completing_gives_what_a_new_import_gives(tmp_path):
    with Ledger(tmp_path / "new.db") as ledger:
        import_logs(ledger, LOGS)

        assert counted(ledger) == {**TRUTH, "git status": ("succeeded", "none")}


def test_a_launch_that_was_taken_back_gets_its_end_when_the_log_has_one(released, log):
    import_logs(released, LOGS, complete=True)
    notice = "<task-notification>\n<task-id>b2</task-id>\n<status>completed</status>\n</task-notification>"
    log.write_text((LOGS / "transcript.jsonl").read_text() + lines([entry("user", notice, "later")]))

    import_logs(released, log)
    import_logs(released, LOGS, complete=True)

    assert counted(released)["make serve"] == ("succeeded", "applied")


def test_a_log_that_has_grown_since_the_first_release_read_it_adds_what_is_new(released, log):
    more = [use("f", "Write", {"file_path": "f.txt"}), result("f", "written")]
    log.write_text((LOGS / "transcript.jsonl").read_text() + lines(more))

    report = import_logs(released, log)

    assert (report.calls, report.corrections, counted(released)["f.txt"]) == (1, 0, ("succeeded", "applied"))


def test_a_script_that_was_read_before_its_calls_gives_way_to_them(ledger, log):
    rollout = (LOGS / "rollout.jsonl").read_text().splitlines(keepends=True)
    for length in (3, len(rollout)):
        log.write_text("".join(rollout[:length]))
        import_logs(ledger, log)

    assert counted(ledger) == {target: TRUTH[target] for target in ("make", "make install", "rm -r src")}
    assert projections.doubts(ledger) == []


def test_words_beside_a_result_are_a_goal_and_do_not_make_a_message_list_another_run(ledger, tmp_path):
    messages = [record["message"] for record in (entry("user", "Tidy", "u"), use("1"), result("1", "ok"), use("2"))]
    import_logs(ledger, save(tmp_path / "without.jsonl", messages[:3]))
    said = ("Keep the drafts", "<system-reminder>Be brief</system-reminder>")
    messages[2]["content"] += [{"type": "text", "text": words} for words in said]

    report = import_logs(ledger, log := save(tmp_path / "with.jsonl", messages))

    goals = events(ledger, "cause.recorded")
    assert (report.runs, report.calls) == (0, 1)
    assert [goal.said("summary") for goal in goals] == ["Tidy", "Keep the drafts"]
    assert calls(ledger)[-1].started.causes == (goals[1].originator_id,)
    assert import_logs(ledger, log).events == 0


def test_a_plain_import_adds_nothing_though_hooks_have_a_call_that_the_release_missed(released, sqlite_path):
    records = [json.loads(line) for line in (LOGS / "rollout.jsonl").read_text().splitlines()]
    item = next(record["payload"]["item"] for record in records if "item" in record["payload"])
    payload = {"hook_event_name": "PreToolUse", "session_id": records[0]["payload"]["id"], "tool_use_id": item["id"]}
    payload |= {"tool_name": "Bash", "tool_input": {"command": "make"}}
    cli("hook", "codex", "--observe", "--db", sqlite_path, input=json.dumps(payload))

    assert import_logs(released, LOGS).events == 0
    assert import_logs(released, LOGS, complete=True).calls == 1
