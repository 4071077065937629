"""The ledger's promises, over each pairing of the client's transport and the server's."""

import json
from collections import deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import httpx
import pytest

from ledger._cli.app import run
from tests.adapters.mcp.rig import ALLOW, call, cancellation, request, rule, text
from tests.adapters.store_faults import drop_the_last_event, refusing_writes
from tests.support import eventually


class Posting:
    """An HTTP client with the manners of `Raw`: replies are read as they come."""

    def __init__(self, url):
        self._url, self._open, self._threads = url, deque(), ThreadPoolExecutor()
        self._http = httpx.Client(trust_env=False, timeout=120)
        greeting = self._http.post(url, json=request(0, "initialize"))
        self._http.headers["mcp-session-id"] = greeting.headers["mcp-session-id"]

    def send(self, message):
        self._open.append(self._threads.submit(self._http.post, self._url, json=message))

    def read(self):
        while True:
            self._open.remove(done := wait(self._open, return_when=FIRST_COMPLETED).done.pop())
            if found := [line.removeprefix("data: ") for line in done.result().text.split("\n") if "jsonrpc" in line]:
                return json.loads(found[0])

    def ask(self, message):
        self.send(message)
        return self.read()

    def close(self):
        self._http.close()
        self._threads.shutdown(wait=False)


@pytest.fixture(params=["stdio-stdio", "stdio-http", "http-stdio", "http-http"])
def connect(rig, request):
    """Starts a proxy under a policy, and gives its process and a client of it."""
    front, back = request.param.split("-")
    clients = []

    def connect(policy):
        server = ["--timeout", "10m", *(rig.unruly_over_http() if back == "http" else rig.unruly)]
        if front == "stdio":
            proxy = rig.start(policy, *server).ready()
            return proxy, proxy
        proxy, url = rig.listen(policy, *server)
        clients.append(Posting(url))
        return proxy, clients[-1]

    yield connect
    for client in clients:
        client.close()


def called(rig):
    return [json.loads(line)["params"]["name"] for line in rig.heard_calls()]


def test_a_call_is_forwarded_only_once_its_start_is_on_record(rig, connect):
    _, client = connect(ALLOW)

    with refusing_writes(rig.db):
        assert "could not record it" in text(client.ask(call(1, "write")))
    client.send(call(2, "hold"))
    eventually(rig.heard_calls)
    assert rig.rows("name", "status") == [("hold", "running")]
    with refusing_writes(rig.db):
        assert "could not record it" in text(client.ask(call(3, "write")))

    assert called(rig) == ["hold"]


def test_an_outcome_that_cannot_be_recorded_still_reaches_the_client(rig, connect):
    _, client = connect(ALLOW)
    client.send(call(1, "hold"))
    eventually(rig.heard_calls)

    with refusing_writes(rig.db):
        client.send({"jsonrpc": "2.0", "method": "notifications/release"})
        assert text(client.read()) == "late"

    assert (called(rig), rig.rows("status", "effect")) == (["hold"], [("running", "unknown")])


def test_without_a_policy_nothing_is_forwarded(rig, connect):
    _, client = connect(None)

    assert "denied" in text(client.ask(call(1, "peek")))
    assert (called(rig), rig.rows("decision", "effect")) == ([], [("denied", "none")])


def test_a_condition_that_fails_denies(rig, connect):
    policy = rule("allow", tools=["write"], when="input.amount <= 100") + rule("allow", tools=["purge"])
    _, client = connect(policy + rule("deny", tools=["purge"], when="input.amount > 100"))

    for name in ("write", "purge", "peek"):
        assert "denied" in text(client.ask(call(1, name)))

    assert (called(rig), rig.rows("status")) == ([], [("denied",)] * 3)


def test_a_server_that_is_killed_leaves_a_doubt_and_the_call_is_not_sent_again(rig, connect):
    proxy, client = connect(ALLOW)
    client.ask(call(1, "write"))

    assert "may have taken effect" in text(client.ask(call(2, "kill")))
    proxy.terminate()
    proxy.wait()

    assert called(rig) == ["write", "kill"]
    assert rig.rows("status", "effect") == [("succeeded", "applied"), ("failed", "unknown")]


def test_a_retry_under_the_id_of_a_cancelled_call_is_a_call_of_its_own(rig, connect):
    _, client = connect(ALLOW)
    client.send(call(1, "hold"))
    eventually(rig.heard_calls)
    client.send(cancellation(1))
    eventually(lambda: rig.rows("status", "effect") == [("cancelled", "unknown")])

    assert client.ask(call(1, "refuse"))["error"]["message"] == "not today"
    assert rig.rows("status", "effect") == [("cancelled", "unknown"), ("failed", "unknown")]
    assert text(client.ask(call(1, "release"))) == "done"

    eventually(lambda: rig.rows("status", "effect")[0] == ("cancelled", "applied"))
    assert called(rig) == ["hold", "refuse", "release"]


def test_what_a_proxy_leaves_is_sealed_and_gives_the_same_receipt_when_rebuilt(rig, connect, capsys):
    def receipt():
        capsys.readouterr()
        assert run(["receipt", "last", "--json", "--db", rig.db]) == 0
        return json.loads(capsys.readouterr().out)

    proxy, client = connect(ALLOW + rule("deny", tools=["forbidden"]))
    for name in ("write", "forbidden", "refuse"):
        client.ask(call(1, name))
        receipt()  # So that the index is built step by step.
    proxy.terminate()
    assert proxy.wait() == 0

    live = receipt()
    assert [row["status"] for row in live["tools"]] == ["succeeded", "denied", "failed"]
    assert run(["rebuild", "--db", rig.db]) == run(["verify", "--db", rig.db]) == 0
    assert receipt() == live
    drop_the_last_event(rig.db)
    assert run(["verify", "--db", rig.db]) == 1
