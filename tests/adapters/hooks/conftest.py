import io
import json
import re
import subprocess
import sys
from itertools import count
from typing import NamedTuple

import pytest

import projections
from ledger import Ledger
from ledger.adapters._hooks import entry
from tests.support import ROOT


class Answer(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def denial(self):
        said = json.loads(self.out)["hookSpecificOutput"]
        assert (self.code, said["hookEventName"], said["permissionDecision"]) == (0, "PreToolUse", "deny")
        return said["permissionDecisionReason"]


class Agent:
    """Sends payloads shaped by the vendors' published types."""

    def __init__(self, folder, db, policy, monkeypatch, capsys):
        self.folder, self.db, self.vendor, self.flags = folder, db, "claude-code", ["--policy", str(policy)]
        self._monkeypatch, self._capsys, self._ids = monkeypatch, capsys, count(1)

    def payload(self, event, **fields):
        common = {"session_id": "s-1", "transcript_path": "t.jsonl", "cwd": str(self.folder)}
        extra = {"turn_id": "turn-1", "model": "a-model"} if self.vendor == "codex" else {}
        return json.dumps({**common, **extra, "permission_mode": "default", "hook_event_name": event, **fields})

    def raw(self, data):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return Answer(entry.main([self.vendor, "--db", self.db, *self.flags]), *self._capsys.readouterr())

    def send(self, event, **fields):
        return self.raw(self.payload(event, **fields).encode())

    def at_once(self, calls):
        """Announce each call to a process of its own."""
        command = [sys.executable, "-m", "ledger", "hook", self.vendor, "--db", self.db, *self.flags]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        hooks = [subprocess.Popen(command, text=True, **pipes) for _ in calls]
        for hook, call in zip(hooks, calls, strict=True):
            hook.stdin.write(self.payload("PreToolUse", **call))
            hook.stdin.close()
        answers = []
        for hook in hooks:
            with hook:
                answers.append(Answer(hook.wait(), hook.stdout.read(), hook.stderr.read()))
        return answers

    def call(self, command="git add .", **fields):
        return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"t{next(self._ids)}", **fields}

    def approve(self, answer):
        with Ledger(self.db) as ledger:
            ledger.approve(re.search(r"ledger approve (\S+)", answer.denial)[1], by="reviewer")

    def receipts(self):
        with Ledger(self.db, seal=False) as ledger:
            roots = [run for run in ledger._store.read(topics=["run.started"]) if not run.parent_run_id]
            return [projections.receipt(ledger, run.run_id) for run in roots]

    def rows(self):
        return [(row.decision, row.status, row.effect) for receipt in self.receipts() for row in receipt.tools]


@pytest.fixture
def policy(tmp_path):
    """The manual's own."""
    path = tmp_path / "policy.toml"
    path.write_text(
        re.search(r"```toml file=policy.toml\n(.*?)```", (ROOT / "docs/guides/hooks.md").read_text(), re.DOTALL)[1]
    )
    return path


@pytest.fixture
def agent(tmp_path, sqlite_path, policy, monkeypatch, capsys):
    return Agent(tmp_path, sqlite_path, policy, monkeypatch, capsys)
