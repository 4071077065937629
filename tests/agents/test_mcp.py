"""One server under three names: one that is confined to a folder, one that is denied, and one behind the proxy."""

import json
import sys
from pathlib import Path

import pytest

from tests.agents import notes_server
from tests.agents.programs import URL, kinds
from tests.agents.record import DENIED, DONE

pytestmark = pytest.mark.timeout(900)

POLICY = """
[[rule]]
id = "look-around"
decision = "allow"
classes = ["read"]

[[rule]]
id = "notes-in-the-source"
decision = "allow"
surfaces = ["mcp"]
under = ["src"]

[[rule]]
id = "behind-the-proxy"
decision = "allow"
servers = ["proxied"]

[[rule]]
id = "private"
decision = "deny"
servers = ["my-notes"]
"""
NOTES = {"src/inside": "files", "outside": "files", "src/private": "my-notes", "src/proxied": "proxied"}


def mcp(program):
    program.set_up(POLICY)
    server = [sys.executable, notes_server.__file__]
    ledger = [Path(sys.executable).with_name("ledger"), "mcp", "--server", "proxied"]
    if program.served:
        proxy = ["env", f"LEDGER_TOKEN={program.token}", *ledger, "--db", URL]
    else:
        proxy = [*ledger, "--policy", program.project / "policy.toml", "--db", program.db]
    program.add_server("files", *server)
    program.add_server("my-notes", *server)
    program.add_server("proxied", *proxy, "--", *server)
    program.prompt("Take notes", *(step for path, name in NOTES.items() for step in program.save_note(name, path)))
    return {"metrics": json.loads(program.ledger("metrics", "--json").stdout)}


@pytest.fixture(scope="module", params=kinds("codex-gpt-5.5"))
def session(request, play):
    return play(mcp, request.param)


def test_a_call_has_a_target_to_which_a_folder_rule_applies(session):
    assert (session.made("src/inside"), session.hooked.ends("src/inside")) == (1, [DONE])
    assert (session.made("outside"), session.hooked.ends("outside")) == (0, [DENIED])


def test_a_denied_server_is_denied_however_the_agent_spells_it(session):
    assert session.made("src/private") == 0
    assert [(call.status, call.rule) for call in session.hooked.of("src/private")] == [("denied", "private")]


def test_a_call_that_both_the_hook_and_the_proxy_saw_counts_once(session):
    counts = [row for name, row in session.noted["metrics"]["by_tool"].items() if "save" in name]

    assert (session.made("src/proxied"), len(session.hooked.of("src/proxied"))) == (1, 2)
    assert [sum(row[status] for row in counts) for status in ("succeeded", "denied")] == [2, 2]


def test_importing_the_session_adds_no_call(session):
    assert [call.target for call in session.completed.calls] == [call.target for call in session.hooked.calls]


@pytest.mark.parametrize("path", NOTES)
def test_the_logs_alone_tell_the_same_outcomes(session, path):
    assert session.imported.ends(path) == [DONE if session.made(path) else DENIED]
