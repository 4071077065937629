import re

from tests.policy.files import ALLOW_ALL, load, rule, verdict
from tests.support import ROOT


def test_the_manuals_tables_of_verdicts_are_true(tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/policy-format.md").read_text()
    rules = load(tmp_path, re.search(r"```toml file=policy.toml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)

    rows = re.findall(r"^\| `(.*)` \| (allow|deny) \|$", page, re.MULTILINE)

    assert len(rows) == 11
    assert rows == [(text, verdict(rules, text, tool_id="shell" if " " in text else "write_file")) for text, _ in rows]


def test_the_manuals_table_of_deny_patterns_is_true(tmp_path):
    page = (ROOT / "docs/reference/policy-format.md").read_text()
    rows = re.findall(r"^\| `([^`]*)` \| `(.*)` \| `(.*)` \|$", page, re.MULTILINE)

    assert len(rows) == 5
    for pattern, caught, spared in rows:
        rules = load(tmp_path, ALLOW_ALL, rule("deny", f"commands = [{pattern!r}]"))
        expected = dict.fromkeys(caught.split("`, `"), "deny") | dict.fromkeys(spared.split("`, `"), "allow")
        assert {text: verdict(rules, text) for text in expected} == expected
