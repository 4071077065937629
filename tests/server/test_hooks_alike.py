"""The tests of the hooks' behaviour, once more through a server."""

import io
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from ledger import Rules
from ledger._tools.tool_map import ToolMap
from ledger.adapters._hooks import entry
from ledger.adapters._hooks.served import client
from tests.adapters.hooks import conftest, test_approvals, test_calls, test_messages, test_real_shapes, test_sessions
from tests.support.serving import InThread

policy, free = conftest.policy, test_real_shapes.free

OF_A_STORE_AT_HAND = (
    "test_it_seals_when",
    "test_a_sealed_session",
    "test_a_tool_map_names",
    "test_a_hook_whose_approval_is_used",
    "test_a_fault_blocks",
    "test_settings_that_lack",
    "test_a_session_is_approved_in",
    "test_observing_records",
    "test_an_import_adds_only",
    "test_an_imported_answer",
)
"""They are about the seal, or the hook's own gate, files and flags."""
OF_NAMES = ("test_a_session_is_one_run", "test_a_subagent_is_held", "test_parallel_hooks")
"""They expect the vendor's name for the agent."""
for module in (test_approvals, test_calls, test_messages, test_real_shapes, test_sessions):
    names = [name for name in vars(module) if name.startswith("test_")]
    globals().update({name: vars(module)[name] for name in names if not name.startswith(OF_A_STORE_AT_HAND + OF_NAMES)})


class Agent(conftest.Agent):
    """What its flags name is given to the server."""

    server = None

    def _serve(self):
        given = dict(zip(self.flags, self.flags[1:], strict=False))
        if self.server is None:
            self.server = self.stack.enter_context(InThread(self.db, None))
        rules = Rules.load(given["--policy"]) if "--policy" in given else None
        self.server.service.enforce(rules, ToolMap(given.get("--tools")))
        self._monkeypatch.setenv("LEDGER_TOKEN", self.server.token("coder"))

    def at_once(self, calls):
        self._serve()
        return conftest.Agent.at_once(
            SimpleNamespace(**vars(self) | {"db": self.server.url, "flags": []}, payload=self.payload), calls
        )

    def raw(self, data):
        self._serve()
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        code = entry.main(
            [self.vendor, "--db", self.server.url, *{"--observe", "--no-messages"}.intersection(self.flags)]
        )
        return conftest.Answer(code, *self._capsys.readouterr())


@pytest.fixture
def agent(tmp_path, sqlite_path, policy, monkeypatch, capsys):
    for name in ("OTHER_SECONDS", "_HURRIED_SECONDS"):  # Or a busy machine would keep an event for the next hook.
        monkeypatch.setattr(client, name, client.BLOCKING_SECONDS)
    agent = Agent(tmp_path, sqlite_path, policy, monkeypatch, capsys)
    with ExitStack() as agent.stack:
        yield agent


def test_the_servers_tool_map_names_the_target(agent, policy):
    policy.write_text('[[rule]]\nid = "files"\ndecision = "allow"\nservers = ["files"]\nunder = ["src"]\n')
    (tools := agent.folder / "tools.toml").write_text('[tools.mcp__files__write]\ntarget = "where"\n')
    agent.flags += ["--tools", str(tools)]

    for given in ({"where": "src/a"}, {"where": "/etc/a", "path": "src/a"}):
        agent.send("PreToolUse", **agent.call(tool_name="mcp__files__write", tool_input=given))

    assert [decision for decision, _, _ in agent.rows()] == ["allowed", "denied"]
