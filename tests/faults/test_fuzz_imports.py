"""Whatever is imported from a damaged log can be verified and read."""

import gzip

import pytest

import projections
from ledger import ConfigurationError, Ledger, import_logs
from ledger._tools.tool_map import ToolMap
from projections._verify import verify
from tests.faults.mutation import bounded, damaged_bytes, damaged_records, mutants
from tests.importers.samples import FORMATS, lines

TOOLS = b"""[tools.refund]\naction_class = "write"\ntarget = "order"\n\n[tools."crm_*"]\nsurface = "crm"\n"""


def damaged_gzip(data, chance):
    return damaged_bytes(gzip.compress(data, mtime=0), chance)


@pytest.mark.parametrize("sample", FORMATS)
def test_a_damaged_log_is_imported_or_refused_and_the_ledger_stays_sound(tmp_path, sample):
    sound, log = lines(sample()).encode(), tmp_path / "log.jsonl"
    ways = (damaged_bytes, damaged_bytes, damaged_records, damaged_records, damaged_gzip)

    for turn, data in enumerate(mutants(sound, *ways, share=0.1)):
        log.write_bytes(data)
        # In one ledger, all but the first would be passed over as already imported.
        with Ledger(path := tmp_path / f"{turn}.db") as ledger, bounded(data):
            report = import_logs(ledger, log)

            assert report.files or report.problems
            for run in projections.runs(ledger):
                assert str(projections.receipt(ledger, run.run_id)).encode()
            assert not verify(ledger).problems
        path.unlink()


def test_a_damaged_file_of_tools_is_read_or_refused_by_name(tmp_path):
    path = tmp_path / "tools.toml"

    for data in mutants(TOOLS):
        path.write_bytes(data)
        with bounded(data):
            try:
                assert ToolMap(path).find("Read", {}).action_class in ("read", "write")
            except ConfigurationError as refusal:
                assert str(path) in str(refusal)
