"""A healthy folder has no problems, and a foreign file writes nothing."""

import pytest

from ledger import import_logs
from ledger._importers import source
from ledger._importers.source import zstd
from tests.importers import samples
from tests.importers.samples import entry, lines, save, use

SESSION = "0f0f0f0f-1111-4222-8333-444444444444"


def test_side_files_and_new_record_types_are_no_problems(ledger, tmp_path):
    copies = [{**use("1"), "type": kind} for kind in ("api-request-blob", "new")]
    save(tmp_path / f"in/{SESSION}.jsonl", [{"type": "new-header"}, use("1"), *copies])
    save(tmp_path / f"in/{SESSION}/subagents/flows/agent-a.jsonl", [use("2", isSidechain=True, agentId="a")])
    for side in f"{SESSION}/subagents/flows/journal.jsonl", f"{SESSION}/title.json", "NOTES.md", "rollout.zst.tmp":
        save(tmp_path / "in" / side, [{"a": 1}])

    report = import_logs(ledger, tmp_path / "in")

    assert (report.problems, report.calls, report.runs) == (0, 2, 2)


def test_a_packed_rollout_is_the_same_log(ledger, tmp_path):
    records, packed = samples.codex(), tmp_path / "rollout.jsonl.zst"
    packed.write_bytes(b"".join(zstd.compress(lines(part).encode()) for part in (records[:3], records[3:])))

    report = import_logs(ledger, packed)

    assert (report.problems, report.calls) == (0, 3)
    assert import_logs(ledger, save(tmp_path / "rollout.jsonl", records)).events == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zstd.compress(lines(samples.codex()).encode())[:-9], "zstd data is cut short"),
        (zstd.compress(b"{}")[:4] + b"\xff" * 20, "zstd data is damaged"),
        (zstd.compress(b" " * 2**23), "unpacks to over"),
    ],
    ids=["cut", "damaged", "bomb"],
)
def test_bad_zstd_is_named(ledger, log, monkeypatch, data, cause):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED", 2**20)
    log.write_bytes(data)

    assert [cause in remark.cause for remark in import_logs(ledger, log).remarks] == [True]


PROMPT = {"type": "message", "role": "user", "content": "Write a note"}


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "thread.started"}, {"type": "item.completed", "item": {"type": "reasoning", "text": "Hm"}}],
        [{"type": "init"}, PROMPT],
        [PROMPT, {"type": "tool_use", "tool_name": "write_file"}],
        [entry("user", "Write a note", "u"), {"type": "tool_call", "session_id": "s"}],
    ],
)
def test_a_foreign_log_with_familiar_records_writes_nothing(ledger, log, records):
    report = import_logs(ledger, save(log, records))

    assert (report.events, report.files, ["unknown format" in each.cause for each in report.remarks]) == (0, {}, [True])


def test_messages_that_hold_nothing_give_no_run_for_another_to_continue(ledger, log):
    report = import_logs(ledger, save(log, [{"type": "reasoning"}]))

    assert (report.events, report.notes) == (0, 1)


def test_a_foreign_record_does_not_keep_a_log_with_calls_out(ledger, log):
    report = import_logs(ledger, save(log, [{"exported": "today"}, *samples.chat()]))

    assert (report.calls, report.problems) == (3, 1)
