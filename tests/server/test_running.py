"""Starting, reloading, stopping, TLS, and the limits at the door."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading

import httpx
import pytest
import trustme

import projections
from ledger import ConfigurationError, Grants, Ledger, NotPermittedError, StoreError
from ledger import _clock as clock
from ledger._server import credentials, door
from ledger._server.policy_files import PolicyFiles
from projections._index.writing import cursor_of
from tests.server.conftest import POLICY
from tests.support import ROOT, cli, eventually
from tests.support.serving import InProcess

LARGE = {"order": "A2", "amount": 500}


def post(server, operation, token=None, **more):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.post(f"{server.url}v1/gate/{operation}", headers=headers, trust_env=False, **(more or {"json": {}}))


def test_a_changed_policy_takes_force_and_a_bad_one_does_not(sqlite_path, policy_file, shop, tmp_path):
    with (tmp_path / "log").open("w") as log, InProcess(sqlite_path, policy_file, stderr=log) as server:
        run = server.ledger("support", tools=shop).run(agent="support")
        assert run.execute("wipe").status == "denied"

        policy_file.write_text(POLICY.replace('"billing", "*-admin"', '"support"'))
        assert eventually(lambda: run.execute("wipe").ok)
        policy_file.write_text("[[rule]]\nid = ")
        assert eventually(lambda: "the earlier policy stays in force" in (tmp_path / "log").read_text())

        assert run.execute("wipe").ok
    assert len([event for event in projections.events(sqlite_path) if event.type == "policy.recorded"]) == 2


def test_it_seals_and_indexes_by_itself_and_stops_cleanly_while_a_call_waits(location, policy_file, shop):
    with InProcess(location, policy_file) as server:
        ledger = server.ledger("support", tools=shop)
        asked, stop = ledger.run(agent="support").execute("refund", LARGE).action_id, threading.Event()
        with Ledger(location, seal=False) as own:
            assert eventually(lambda: cursor_of(own._store) == own._store.head())
        assert [httpx.get(server.url + path, trust_env=False).status_code for path in ("healthz", "readyz")] == [
            200
        ] * 2
        assert ledger.resume(asked, wait_ms=300, cancel=stop).status == "pending"

        server.process.send_signal(signal.SIGTERM)

        assert server.process.wait(30) == 0
    report = projections.verify(location)
    assert (report.verdict, report.unsealed) == ("intact", 0)


def test_a_server_whose_store_is_gone_is_alive_but_not_ready_and_runs_nothing(serve, shop, paid, monkeypatch):
    monkeypatch.setattr("ledger._remote.connection.PATIENCE_SECONDS", 0.1)
    server = serve()
    run = server.ledger("support", tools=shop).run(agent="support")

    os.unlink(server.location)

    assert [httpx.get(server.url + path, trust_env=False).status_code for path in ("healthz", "readyz")] == [200, 503]
    with pytest.raises(StoreError):
        run.execute("refund", {"order": "A1", "amount": 1})
    assert paid == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--policy POLICY --host 0.0.0.0", "in the clear"),
        ("--policy POLICY --tls-cert POLICY", "no matching pair"),
        ("--policy POLICY --tls-cert nowhere.pem", "No such file"),
        ("--policy POLICY --read-only", "cannot be --read-only"),
        ("--policy nowhere.toml", "nowhere.toml"),
        ("--host 0.0.0.0", "give --policy"),
    ],
)
def test_what_cannot_work_is_refused_before_a_ledger_is_made(sqlite_path, policy_file, flags, cause):
    done = cli("serve", *flags.replace("POLICY", str(policy_file)).split(), "--db", sqlite_path)

    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)
    assert not os.path.exists(sqlite_path)


def test_over_tls_a_client_checks_the_certificate(sqlite_path, policy_file, shop, tmp_path, monkeypatch):
    authority, pair, root = trustme.CA(), tmp_path / "pair.pem", tmp_path / "root.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    authority.cert_pem.write_to_path(root)

    with InProcess(sqlite_path, policy_file, "--tls-cert", pair) as server:
        assert server.url.startswith("https://127.0.0.1:")
        with pytest.raises(NotPermittedError, match="is not trusted"):
            server.ledger("support")
        monkeypatch.setenv("SSL_CERT_FILE", str(root))

        assert server.ledger("support", tools=shop).run(agent="support").execute("look").ok


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("http://ledger.invalid", {"token": "t"}, "in the clear"),
        ("http://127.0.0.1:1/?token=hunter2", {"token": "t"}, "give the token in LEDGER_TOKEN"),
        ("http://127.0.0.1:1", {}, "needs a token"),
        ("http://127.0.0.1:1", {"token": "t\u200b"}, "copy it again"),
        ("http://127.0.0.1:1", {"token": "t", "policy": Grants({})}, "its own policy"),
        ("http://127.0.0.1:1", {"token": "t", "redaction": False}, "its own policy and redaction"),
        ("ledger.db", {"token": "t"}, "address of a server"),
    ],
)
def test_a_client_that_is_set_up_wrongly_says_why_and_sends_nothing(url, options, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        Ledger(url, **options)

    assert "hunter2" not in str(raised.value)


def test_a_token_and_an_address_may_be_pasted_with_spaces(serve, monkeypatch):
    server = serve()
    monkeypatch.setenv("LEDGER_TOKEN", f" {server.token('support')}\r\n")

    with Ledger(f" {server.url.upper()} ") as ledger:
        assert ledger.run(agent="support").agent == "support"


def test_failed_sign_ins_are_cut_short_and_lock_no_known_token_out(serve):
    server = serve()
    token = server.token("support")
    assert post(server, "hello", token).status_code == 200

    answers = [post(server, "hello", f"guess-{number}") for number in range(credentials.MOST_FAILURES + 1)]

    assert [answer.status_code for answer in answers] == [401] * credentials.MOST_FAILURES + [429]
    assert (answers[0].headers["www-authenticate"], answers[-1].headers["retry-after"]) == ("Bearer", "60")
    assert post(server, "hello", token).status_code == 200


def test_behind_a_proxy_failures_count_by_the_address_that_the_proxy_gives(sqlite_path, policy_file):
    with InProcess(sqlite_path, policy_file, "--behind-proxy") as server, httpx.Client(trust_env=False) as client:

        def guess(forwarded):
            headers = {"Authorization": "Bearer guess", "X-Forwarded-For": forwarded}
            return client.post(f"{server.url}v1/gate/hello", headers=headers).status_code

        answers = [guess(f"198.51.100.{n}, 192.0.2.1:{n + 1}") for n in range(credentials.MOST_FAILURES + 1)]

        assert (answers[-2:], guess("192.0.2.1, 192.0.2.2")) == ([401, 429], 401)


def test_a_policy_that_would_mean_the_servers_own_folders_is_refused_or_warned_of(policy_file, caplog):
    def load(line):
        policy_file.write_text(f'[[rule]]\nid = "keys"\ndecision = "deny"\n{line}\n')
        caplog.clear()
        PolicyFiles(str(policy_file), None).load()
        return caplog.text

    with pytest.raises(ConfigurationError, match=r"rule 'keys': '~/\.ssh' would be in the server's home"):
        load('under = ["~/.ssh"]')
    assert "not from the agent's" in load('under = ["src"]')
    assert "spells out the agent's home" in load('commands = ["* ~/.ssh/*"]')
    assert load('under = ["/home/a/.ssh"]\ncommands = ["git reset HEAD~"]') == ""


def test_a_request_that_is_held_must_be_small(serve):
    server = serve()

    assert post(server, "watch", server.token("support"), content=b" " * 2**20 + b"{}").status_code == 413


def test_a_body_past_the_limit_is_refused_unread_whether_or_not_it_states_its_length(serve, monkeypatch):
    server = serve()
    token, port = server.token("support"), httpx.URL(server.url).port
    with socket.create_connection(("127.0.0.1", port)) as raw:
        head = f"POST /v1/gate/hello HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        raw.sendall(f"{head}Content-Length: {door.LARGEST_BODY + 1}\r\n\r\n".encode())
        assert raw.recv(100).startswith(b"HTTP/1.1 413")
    monkeypatch.setattr(door, "LARGEST_BODY", 100)

    assert post(server, "hello", token, content=iter([b" " * 60, b" " * 60, b"{}"])).status_code == 413


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"[" * 5000, b'{"command": 1}', b'{"more": 1}'], ids=range(6))
def test_a_body_that_is_no_command_gets_its_cause(serve, body):
    server = serve()

    answer = post(server, "begin", server.token("support"), content=body)

    assert (answer.status_code, answer.json()["kind"]) == (400, "ConfigurationError")


def test_requests_that_wait_are_limited_for_each_agent(serve, monkeypatch):
    monkeypatch.setattr("ledger._server.waiting.MOST_HELD_EACH", 1)
    server = serve()
    token, watcher = server.token("support"), clock.new_id()
    held = threading.Thread(
        target=post, args=[server, "watch", token], kwargs={"json": {"watcher": watcher}, "timeout": 60}
    )
    held.start()
    eventually(lambda: server.service.waiting.held["support"])

    assert post(server, "watch", token, json={"watcher": watcher}).status_code == 503
    held.join()  # The second request of one watcher ends its first.


AS_NOBODY = """
import os, sys
from ledger import Ledger, LedgerError, tool

url, token, store, theirs = sys.argv[1:]
refund = tool(id="refund")(lambda order, amount: None)
ledger = Ledger(url, token=token, tools=[refund])
ledger.run(agent="support").execute("refund", {"order": "A0", "amount": 1})  # So that all is imported.
import ledger._store.sqlite, ledger._proof.erasure
os.setgid(65534), os.setuid(65534)
ledger = Ledger(url, token=token, tools=[refund])
run = ledger.run(agent="support")
asked = run.execute("refund", {"order": "A1", "amount": 500})
print(asked.status)
for attempt in (
    lambda: ledger.approve(asked.action_id, by="finance"),
    lambda: ledger.erase(run_id=run.id, reason="tidy"),
    lambda: ledger.attach(theirs),
    lambda: ledger.run(agent="billing"),
    lambda: Ledger(store).approve(asked.action_id, by="finance"),
    lambda: open(store, "rb"),
):
    try:
        attempt()
    except (LedgerError, PermissionError) as error:
        print("refused")
"""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_with_only_a_token_gets_no_further(policy_file):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with InProcess(store := f"{folder}/ledger.db", policy_file) as server:
            theirs = server.ledger("billing").run(agent="billing").id
            command = [sys.executable, "-c", AS_NOBODY, server.url, server.token("support"), store, theirs]

            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.stdout.split() == ["pending", *["refused"] * 6], done.stderr
