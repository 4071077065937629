import re
import runpy
import shlex
from pathlib import Path

from ledger import Rules
from ledger._cli.app import run as main
from tests.policy.files import verdict
from tests.support import ROOT

PAGE = (ROOT / "docs" / "policy.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def test_the_examples_run_and_the_tables_are_true(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(blocks("toml"))
    Path("example.py").write_text(blocks("python"))
    runpy.run_path("example.py")

    for line in blocks("sh").splitlines():
        command, _, file = line.partition(" > ")
        assert main(shlex.split(command)[1:]) == 0, line
        Path(file or "output").write_text(capsys.readouterr().out)

    rows = re.findall(r"^\| `(.*)` \| (allow|deny) \|$", PAGE, re.MULTILINE)
    rules = Rules.load("policy.toml")
    assert len(rows) == 10
    assert rows == [(text, verdict(rules, text, tool_id="shell" if " " in text else "write_file")) for text, _ in rows]
