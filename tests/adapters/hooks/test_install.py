import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ledger._cli.app import run
from tests.support import ROOT

INSTALL = ["hook", "install", "claude-code", "--settings", "settings.json"]
THEIRS = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo ledger hook codex"}]}]}}


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "settings.json"


def test_the_manual_installs_hooks_that_work_from_any_folder_and_fail_closed(agent):
    lines = re.search(r"```sh\n(.*?)```", (ROOT / "docs/guides/hooks.md").read_text(), re.DOTALL)[1].splitlines()
    given = agent.payload("PreToolUse", **agent.call("rm -r src"))

    for words in map(shlex.split, lines):
        assert run(words[1:]) == 0
        command = json.loads(Path(words[5]).read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        done, gone = (
            subprocess.run(line, shell=True, cwd="/", input=given, capture_output=True, text=True)
            for line in (command, f"{agent.folder}/gone{command}")
        )
        assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert gone.returncode == 2 and gone.stderr

    assert [receipt.agent.name for receipt in agent.receipts()] == ["claude-code", "codex"]


@pytest.mark.parametrize(("indent", "newline", "start"), [(2, "\n", ""), ("\t", "\r\n", "\ufeff")])
def test_installing_repeats_safely_and_uninstalling_restores_the_file(settings, policy, indent, newline, start):
    real = settings.with_name("dotfile.json")
    original = f"{start}{json.dumps(THEIRS, indent=indent, ensure_ascii=False)}\n".replace("\n", newline).encode()
    real.write_bytes(original)
    real.chmod(0o640)
    settings.symlink_to(real)

    assert run([*INSTALL, "--observe"]) == run([*INSTALL, "--policy", "policy.toml"]) == 0
    once = real.read_bytes()
    assert run([*INSTALL, "--policy", "policy.toml"]) == 0

    assert real.read_bytes() == once and b"--observe" not in once
    assert [len(json.loads(once)["hooks"][event]) for event in ("PreToolUse", "Stop")] == [1, 2]
    assert [run(["hook", "uninstall", "--settings", "settings.json"]) for _ in range(2)] == [0, 0]
    assert (real.read_bytes(), real.stat().st_mode & 0o777, settings.is_symlink()) == (original, 0o640, True)


@pytest.mark.parametrize(
    "data", [b'{"a": 1,}', b"[]", b'{"hooks": []}', b'{"hooks": {"Stop": 1}}', b'{"a": 1, "a": 2}', b"\xff\xfe{\0}\0"]
)
def test_a_file_that_is_not_understood_is_left_alone(settings, data, capsys):
    settings.write_bytes(data)

    assert run([*INSTALL, "--observe"]) == 2
    assert settings.read_bytes() == data and "was left as it is" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", ["", "--policy gone.toml", "--observe --db gone/l.db", "--observe --db postgresql://u:made-up@/d"]
)
def test_hooks_that_could_not_work_or_would_leak_are_not_installed(settings, flags, capsys):
    assert run([*INSTALL, *flags.split()]) == 2
    assert not settings.exists() and "made-up" not in capsys.readouterr().err
