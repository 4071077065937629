"""What identifies an imported fact is stored format. If these fail, users' old logs would be recorded twice."""

import gzip
from pathlib import Path

import pytest

from ledger import Ledger, import_logs
from ledger._importers.exact import unpacked
from tests.importers.frozen import LEDGER, LOGS
from tests.importers.samples import events, lines, save, statuses


@pytest.fixture
def released(sqlite_path):
    Path(sqlite_path).write_bytes(gzip.decompress(LEDGER.read_bytes()))
    with Ledger(sqlite_path, create=False) as ledger:
        yield ledger


def test_logs_that_the_first_release_imported_add_nothing(released):
    report = import_logs(released, LOGS)

    assert (report.events, report.problems) == (0, 0)
    assert report.files == {"atif": 1, "chat": 3, "claude-code": 3, "codex": 2, "otlp": 1}


def test_a_conversation_that_the_first_release_imported_can_still_grow(released, log):
    log.write_text((LOGS / "chat.jsonl").read_text() + lines([{"role": "tool", "tool_call_id": "0", "content": "ok"}]))

    report = import_logs(released, log)

    assert (report.runs, report.calls, report.outcomes) == (0, 0, {"succeeded": 1})


def test_judging_an_outcome_anew_does_not_make_a_conversation_another(ledger, log, monkeypatch):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "pay"}}]}
    import_logs(ledger, save(log, [call, {"role": "tool", "tool_call_id": "1", "content": "Sorry"}]))
    monkeypatch.setattr("ledger._importers.formats.chat.reads_as_error", lambda _: True)

    import_logs(ledger, log)

    assert (len(events(ledger, "run.started")), statuses(ledger)) == (1, ["succeeded"])


@pytest.mark.parametrize(("depth", "kind"), [(300, list), (301, str), (100_000, str)])
def test_how_deep_arguments_are_unpacked_does_not_depend_on_the_parser(depth, kind):
    assert type(unpacked("[" * depth + "]" * depth)) is kind
