"""`tests/agents` holds what these tests assume about the agents against the real programs."""

import json
import os
import shlex
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ledger._cli import app
from ledger.adapters._hooks import places, switches
from ledger.adapters._hooks.settings import our_hooks

FILES = {"claude-code": ".claude/settings.local.json", "codex": ".codex/hooks.json"}
both = pytest.mark.parametrize("vendor", FILES)


class Project:
    def __init__(self, folder, home, capsys):
        self.folder, self.home, self._capsys = folder, home, capsys

    def command(self, *words):
        self._capsys.readouterr()
        return app.run(list(map(str, words))), self._capsys.readouterr().out

    def install(self, vendor, settings=None):
        path = self.folder / (settings or FILES[vendor])
        assert self.command("hook", "install", vendor, "--settings", path, "--policy", "policy.toml")[0] == 0
        if vendor == "codex":
            self.trust(path)
        return path

    def trust(self, path):
        lines = ["", f'[projects."{self.folder}"]', 'trust_level = "trusted"']
        for hook in our_hooks("codex", places.read(path)):
            key, digest = switches.codex_identity(path, hook)
            lines += [f'[hooks.state."{key}"]', f'trusted_hash = "{digest}"']
        write(self.home / ".codex/config.toml", "\n".join(lines))

    def findings(self, *words):
        code, out = self.command("hook", "doctor", "--json", *words)
        said = json.loads(out)
        assert (code, said["ok"]) == (
            (1, False) if any(f["status"] == "problem" for f in said["findings"]) else (0, True)
        )
        assert all(finding["mend"] for finding in said["findings"] if finding["status"] == "problem")
        return said["findings"]

    def problems(self, *words):
        return [finding for finding in self.findings(*words) if finding["status"] == "problem"]

    def status(self, check, vendor):
        return [finding["status"] for finding in self.findings(vendor) if finding["check"] == check]

    def mend(self, problem):
        assert self.command(*shlex.split(problem["mend"])[1:])[0] == 0

    def log_a_prompt(self, vendor, minutes=0, session="s-1", folder=None, text="Go"):
        folder, time = str(folder or self.folder), (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        if vendor == "codex":
            path = self.home / f".codex/sessions/2026/01/01/rollout-{session}.jsonl"
            prompt = {"type": "item_completed", "item": {"type": "UserMessage"}}
            records = [{"payload": {"id": session, "cwd": folder}}, {"timestamp": time, "payload": prompt}]
        else:
            name = "".join(letter if letter.isalnum() else "-" for letter in folder)
            path = self.home / f".claude/projects/{name}/{session}.jsonl"
            common = {"sessionId": session, "cwd": folder, "timestamp": time}
            records = [{**common, "type": "user", "message": {"content": text}}, {**common, "type": "assistant"}]
        write(path, "".join(f"{json.dumps(record)}\n" for record in records) + '[]\n{"cut short')


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def change(path, how):
    settings = json.loads(path.read_text())
    how(settings)
    path.write_text(json.dumps(settings))


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def project(tmp_path, policy, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    write(tmp_path / ".git/HEAD", "ref: refs/heads/main\n")
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, tmp_path / "home", capsys)


def test_with_no_hooks_at_all_each_agent_gets_a_command_that_installs_them(project):
    claude_code, codex = project.problems()

    project.mend(claude_code)

    assert (claude_code["check"], codex["vendor"]) == ("installed", "codex")
    assert project.problems() == []
    assert [problem["check"] for problem in project.problems("codex")] == ["installed"]


@both
def test_fresh_hooks_have_no_problem_and_nothing_is_created(project, vendor):
    path = project.install(vendor)

    code, out = project.command("hook", "doctor", vendor)

    assert (code, out.splitlines()[0], out.splitlines()[-1]) == (0, f"{vendor}: {path}", "No problems.")
    assert project.status("firing", vendor) == ["note"]
    assert not Path("ledger.db").exists()


def test_settings_that_lack_an_event_are_named_and_mended_with_their_own_flags(project):
    path = project.install("claude-code")
    whole = json.loads(path.read_text())
    change(path, lambda settings: settings["hooks"].pop("PreSkillShellCommand"))

    lacking, (problem,) = places.lacking("claude-code", str(project.folder)), project.problems()
    project.mend(problem)

    assert lacking == [(path, ["PreSkillShellCommand"])]
    assert problem["message"] == "There is no hook for PreSkillShellCommand."
    assert (json.loads(path.read_text()), places.lacking("claude-code", str(project.folder))) == (whole, [])


@pytest.mark.parametrize(
    ("weaken", "said"),
    [
        (lambda group, hook: group.update(matcher="Bash"), "A matcher keeps"),
        (lambda group, hook: hook.update({"async": True}), "does not wait"),
        (lambda group, hook: hook.update(command=hook["command"].removesuffix(" || exit 2")), "Without `|| exit 2`"),
        (lambda group, hook: hook.update(command=hook["command"].replace("ledger.db", "other.db")), "Other flags"),
    ],
)
def test_a_hook_that_was_weakened_by_hand_is_a_problem(project, weaken, said):
    path = project.install("claude-code")
    change(path, lambda settings: weaken(group := settings["hooks"]["PreToolUse"][0], group["hooks"][0]))

    (problem,) = project.problems()
    project.mend(problem)

    assert said in problem["message"]
    assert project.problems() == []


@both
@pytest.mark.parametrize("moved", [False, True])
def test_the_users_own_settings_are_found_also_where_a_variable_moves_them(project, monkeypatch, vendor, moved):
    variable, usual = {"codex": ("CODEX_HOME", ".codex"), "claude-code": ("CLAUDE_CONFIG_DIR", ".claude")}[vendor]
    folder = project.folder / "elsewhere" if moved else project.home / usual
    monkeypatch.setenv(variable, str(folder) if moved else "")

    path = project.install(vendor, folder / ("hooks.json" if vendor == "codex" else "settings.json"))

    assert {finding["settings"] for finding in project.findings(vendor)} == {str(path)}


@pytest.mark.parametrize(
    ("settings", "loaded"), [(".claude/settings.local.json", True), (".claude/settings.json", False)]
)
def test_from_a_subfolder_claude_code_loads_only_the_repositorys_local_file(project, monkeypatch, settings, loaded):
    project.install("claude-code", settings)
    Path("src").mkdir()
    monkeypatch.chdir("src")

    assert project.status("installed", "claude-code") == ["ok" if loaded else "problem"]


@pytest.mark.parametrize(("vendor", "status"), [("claude-code", "note"), ("codex", "problem")])
def test_a_named_file_is_examined_alone_even_if_the_agent_does_not_load_it(project, vendor, status):
    project.install(vendor)
    other = project.install(vendor, "other.json")

    findings = project.findings(vendor, "--settings", "other.json")

    assert ({finding["settings"] for finding in findings}, findings[0]["status"]) == ({str(other)}, status)


@pytest.mark.parametrize(
    ("user", "shared", "local", "status"),
    [
        (True, None, None, "problem"),
        (True, False, None, "problem"),
        (None, True, False, "ok"),
        (False, None, None, "ok"),
    ],
)
def test_claude_codes_switch_is_read_as_claude_code_reads_it(project, user, shared, local, status):
    change(project.install("claude-code"), lambda settings: settings.update(disableAllHooks=local))
    write(project.home / ".claude/settings.json", json.dumps({"disableAllHooks": user}))
    write(project.folder / ".claude/settings.json", json.dumps({"disableAllHooks": shared}))

    assert project.status("enabled", "claude-code") == [status]


@pytest.mark.parametrize(
    ("old", "new", "check", "said"),
    [
        ("\n[projects", "features.hooks = false\n[projects", "enabled", "features.hooks"),
        ("\n[projects", "features.codex_hooks = false\n[projects", "enabled", "features.codex_hooks"),
        ('"trusted"', '"untrusted"', "enabled", "does not trust this project"),
        (":pre_tool_use:0:0", ":pre_tool_use:1:0", "trusted", "new or changed, and says nothing: PreToolUse."),
        (':stop:0:0"]', ':stop:0:0"]\nenabled = false', "trusted", "switched off, and says nothing: Stop."),
    ],
)
def test_what_makes_codex_skip_hooks_is_a_problem(project, old, new, check, said):
    project.install("codex")
    replace(project.home / ".codex/config.toml", old, new)

    (problem,) = project.problems()

    assert (problem["check"], said in problem["message"]) == (check, True)


@pytest.mark.parametrize("start", ["\ufeff{", '{"comment": "ours",'])
def test_a_file_that_only_codex_cannot_parse_is_a_problem(project, start):
    path = project.install("codex")
    path.write_text(start + path.read_text()[1:])

    assert ["skips this whole file" in problem["message"] for problem in project.problems()] == [True]


@both
@pytest.mark.parametrize("data", [b"{", b"[]", b"\xff", b"[" * 100_000], ids=range(4))
def test_a_broken_file_is_a_problem_for_the_doctor_and_none_for_a_hook(project, vendor, data):
    project.install(vendor).write_bytes(data)

    assert [problem["check"] for problem in project.problems()] == ["installed"]
    assert places.lacking(vendor, str(project.folder)) == places.lacking(vendor, "no\0where") == []


@pytest.mark.parametrize("hooks", [5, {"Stop": 5}, {"Stop": [5, {"hooks": 5}, {"hooks": [5, {"command": "'"}]}]}])
def test_hooks_of_an_odd_shape_are_not_ours(project, hooks):
    write(project.folder / FILES["codex"], json.dumps({"hooks": hooks}))

    assert [problem["message"][:17] for problem in project.problems("codex")] == ["None of our hooks"]


@pytest.mark.parametrize(
    ("script", "status"), [(None, "problem"), ("#!/gone/python\n", "problem"), ("#!/bin/sh\ntouch ran\n", "note")]
)
def test_another_program_is_looked_at_and_never_run(project, script, status):
    path, other = project.install("claude-code"), project.folder / "bin/execution-ledger"
    own = json.loads(path.read_text())["hooks"]["Stop"][0]["hooks"][0]["command"].partition(" hook ")[0]
    replace(path, own, "$CLAUDE_PROJECT_DIR/bin/execution-ledger")
    if script:
        write(other, script)
        other.chmod(0o755)

    assert project.status("program", "claude-code") == [status]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda: os.remove("policy.toml"), "policy"),
        (lambda: Path("policy.toml").write_text("[[rule]]\n"), "policy"),
        (lambda: Path("ledger.db").write_text("a letter, and no database" * 50), "ledger"),
        (lambda: os.mkdir("ledger.db"), "ledger"),
        (lambda: replace(Path(FILES["claude-code"]), "ledger.db", "gone/ledger.db"), "ledger"),
        (lambda: replace(Path(FILES["claude-code"]), "--policy", "--tools gone.toml --policy"), "tools"),
        (lambda: replace(Path(FILES["claude-code"]), "--policy", "--agent"), "policy"),
        (lambda: replace(Path(FILES["claude-code"]), "--policy", "--polcy"), "installed"),
    ],
)
def test_what_the_hooks_name_must_work(project, spoil, check):
    project.install("claude-code")

    spoil()

    assert [problem["check"] for problem in project.problems()] == [check]


def test_neither_a_password_nor_an_escape_sequence_in_the_settings_is_shown(project):
    path = project.install("claude-code")
    replace(path, str(project.folder / "ledger.db"), "mysql://ana:hunter2@db/x")
    replace(path, "policy.toml", "\\u001b[2J.toml")

    code, out = project.command("hook", "doctor")

    assert (code, "hunter2" in out, "\x1b" in out) == (1, False, False)


@both
@pytest.mark.parametrize(
    ("logged", "status"),
    [
        ({}, "ok"),
        ({"session": "unheard", "minutes": 1}, "problem"),
        ({"minutes": 10}, "problem"),
        ({"session": "before-the-install", "minutes": -10}, "note"),
        ({"session": "unheard", "minutes": 1, "folder": "/another/project"}, "note"),
    ],
    ids=["heard", "a later session", "a later prompt", "an earlier session", "another folder"],
)
def test_hooks_are_firing_if_they_heard_the_newest_prompt_of_this_folder(project, agent, vendor, logged, status):
    project.install(vendor)
    agent.vendor = vendor
    assert agent.send("UserPromptSubmit", prompt="Go").code == 0

    project.log_a_prompt(vendor, **logged)

    assert project.status("firing", vendor) == [status]


def test_what_the_user_ran_in_claude_codes_shell_is_no_prompt(project):
    project.install("claude-code")

    project.log_a_prompt("claude-code", minutes=1, text="<bash-input>ls</bash-input>")

    assert project.status("firing", "claude-code") == ["note"]


def test_in_a_linked_worktree_codex_needs_the_hooks_in_the_first_checkout(project, monkeypatch):
    shutil.rmtree(".git")
    for words in ("init", "-c user.name=a -c user.email=a@example.com commit --allow-empty -m a", "worktree add twig"):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    project.install("codex", "twig/.codex/hooks.json")
    monkeypatch.chdir("twig")

    (problem,) = project.problems("codex")

    assert f"--settings {project.folder / FILES['codex']} " in problem["mend"]
