import re

from tests.policy.files import load, verdict
from tests.support import ROOT


def test_the_manuals_tables_of_verdicts_are_true(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "policy.md").read_text()
    rules = load(tmp_path, re.search(r"```toml file=policy.toml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)

    rows = re.findall(r"^\| `(.*)` \| (allow|deny) \|$", page, re.MULTILINE)

    assert len(rows) == 10
    assert rows == [(text, verdict(rules, text, tool_id="shell" if " " in text else "write_file")) for text, _ in rows]
