"""The MCP proxy with a server as its ledger, and with callers who show a token."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ledger import Ledger, Rules
from ledger._cli import app
from ledger._runtime import run_sync
from ledger._tools.tool_map import ToolMap
from tests.adapters.mcp import rig as rigs
from tests.adapters.mcp.rig import ALLOW, MODERN, call, request, rule, text
from tests.support import cli, eventually
from tests.support.serving import InThread


class Rig(rigs.Rig):
    def __init__(self, server, folder):
        super().__init__(folder, server.location)
        self.server = server

    def enforce(self, policy):
        (path := self.folder / "policy.toml").write_text(policy)
        self.server.service.enforce(Rules.load(path), ToolMap())
        return path

    def command(self, policy, *arguments):
        where = ["--db", self.server.url] if policy is None else ["--db", self.db, "--policy", self.enforce(policy)]
        return [sys.executable, "-m", "ledger", "mcp", "--server", "notes", *map(str, [*where, *arguments])]

    def revoke(self, name):
        with Ledger(self.db, seal=False) as ledger:
            run_sync(ledger._gate.tokens.revoke(name, None))


@pytest.fixture
def rig(sqlite_path, tmp_path):
    with InThread(sqlite_path, None) as server:
        yield (rig := Rig(server, tmp_path.resolve()))
        rig.close()


@pytest.fixture
def proxy(rig, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", rig.server.token("clerk"))
    rig.enforce(ALLOW)
    noting = ["--", "sh", "-c", 'env > "$0"; exec "$@"', rig.folder / "env", *rig.unruly[1:]]
    return rig.start(None, *noting).ready()


def test_a_call_waits_for_its_approval_and_the_token_stays_with_the_proxy(rig, proxy):
    rig.enforce(rule("ask", tools=["write"]))

    proxy.send(call(1, "write"))
    rig.server.ledger("reviewer", "approver").approve(rig.asked(), by="anyone")

    assert (text(proxy.read()), proxy.finish()) == ("done", (0, []))
    assert rig.rows("status", "approved_by") == [("succeeded", "reviewer")]
    assert [(run.agent.name, bool(run.finished_at)) for run in rig.receipts()] == [("clerk", True)]
    assert rig.lines("env") and rig.server.token("clerk") not in str(rig.lines("env"))


def test_under_follows_the_links_of_the_proxys_machine(rig, proxy):
    (drafts := rig.folder / "drafts").mkdir()
    (drafts / "out").symlink_to(rig.folder)
    rig.enforce(rule("allow", under=[str(drafts)]))

    replies = [proxy.ask(call(1, "write", {"path": path})) for path in (f"{drafts}/a", f"{drafts}/out/a", "a")]

    assert rig.rows("status") == [("succeeded",), ("denied",), ("denied",)]
    assert "paths must be absolute" in text(replies[2])


def test_a_server_is_trusted_as_long_as_the_policy_says_so(rig, proxy):
    reading = rule("allow", classes=["read"])

    for policy, allowed in ((f'trusted_servers = ["notes"]\n{reading}', True), (reading, False)):
        rig.enforce(policy)
        assert eventually(lambda: (text(proxy.ask(call(1, "peek"))) == "done") == allowed, seconds=1)  # noqa: B023


def test_only_the_same_agents_hook_is_linked_to_the_proxys_record(rig, proxy, monkeypatch):
    given = {"path": "a"}
    proxy.ask(call(1, "write", given, _meta={"callId": "t1"}))
    payload = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "mcp__notes__write"}
    payload |= {"tool_use_id": "t1", "tool_input": given, "tool_response": {"content": []}}

    for name in ("other", "clerk"):
        monkeypatch.setenv("LEDGER_TOKEN", rig.server.token(name))
        cli("hook", "codex", "--db", rig.server.url, input=json.dumps(payload), check=True)

    assert rig.rows("same_as") == [(None,), (None,), (rig.events("action.started")[0].originator_id,)]


def test_a_proxy_whose_token_is_revoked_says_that_the_call_did_not_run(rig, proxy):
    rig.revoke("clerk")
    rig.server.service.credentials.refresh()

    assert "did not run: the token is unknown, expired or revoked" in text(proxy.ask(call(1, "write")))
    assert rig.heard_calls() == []


@pytest.mark.parametrize(
    ("role", "flags", "said"),
    [
        ("admin", [], "needs the role agent"),
        ("agent", ["--agent", "other"], "leave --agent out"),
        ("agent", ["--require-token"], "goes with --listen"),
        ("agent", ["--require-token", "--listen", "0", "--agent", "a"], "without --agent"),
        ("agent", ["--require-token", "--listen", "0", "--policy", "policy.toml"], "its own policy"),
    ],
)
def test_what_could_not_work_is_refused_at_the_start(rig, monkeypatch, capsys, role, flags, said):
    monkeypatch.setenv("LEDGER_TOKEN", rig.server.token("clerk", role))
    monkeypatch.setattr("ledger._cli.commands.mcp.log_to_stderr", lambda: None)

    assert app.run(["mcp", "--db", rig.server.url, *flags, *map(str, rig.unruly)]) != 0
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("ledger", ["server", "store"])
def test_each_caller_is_the_agent_of_its_token_until_that_is_revoked(rig, ledger):
    policy = rule("allow", agents=["first"], tools=["write"]) + rule("ask", tools=["purge"])
    rig.enforce(policy)
    _, url = rig.listen(policy if ledger == "store" else None, "--require-token", *rig.unruly)
    first, second, person = rig.server.token("first"), rig.server.token("second"), rig.server.token("root", "admin")

    def post(token, body, **headers):
        headers |= {"authorization": f"Bearer {token}"} if token else {}
        return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120)

    def without_a_handshake(token):
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "write"}
        return text(post(token, call(1, "write", _meta=MODERN), **headers).json())

    for refused in (post(token, request(1, "initialize")) for token in (None, "exlg_0", person)):
        assert (refused.status_code, refused.headers["www-authenticate"][:6]) == (401, "Bearer")
    assert [without_a_handshake(token) == "done" for token in (first, second)] == [True, False]
    assert [(run.agent.name, run.tools[0].status) for run in rig.receipts()] == [
        ("first", "succeeded"),
        ("second", "denied"),
    ]

    session = {"mcp-session-id": post(first, request(1, "initialize")).headers["mcp-session-id"]}
    assert [post(token, request(2, "ping"), **session).status_code for token in (first, second)] == [200, 404]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, first, call(3, "purge"), **session)
        rig.asked()
        rig.revoke("first")
        assert "done" not in waiting.result().text
    assert [post(token, request(4, "initialize")).status_code for token in (first, second)] == [401, 200]
    assert len(rig.heard_calls()) == 1 and "exlg_" not in str(rig.lines("heard") + rig.lines("stderr"))
