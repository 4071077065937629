import gzip
import json
import random

import pytest

import projections
from ledger import import_logs
from ledger._content.values import MAX_BYTES
from ledger._importers import records, source
from ledger._importers.records import Scanner
from tests.importers import samples
from tests.importers.samples import FORMATS, calls, events, lines, result, save, statuses, use
from tests.support import stored_bytes


def test_values_with_no_exact_form_are_spelled_out_and_secrets_removed(ledger, log):
    odd = {"big": 2**64 + 1, "nan": float("nan"), "half": "\ud83d", "apiKey": "hunter2hunter2"}

    report = import_logs(ledger, save(log, [use("1", arguments=odd), result("1", "got hunter2hunter2")]))

    assert calls(ledger)[0].arguments == {
        "big": str(2**64 + 1),
        "nan": "NaN",
        "half": "\\ud83d",
        "apiKey": "[REDACTED]",
    }
    assert (report.notes, report.problems) == (1, 0)
    assert b"hunter2" not in stored_bytes(ledger)


@pytest.mark.parametrize(
    "bad", ['{"type": "user", "mess', '{"a": [', "junk", '{"a":' * 50_000, '{"a": "' + "x" * 900_000], ids=len
)
def test_a_damaged_line_is_named_and_the_rest_imported(ledger, log, monkeypatch, bad):
    monkeypatch.setattr(records, "LARGEST_RECORD", 300_000)
    log.write_text(lines([use("1")]) + bad + "\n" + lines([result("1", "ok")]))

    report = import_logs(ledger, log)

    assert [(remark.line, remark.problem) for remark in report.remarks] == [(2, True)]
    assert statuses(ledger) == ["succeeded"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "no records"), (b"a,b\n1,2", "unknown format"), (gzip.compress(b" " * 2**23), "unpacks to over")],
    ids=["empty", "table", "bomb"],
)
def test_what_is_no_log_is_refused_by_name(ledger, log, monkeypatch, data, cause):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED", 2**20)
    log.write_bytes(data)

    (remark,) = import_logs(ledger, log).remarks

    assert remark.problem and cause in remark.cause


def test_a_log_that_was_emptied_while_open_is_read_after_its_zeros(ledger, log):
    log.write_bytes(bytes(50) + lines([use("1"), use("2"), result("2", "ok")]).encode())

    report = import_logs(ledger, log)

    assert ([remark.line for remark in report.remarks], statuses(ledger)) == ([1], ["succeeded"])


def test_references_neither_leave_the_folder_nor_go_round(ledger, tmp_path):
    def referring(session, *paths):
        references = [{"trajectory_path": path} for path in paths]
        return samples.atif({"observation": {"results": [{"subagent_trajectory_ref": references}]}}, session=session)

    save(tmp_path / "outside.json", referring("outside"))
    save(tmp_path / "in/b.json", referring("b", "a.json", "../outside.json"))

    report = import_logs(ledger, save(tmp_path / "in/a.json", referring("a", "b.json")))

    parent, child = events(ledger, "run.started")
    assert child.parent_run_id == parent.run_id
    assert ["outside its folder" in remark.cause for remark in report.remarks] == [True]


def mutated(value, rng):
    if rng.random() < 0.04:
        return rng.choice(
            [None, [], {}, [[]], [{}], "", "\ud83d\0", -1, 1e308, 10**30, True, float("nan"), {"type": []}]
        )
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items()}
    return [mutated(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("sample", FORMATS)
def test_any_mutation_gives_a_result_that_importing_again_leaves_alone(ledger, log, sample):
    rng = random.Random(5)
    for turn in range(40):
        data = bytearray("\n".join(json.dumps(mutated(record, rng)) for record in sample()).encode())
        if turn % 3 == 0:
            data[rng.randrange(len(data))] = rng.randrange(256)
        log.write_bytes(data)

        first = import_logs(ledger, log)

        assert first.files or first.problems
        assert import_logs(ledger, log).events == 0


def test_a_message_in_a_record_of_an_unknown_type_is_reported(ledger, log):
    report = import_logs(ledger, save(log, [use("1"), {**use("2"), "type": "new"}]))

    assert [(remark.line, remark.problem) for remark in report.remarks] == [(2, True)]


def test_a_tool_span_with_a_misspelled_kind_is_still_a_call(ledger, log):
    import_logs(ledger, save(log, [samples.span(1, 0, {"openinference.span.kind": " TOOL.", "tool.name": "t"})]))

    assert statuses(ledger) == ["succeeded"]


def test_of_an_output_over_the_limit_the_start_is_kept_and_that_is_noted(ledger, log):
    (remark,) = import_logs(ledger, save(log, [use("1"), result("1", "x " * (MAX_BYTES // 2))])).remarks

    (step,) = next(projections.episodes(ledger)).steps
    assert (remark.line, remark.problem, step.result.status, step.result.output_cut) == (2, False, "succeeded", True)


@pytest.mark.parametrize(
    "given",
    ['{"a":1,"a":2}', '{"n":18446744073709551616}', '{"n":0.10000000000000000001}', '{"s":"\\ud83d"}', '{"n":NaN}'],
)
def test_a_line_with_no_spaces_is_read_as_exactly_as_any_other(given):
    (tight,), (spaced,) = (Scanner(iter([f"{text}\n"])) for text in (given, given.replace(":", ": ")))

    assert repr(tight) == repr(spaced)
    assert [type(value) for value in tight.value.values()] == [type(value) for value in spaced.value.values()]
