"""The tests of the hooks' behaviour, once more through a server."""

import io
import sys
from contextlib import ExitStack

import pytest

from ledger import Rules
from ledger._tools.tool_map import ToolMap
from ledger.adapters._hooks import entry
from tests.adapters.hooks import conftest, test_approvals, test_calls, test_real_shapes, test_sessions
from tests.support.serving import InThread

policy, free = conftest.policy, test_real_shapes.free

OF_A_STORE_AT_HAND = (
    "test_it_seals_when",
    "test_a_sealed_session",
    "test_parallel_hooks",
    "test_of_hooks_that_race",
    "test_of_rivals_for",
    "test_a_fault_blocks",
    "test_settings_that_lack",
    "test_a_session_is_approved_in",
    "test_observing_records",
)
"""They are about the seal, the hook's own policy file or its settings, or they start processes on the store."""
OF_NAMES = ("test_a_session_is_one_run", "test_a_subagent_is_held")
for module in (test_approvals, test_calls, test_real_shapes, test_sessions):
    names = [name for name in vars(module) if name.startswith("test_")]
    globals().update({name: vars(module)[name] for name in names if not name.startswith(OF_A_STORE_AT_HAND + OF_NAMES)})


class Agent(conftest.Agent):
    """What its flags name is given to the server."""

    server = None

    def raw(self, data):
        given = dict(zip(self.flags, self.flags[1:], strict=False))
        if self.server is None:
            self.server = self.stack.enter_context(InThread(self.db, None))
        rules = Rules.load(given["--policy"]) if "--policy" in given else None
        self.server.service.enforce(rules, ToolMap(given.get("--tools")))
        self._monkeypatch.setenv("LEDGER_TOKEN", self.server.token("coder"))
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        code = entry.main([self.vendor, "--db", self.server.url, *{"--observe"}.intersection(self.flags)])
        return conftest.Answer(code, *self._capsys.readouterr())


@pytest.fixture
def agent(tmp_path, sqlite_path, policy, monkeypatch, capsys):
    agent = Agent(tmp_path, sqlite_path, policy, monkeypatch, capsys)
    with ExitStack() as agent.stack:
        yield agent
