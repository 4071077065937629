import json
import re
from collections import Counter

import pytest

from ledger import import_logs
from tests.importers.samples import calls, events
from tests.support import CORPUS, cli, needs_corpus

pytestmark = needs_corpus
EXPECTED = json.loads((CORPUS / "expected.json").read_text())["files"] if CORPUS.is_dir() else {}


@pytest.mark.parametrize("name", [name for name, counts in EXPECTED.items() if "tool_calls" in counts])
def test_recorded_runs_match_their_counts(ledger, name):
    counts, siblings = Counter(EXPECTED[name]), EXPECTED[name].get("sibling_cancelled", 0)
    if name == "claude-code/background-subagents.jsonl":
        # Its results only tell of launches, and the corpus has cut each notification before its status.
        counts["no_result"], counts["ok"] = counts["ok"], 0

    report = import_logs(ledger, CORPUS / name)

    roots = {run.run_id for run in events(ledger, "run.started") if not run.parent_run_id}
    own = [call for call in calls(ledger) if call.run_id in roots]
    assert report.problems == 0
    assert Counter(call.status("9999") for call in own) == Counter(
        succeeded=counts["ok"],
        failed=counts["error"] - siblings,
        denied=counts["rejected"],
        cancelled=counts["interrupted"] + siblings,
        unknown=counts["no_result"],
    )
    assert len(events(ledger, "run.started")) - len(roots) == counts["subagents"]
    if isinstance(counts["nested"], dict):
        assert report.calls - len(own) == counts["nested"]["tool_calls"]


def test_the_catalogue_of_codex_records_imports(ledger):
    report = import_logs(ledger, CORPUS / "codex/record-type-catalogue.jsonl")

    assert report.calls and not report.problems


def test_the_benchmarks_published_row_is_reproduced(ledger, sqlite_path):
    import_logs(ledger, CORPUS / "openai-chat/tau-bench-gpt-4o-airline.json")

    assert re.findall(r"pass\^\d (\S+)", cli("metrics", "--db", sqlite_path).stdout) == [
        "0.420",
        "0.273",
        "0.220",
        "0.200",
    ]
