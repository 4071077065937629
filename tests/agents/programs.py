"""The real agent programs, each with a project and a home of its own, away from the network and all settings."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from tests.agents.inside import LEDGER_PORT, PORT
from tests.support import ROOT, missing

PINNED = json.loads((ROOT / "tests/agents/package.json").read_text())["dependencies"]
_UNSHARE = ["unshare", "--net", *([] if os.getuid() == 0 else ["--map-root-user"])]
URL, SERVED = f"http://127.0.0.1:{LEDGER_PORT}", "+server"
_ALL_SERVED = bool(os.environ.get("TEST_AGENTS_SERVED"))
"""Then every session goes through a ledger server, and not only those whose kind says so."""
_BIN = Path(sys.executable).parent


def step(*calls, until=None):
    """One reply of the model. With `until`, it is repeated till the conversation holds that text."""
    return {"calls": calls, "until": until}


def call(tool, given, namespace=None):
    return {"tool": tool, "input": given, "namespace": namespace}


@cache
def _why_no_namespace():
    try:
        tried = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return tried.returncode and (tried.stderr.strip() or "unshare failed")


class Program:
    def __init__(self, root, served=False):
        """Everything that it reads or writes is under `root`. Nothing is written until `set_up`."""
        self.root, self.project, self.home, self.db = root, root / "project", root / "home", root / "ledger.db"
        self.settings, self.logs, self._prompts = self.project / self.SETTINGS, self.home / self.LOGS, count(1)
        self.served = served or _ALL_SERVED
        folders = [_BIN, Path(shutil.which("node") or "/usr/bin/node").parent, "/usr/bin", "/bin"]
        self.env = {
            "PATH": os.pathsep.join(map(str, folders)),
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "LEDGER_HOME": str(root / "keys"),
            "LANG": "C.UTF-8",
        }

    @classmethod
    def require(cls):
        """The program's path, in the folder where `package.json` was installed. It is never taken from PATH."""
        if why := _why_no_namespace():
            pytest.skip(f"agents only run in a network namespace, and this machine makes none: {why}")
        modules = Path(os.environ.get("TEST_AGENTS") or os.devnull, "node_modules").absolute()
        about = modules / cls.PACKAGE / "package.json"
        if not about.exists() or json.loads(about.read_text())["version"] != PINNED[cls.PACKAGE]:
            missing(f"{cls.PACKAGE} {PINNED[cls.PACKAGE]}, in the folder that TEST_AGENTS names,")
        return str(modules / ".bin" / cls.COMMAND)

    def set_up(self, policy, *flags):
        for folder in (self.project / "src", self.home, self.root / "tmp"):
            folder.mkdir(parents=True)
        self.run("git", "init")
        self.write("policy.toml", policy)
        self.configure()
        if self.served:
            self.token = self.ledger("token", "add", self.VENDOR, "--role", "agent").stdout.strip()
        self.install(*flags)

    def install(self, *flags):
        words = ["hook", "install", self.VENDOR, "--settings", self.settings, *flags]
        if self.served:
            assert self.with_server(*words, "--db", URL)["code"] == 0
        else:
            self.ledger(*words, "--policy", "policy.toml")

    def with_server(self, *words, cwd=".", db=None):
        """Run a `ledger` command that has the agent's token. The agent itself never has it."""
        command, env = [_BIN / "ledger", *words], {**self.env, "LEDGER_TOKEN": self.token}
        return self._inside(command, env, cwd=cwd, server=self._server(db or self.db))

    def _server(self, db):
        flags = ["--policy", self.project / "policy.toml", "--db", db, "--port", LEDGER_PORT]
        return list(map(str, [_BIN / "ledger", "serve", *flags]))

    def write(self, name, text, mode="w"):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)

    def run(self, *words, check=True, cwd="."):
        options = {"cwd": self.project / cwd, "env": self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def ledger(self, *words, db=None, check=True):
        return self.run(_BIN / "ledger", *words, "--db", db or self.db, check=check)

    def doctor(self, cwd="."):
        """The worst status of each check."""
        words = ["hook", "doctor", self.VENDOR, "--json"]
        if self.served:
            findings = json.loads(self.with_server(*words, cwd=cwd)["out"])
        else:
            findings = json.loads(self.run(_BIN / "ledger", *words, check=False, cwd=cwd).stdout)
        ranked = sorted(findings["findings"], key=lambda found: ("ok", "note", "problem").index(found["status"]))
        return {found["check"]: found["status"] for found in ranked}

    def prompt(self, text, *steps, resume=False, children=None):
        """Have the program answer one prompt. Returns the model's calls, with what it was told of each."""
        played = self.start(*self.words(text, resume), scripts={text: steps, **(children or {})})
        assert len(played["calls"]) >= sum(len(each["calls"]) for each in steps if not each["until"]), played
        return played

    def start(self, *words, scripts=None, messages=(), cwd="."):
        server = self._server(self.db) if self.served and scripts else None
        played = self._inside([self.require(), *words], self.env, scripts, messages, cwd, server)
        assert played["code"] == 0, played["out"] + played["err"]
        return played

    def _inside(self, command, env, scripts=None, messages=(), cwd=".", server=None):
        order = {"command": list(map(str, command)), "cwd": str(self.project / cwd), "env": env, "server": server}
        order |= {"scripts": scripts or {}, "messages": messages, "name": f"p{next(self._prompts)}"}
        command = [*_UNSHARE, sys.executable, "-m", "tests.agents.inside"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=ROOT, env=self.env, text=True, start_new_session=True, **pipes) as inside:
            try:
                out, err = inside.communicate(json.dumps(order), timeout=400)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(inside.pid, signal.SIGKILL)
        assert inside.returncode == 0, err
        return {**json.loads(out), "err": err}


class ClaudeCode(Program):
    VENDOR, PACKAGE, COMMAND = "claude-code", "@anthropic-ai/claude-code", "claude"
    SETTINGS, LOGS = ".claude/settings.local.json", ".claude/projects"
    allowed = "Bash Read Write Agent Skill"
    """What its own permissions let through."""

    def configure(self):
        quiet = ("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
        self.env |= {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}", "ANTHROPIC_API_KEY": "dummy"}
        self.env |= dict.fromkeys((*quiet, "DISABLE_ERROR_REPORTING"), "1")
        self._servers = {}

    def add_server(self, name, command, *arguments):
        self._servers[name] = {"command": str(command), "args": list(map(str, arguments))}
        self.allowed += f" mcp__{name}"

    def words(self, text, resume):
        flags = ["--permission-mode", "default", "--mcp-config", json.dumps({"mcpServers": self._servers})]
        return ["--print", text, *["--continue"] * resume, *flags, "--allowedTools", self.allowed]

    def shell(self, command, why="Run a command"):
        return call("Bash", {"command": command, "description": why})

    def background(self, command):
        return [
            step(call("Bash", {"command": command, "run_in_background": True})),
            step(self.shell("sleep 1"), until="<status>failed</status>"),
        ]

    def create(self, path):
        return call("Write", {"file_path": str(self.project / path), "content": "text\n"})

    def delegate(self, prompt):
        return [step(call("Agent", {"description": "Help out", "prompt": prompt, "run_in_background": False}))]

    def save_note(self, server, path):
        name = f"mcp__{server}__save-note"
        return [step(call("ToolSearch", {"query": f"select:{name}"})), step(call(name, {"path": path}))]


class Codex(Program):
    """With its default model, which makes its calls from JavaScript."""

    VENDOR, PACKAGE, COMMAND = "codex", "@openai/codex", "codex"
    SETTINGS, LOGS, MODEL = ".codex/hooks.json", ".codex/sessions", ()

    def configure(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        self.config = self.home / ".codex/config.toml"
        lines = [
            'model_provider = "scripted"',
            "check_for_update_on_startup = false",
            *(f"{key} = false" for key in ("analytics.enabled", "feedback.enabled")),
            *(f"features.{name} = false" for name in ("apps", "plugins")),
            # Otherwise its sandbox leaves mount points in the machine's /tmp.
            "sandbox_workspace_write.exclude_slash_tmp = true",
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "http://127.0.0.1:{PORT}/v1"',
            'env_key = "SCRIPTED_KEY"',
            f'[projects."{self.project}"]',
            'trust_level = "trusted"',
        ]
        self.write(self.config, "\n".join(lines) + "\n")

    def set_up(self, policy, *flags, trusted=True):
        super().set_up(policy, *flags)
        if trusted:
            self.trust()

    def hooks(self, cwd="."):
        """The hooks that the program itself finds in a folder, as `/hooks` would list them."""
        hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "tests", "version": "1"}}}
        question = {"id": 2, "method": "hooks/list", "params": {"cwds": [os.path.abspath(self.project / cwd)]}}
        return self.start("app-server", messages=[hello, question], cwd=cwd)["answers"][1]["result"]["data"][0]["hooks"]

    def trust(self):
        """As `/hooks` does, with the program's own digests."""
        for hook in self.hooks():
            self.write(self.config, f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n', "a")

    def add_server(self, name, command, *arguments):
        lines = [f"[mcp_servers.{name}]", f'command = "{command}"', f"args = {json.dumps(list(map(str, arguments)))}"]
        lines += ["required = true", "startup_timeout_sec = 120", 'default_tools_approval_mode = "approve"']
        self.write(self.config, "\n".join([*lines, 'env_vars = ["LEDGER_HOME"]\n']), "a")

    def words(self, text, resume):
        return ["exec", "--sandbox", "workspace-write", *self.MODEL, *["resume", "--last"] * resume, text]

    def use(self, tool, given, namespace=None):
        name = f"{namespace}__{tool}" if namespace else tool
        return call("exec", f'// @exec: {{"yield_time_ms": 120000}}\ntext(await tools.{name}({json.dumps(given)}))')

    def shell(self, command, why=None):
        return self.use("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def background(self, command):
        """Nothing asks how the command ended, so only the rollout tells."""
        until_logged = f"""until grep -qrs '"exit_code":2' {self.logs}; do sleep 0.2; done"""
        self.write("wait.sh", until_logged)
        return [step(self.use("exec_command", {"cmd": command, "yield_time_ms": 250})), step(self.shell("sh wait.sh"))]

    def create(self, path):
        return self.use("apply_patch", patch(path))

    def delegate(self, prompt):
        launch = {"task_name": "helper", "message": prompt, "fork_turns": "none"}
        wait = call("wait_agent", {"timeout_ms": 120_000}, "collaboration")
        return [step(call("spawn_agent", launch, "collaboration")), step(wait)]

    def save_note(self, server, path):
        return [step(self.use("save_note", {"path": path}, f"mcp__{server.replace('-', '_')}"))]


class CodexWithPlainCalls(Codex):
    MODEL = ("--model", "gpt-5.5")

    def use(self, tool, given, namespace=None):
        return call(tool, given, namespace)

    def delegate(self, prompt):
        launch = call("spawn_agent", {"message": prompt}, "multi_agent_v1")
        return [step(launch), step(self.shell("sleep 1"), until="<subagent_notification>")]


def patch(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"


PROGRAMS = {"claude-code": ClaudeCode, "codex": Codex, "codex-gpt-5.5": CodexWithPlainCalls}


def kinds(served):
    """Each program with a store of its own, and one of them with a server as well."""
    return [*PROGRAMS, served + SERVED]
