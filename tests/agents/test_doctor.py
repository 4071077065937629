"""What `ledger hook doctor` says, against what the programs do."""

import json

import pytest

from ledger.adapters._hooks import places, switches
from ledger.adapters._hooks.settings import EVENTS, our_hooks
from tests.agents.programs import ClaudeCode, Codex, step

pytestmark = pytest.mark.timeout(900)

POLICY = '[[rule]]\nid = "look-around"\ndecision = "allow"\nclasses = ["read"]\n'


def blocks(program, name):
    program.prompt(f"Make {name}", step(program.shell(f"touch {name}")))
    return not (program.project / name).exists()


def worries(program, cwd="."):
    return {check: status for check, status in program.doctor(cwd).items() if status != "ok"}


@pytest.fixture
def codex(tmp_path):
    Codex.require()
    program = Codex(tmp_path.resolve())
    program.set_up(POLICY, trusted=False)
    return program


@pytest.fixture
def claude_code(tmp_path):
    ClaudeCode.require()
    program = ClaudeCode(tmp_path.resolve())
    program.set_up(POLICY)
    return program


def test_codex_runs_a_denied_command_until_its_hooks_are_trusted_and_the_doctor_says_so(codex):
    assert not blocks(codex, "first")
    assert worries(codex) == {"trusted": "problem", "firing": "problem"}

    codex.trust()
    assert worries(codex) == {"firing": "note"}

    assert blocks(codex, "second")
    assert worries(codex) == {}

    codex.install("--observe")
    assert {hook["trustStatus"] for hook in codex.hooks()} == {"modified"}
    assert worries(codex) == {"trusted": "problem"}


@pytest.mark.parametrize(
    ("old", "new"), [("features.apps", "features.hooks"), ('trust_level = "trusted"', 'trust_level = "untrusted"')]
)
def test_codex_has_no_hooks_where_the_doctor_says_that_they_are_off(codex, old, new):
    codex.config.write_text(codex.config.read_text().replace(old, new))

    assert (codex.hooks(), worries(codex)["enabled"]) == ([], "problem")


@pytest.mark.parametrize("cwd", [".", "src", "../twig/src"])
def test_we_find_the_hooks_that_codex_finds_with_the_same_keys_and_digests(codex, monkeypatch, cwd):
    ours = {"type": "command", "command": "ledger hook codex --db 'café \"1\".db'"}
    handlers = [{"type": "command", "command": "true"}, ours, {**ours, "timeout": 0, "statusMessage": "Judging"}]
    groups = [{"hooks": [{**ours, "timeout": 90, "async": True}]}, {"matcher": "Bash", "hooks": handlers}]
    codex.write("src/.codex/hooks.json", json.dumps({"hooks": dict.fromkeys(EVENTS["codex"], groups)}))
    codex.write(codex.config, '[[hooks.Stop]]\nhooks = [{type = "command", command = "ledger hook codex"}]\n', "a")
    for words in ("add .", "-c user.name=a -c user.email=a@example.com commit -m a", "worktree add ../twig"):
        codex.run("git", *words.split())
    monkeypatch.setenv("CODEX_HOME", str(codex.config.parent))

    found = [
        switches.codex_identity(place.path, hook)
        for place in places.places("codex", (codex.project / cwd).resolve())
        for hook in our_hooks("codex", places.read(place.path))
    ]

    assert len(found) > len(EVENTS["codex"])
    assert dict(found) == {hook["key"]: hook["currentHash"] for hook in codex.hooks(cwd) if hook["command"] != "true"}


def test_claude_code_runs_a_denied_command_while_hooks_are_off_and_the_doctor_says_so(claude_code):
    claude_code.write(claude_code.home / ".claude/settings.json", '{"disableAllHooks": true}')

    assert not blocks(claude_code, "first")
    assert worries(claude_code) == {"enabled": "problem", "firing": "problem"}


def test_claude_code_knows_every_event_and_key_that_we_install(claude_code):
    said = claude_code.start("doctor")["out"]

    assert ("No installation issues" in said, "Invalid settings" in said) == (True, False), said
