import subprocess
import sys

import pytest

from ledger._importers.endings import answers
from tests.importers.samples import lines, result, save, use
from tests.importers.test_claude_calls import ENDS, MAKE
from tests.importers.test_codex_calls import HEADER, RUNNING, ran, run, script
from tests.importers.test_coding_agents import exchange


def ended(log, vendor, *call_ids):
    return {ref: answer.status for ref, answer in answers(str(log), vendor, call_ids).items()}


@pytest.mark.parametrize(("records", "expected"), ENDS.values(), ids=ENDS)
def test_a_background_command_ends_as_it_does_on_import(log, records, expected):
    log.write_text(lines([MAKE, *records]).replace('"1"', '"toolu_x"'))

    assert ended(log, "claude-code", "toolu_x").get("toolu_x") == expected


def test_only_the_calls_asked_for_are_told_and_half_a_line_is_ignored(log):
    whole = lines(
        [use("t1"), use("t2"), use("t3"), result("t1", "no", True), result("t2", "t1 t3"), result("t3", "ok")]
    )
    log.write_text(whole[:-20])

    assert ended(log, "claude-code", "t1", "t3", "t4") == {"t1": "failed"}


def test_codex_commands_end_by_their_item_or_a_poll(log):
    records = [HEADER, *script(run("a"), ran("a", 2, "exec-1")), *exchange("call_1", "exec_command", {}, RUNNING)]
    records += exchange("call_2", "write_stdin", {"session_id": 7}, "Process exited with code 0\nOutput:\n")
    records += exchange("call_3", "exec_command", {}, "", ran("b", 1, "call_3"))[:2]  # As when its hook runs.

    assert ended(save(log, records), "codex", "exec-1", "exec-2", "call_1", "call_3") == {
        "exec-1": "failed",
        "call_1": "succeeded",
        "call_3": "failed",
    }


def test_a_log_that_is_missing_or_empty_holds_no_endings(log):
    assert ended(log, "codex", "1") == ended(save(log, []), "codex", "1") == {}


def test_a_hook_loads_no_store_for_it():
    code = "import sys, ledger._importers.endings; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert {"pydantic", "eventsourcing", "ledger._store", "ledger._gate"}.isdisjoint(loaded)
