"""An import records no authorization, outcome or time that its source lacks."""

import json

import pytest

import projections
from ledger import LedgerError, import_logs, tool
from tests.importers.samples import FORMATS, calls, entry, events, result, save, span, statuses, use

ASKED = {"role": "user", "content": "Pay"}
CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "pay", "arguments": "{}"}}]}
ITEM = {"type": "function_call", "call_id": "1", "name": "shell", "arguments": "{}"}


@pytest.mark.parametrize("sample", FORMATS)
def test_no_policy_is_said_to_have_allowed_an_imported_call(ledger, log, sample):
    import_logs(ledger, save(log, sample()))

    assert {row.decision for row in projections.receipt(ledger, "last").tools} == {None}
    assert {started.deadline for started in events(ledger, "tool.started")} == {None}
    assert {call.started.provenance for call in calls(ledger)} == {"imported"}


def test_an_imported_call_cannot_be_approved_or_run(open_ledger, log):
    ran = []
    ledger = open_ledger(tool(id="Write")(lambda: ran.append(1)))
    import_logs(ledger, save(log, [use("1")]))
    (call,) = calls(ledger)

    with pytest.raises(LedgerError):
        ledger.approve(call.id, by="reviewer")
    resumed = ledger.resume(call.id)

    assert (ran, resumed.effect, calls(ledger)) == ([], "unknown", [call])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2026-01-01T13:00:00+01:00", "2026-01-01T12:00:00.000000Z"),
        ("2026-01-01 13:00:00,5 +0100", "2026-01-01T12:00:00.500000Z"),
        ("2026-01-01t12:00z", "2026-01-01T12:00:00.000000Z"),
        ("2026-01-01T12:00:00.123456789", "2026-01-01T12:00:00.123456Z"),
        (1767268800.25, "2026-01-01T12:00:00.250000Z"),
        (1767268800250000000, "2026-01-01T12:00:00.250000Z"),
        ("1701011200123", "2023-11-26T15:06:40.123000Z"),
        *((none, None) for none in ("2026-01-01", "2026-W01-1", "2026-01-01T24:00:00", "2026-13-01T12:00", "noon")),
        *((none, None) for none in ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", 0, 12.5, True, None)),
    ],
)
def test_a_time_is_the_sources_or_none(ledger, log, given, expected):
    import_logs(ledger, save(log, [use("1", timestamp=given)]))

    assert [row.started_at for row in projections.receipt(ledger, "last").tools] == [expected]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("exec command rejected by user", "denied"),
        ("patch rejected by user", "denied"),
        ("patch rejected: writing outside of the project; rejected by user approval settings", "denied"),
        ('execution error: Rejected("rejected by user")', "denied"),
        ('exec_command failed for `cat <<E\nhi\nE`: CreateProcess { message: "Rejected(\\"rejected by user', "denied"),
        ("exec_command failed: it printed\nrejected by user", "failed"),
        ('exec_command failed: CreateProcess { message: "Rejected(\\"rejected by user\\")" }', "denied"),
        ("Script failed\nWall time 1 s\nOutput:\n\nScript error:\napproval policy is Never; reject command", "denied"),
        ('exec_command failed: CreateProcess { message: "No such file" }', "failed"),
        ("Exit code: 1\nOutput:\nrejected by user", "failed"),
        ("Script failed\nOutput:\nwrote a.txt; rejected by user", "failed"),
        (json.dumps({"output": "removed a.txt\nrejected by user", "metadata": {"exit_code": 2}}), "failed"),
        ("Ticket 7 was rejected by user 12", "succeeded"),
    ],
)
def test_what_a_tool_printed_cannot_say_that_it_never_ran(ledger, log, output, status):
    import_logs(ledger, save(log, [ITEM, {"type": "function_call_output", "call_id": "1", "output": output}]))

    assert statuses(ledger) == [status]


@pytest.mark.parametrize(
    "flag", [{"is_error": "True"}, {"is_error": 1}, {"isError": True}, {"status": "failed"}, {"success": False}]
)
def test_a_result_that_is_flagged_in_any_usual_way_is_no_success(ledger, log, flag):
    block = {"type": "tool_result", "tool_use_id": "1", "content": "no", **flag}
    trials = [
        [CALL, {"role": "tool", "tool_call_id": "1", "content": "no", **flag}],
        [ASKED, CALL, {"role": "user", "content": [block]}],
        [ITEM, {"type": "function_call_output", "call_id": "1", "output": "no", **flag}],
    ]

    import_logs(ledger, save(log, trials))

    assert [(call.status("9999"), call.effect) for call in calls(ledger)] == [("failed", "unknown")] * 3


def test_a_result_that_is_not_whole_gives_no_outcome(ledger, log):
    partial = {"type": "function_call_output", "call_id": "1", "output": "so far", "status": "in_progress"}

    report = import_logs(ledger, save(log, [ITEM, partial]))

    assert (statuses(ledger), report.notes) == (["unknown"], 1)


def test_a_span_that_has_not_ended_gives_no_outcome_until_it_has(ledger, log):
    said = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
    still_open = span(1, 0, said, endTimeUnixNano="0")

    import_logs(ledger, save(log, [still_open]))
    before = statuses(ledger), projections.receipt(ledger, "last").outcome.status
    import_logs(ledger, save(log, [still_open, span(1, 0, said), still_open]))

    assert (before, statuses(ledger)) == ((["unknown"], "unknown"), ["succeeded"])


def test_a_log_that_stops_in_mid_work_is_not_a_finished_run(ledger, log):
    answer = entry("assistant", [{"type": "text", "text": "Done"}], "a")

    import_logs(ledger, save(log, [answer, use("1"), result("1", "ok")]))

    assert projections.receipt(ledger, "last").outcome.status == "unknown"


def test_what_is_read_of_an_import_needs_neither_the_log_nor_the_index(ledger, log):
    def read():
        runs = projections.runs(ledger)
        return runs, [projections.receipt(ledger, run.run_id) for run in runs], projections.metrics(ledger)

    for sample in FORMATS:
        for length in (3, None):
            import_logs(ledger, save(log, sample()[:length]))
            before = read()

    log.unlink()
    projections.rebuild(ledger)

    assert read() == before
