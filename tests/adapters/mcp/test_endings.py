"""Servers that die or hang, proxies that are stopped, and commands that cannot start."""

import json
import signal
import subprocess

import httpx
import psutil
import pytest

from ledger._cli.app import run
from ledger._errors import ConfigurationError
from ledger.adapters._mcp.addresses import listening_address
from tests.adapters.mcp.rig import ALLOW, MODERN, call, text
from tests.support import eventually, spawn


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_server_that_dies_leaves_its_calls_in_doubt_and_its_run_failed(rig):
    proxy = rig.start(ALLOW, *rig.unruly)
    proxy.send(call(1, "hold"))
    eventually(rig.heard_calls)

    proxy.send(call(2, "die"))

    assert all("It may have taken effect" in text(proxy.read()) for _ in range(2))
    assert proxy.wait() == 1
    assert rig.rows("status", "effect", "error_code") == [("failed", "unknown", "server_unavailable")] * 2
    assert rig.events("run.finished")[0].status == "failed"
    assert rig.events("run.finished")[0].said("message") == "the server exited with code 3"


def test_a_reply_after_the_timeout_is_a_late_outcome_and_not_a_second_answer(rig):
    proxy = rig.start(f"tool_timeouts_ms = {{ hold = 100 }}\n{ALLOW}", *rig.unruly)

    assert "timed_out" in text(proxy.ask(call(1, "hold")))
    assert rig.rows("status", "effect") == [("timed_out", "unknown")]
    assert text(proxy.ask(call(1, "release"))) == "done"

    assert proxy.finish() == (0, [])
    assert rig.rows("status", "effect")[0] == ("timed_out", "applied")
    notices = [message for message in map(json.loads, rig.lines("heard")) if "id" not in message]
    assert [(notice["method"], notice["params"]) for notice in notices] == [
        ("notifications/cancelled", {"requestId": 1})
    ]


@pytest.mark.parametrize(
    ("how", "status"), [(None, "cancelled"), (signal.SIGTERM, "cancelled"), (signal.SIGKILL, "running")]
)
def test_a_hung_server_and_its_children_do_not_outlive_the_proxy(rig, how, status):
    rig.before = "from ledger.adapters._mcp import stdio_front; stdio_front._DRAIN_SECONDS = 0.5"
    proxy = rig.start(ALLOW, "--timeout", "10m", *rig.unruly)
    proxy.send(call(1, "hang"))
    eventually((rig.folder / "pids").exists)
    family = psutil.Process(proxy.pid).children(recursive=True)
    assert set(map(int, (rig.folder / "pids").read_text().split())) < {process.pid for process in family}

    if how:
        proxy.send_signal(how)
    proxy.finish()

    eventually(lambda: not any(map(alive, family)))
    assert rig.rows("status", "effect") == [(status, "unknown")]


def test_an_impatient_client_cannot_cut_the_sealing_short(rig):
    rig.before = "import signal; from ledger import Ledger; close = Ledger.close"
    rig.before += "; Ledger.close = lambda self: (signal.raise_signal(signal.SIGTERM), close(self))"
    proxy = rig.start(ALLOW, *rig.unruly)
    proxy.ask(call(1, "write"))

    assert proxy.finish() == (0, [])
    assert run(["verify", "--db", rig.db]) == 0


def test_a_script_that_closes_its_end_still_gets_its_replies(rig):
    proxy = rig.start(ALLOW, *rig.unruly).ready()

    proxy.send(call(1, "write"))
    code, replies = proxy.finish()

    assert (code, [text(reply) for reply in replies]) == (0, ["done"])
    assert rig.receipts()[0].outcome.status == "completed"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name one server"),
        (["--url", "http://127.0.0.1/", "--", "true"], "name one server"),
        (["--url", "ftp://127.0.0.1/"], "http:// or https://"),
        (["--url", "http://127.0.0.1/", "--header", "A: ${LEDGER_NOT_SET}"], "which is not set"),
        (["--listen", "high", "--", "true"], "PORT or HOST:PORT"),
        (["--timeout", "0s", "--", "true"], "--timeout must be"),
        (["--policy", "absent.toml", "--", "true"], "absent.toml"),
        (["--", "./no-such-server"], "was not found"),
    ],
)
def test_wrong_usage_is_named_before_anything_is_made(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)

    assert run(["mcp", *arguments]) == 2

    assert complaint in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "localhost.example", "0"])
def test_only_a_loopback_address_is_taken_to_listen_on(host):
    with pytest.raises(ConfigurationError, match="loopback only"):
        listening_address(f"{host}:0")


def test_only_http_needs_the_extra(rig):
    source = """
        import sys
        sys.modules.update(dict.fromkeys(["httpx", "starlette", "uvicorn", "mcp", "anyio"]))
        from ledger._cli.app import run
        assert run(["mcp", "--url", "http://127.0.0.1/"]) == run(["mcp", "--listen", "0", "--", "true"]) == 1
        sys.exit(run(["mcp", *sys.argv[1:]]))
    """
    with spawn(source, "--db", rig.db, *rig.unruly, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as proxy:
        print(json.dumps(call(1, "write")), file=proxy.stdin, flush=True)
        reply = json.loads(proxy.stdout.readline())
        errors = proxy.communicate()[1]

    assert "no policy" in text(reply)
    assert errors.count("needs the 'mcp' extra") == 2


def test_a_listening_proxy_starts_a_dead_server_again_in_a_new_run(rig):
    _, url = rig.listen(ALLOW, *rig.unruly)

    def post(name):
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": name}
        return httpx.post(url, json=call(1, name, _meta=MODERN), headers=headers, trust_env=False, timeout=120).json()

    assert "server_unavailable" in text(post("die"))
    assert text(post("write")) == "done"

    assert eventually(lambda: rig.events("run.finished"))[0].status == "failed"
    assert [[row.status for row in receipt.tools] for receipt in rig.receipts()] == [["failed"], ["succeeded"]]
