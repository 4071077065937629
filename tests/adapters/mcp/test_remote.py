"""An HTTP server that ends its sessions, and one that streams plain JSON."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.adapters.mcp.rig import ALLOW, MODERN, call, request, rule, text
from tests.support import eventually

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "till", "version": "1"}}


class Shop(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.flags = ["--url", f"http://127.0.0.1:{self.server_port}/mcp"]
        self.live, self.opened, self.taken, self.resumed = set(), 0, [], []
        self.version, self.description, self.capabilities = "2025-11-25", "Pay back.", {}
        self.forgets_on = None
        self.go_on = threading.Event()

    def took(self, method):
        return [session for session, message in self.taken if message.get("method") == method]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, kind="application/json", session=None):
        named = f"Mcp-Session-Id: {session}\r\n" if session else ""
        self.wfile.write(f"HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\n{named}\r\n".encode())

    def say(self, form="{}", indent=None, **members):
        self.wfile.write(form.format(json.dumps({"jsonrpc": "2.0", **members}, indent=indent)).encode())

    def do_GET(self):
        session = self.headers["mcp-session-id"]
        if "last-event-id" in self.headers:
            self.server.resumed.append(session)
        self.begin(405 if session in self.server.live else 404)

    do_DELETE = do_GET

    def do_POST(self):
        shop, session = self.server, self.headers["mcp-session-id"]
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, result = asked.get("method"), {}
        if method == "subscriptions/listen":
            return self.stream_json(asked)
        if method == "initialize" and session is None:
            shop.opened += 1
            shop.live.add(session := f"s{shop.opened}")
            result = {"protocolVersion": shop.version, "capabilities": shop.capabilities}
        if method and method == shop.forgets_on:
            shop.live.clear()
        if session not in shop.live:
            return self.begin(404)
        shop.taken.append((session, asked))
        if not (method and "id" in asked):
            return self.begin(202)
        if method == "tools/list":
            result = {"tools": [{"name": name, "description": shop.description} for name in ("refund", "slow")]}
        elif method == "tools/call" and asked["params"]["name"] == "slow":
            self.begin(200, "text/event-stream")
            self.say("retry: 50\nid: 1\ndata: {}\n\n", id=0, method="elicitation/create")
            return shop.go_on.wait(60)
        elif method == "tools/call":
            result = {"content": [{"type": "text", "text": f"paid in {session}"}]}
        self.begin(200, session=session)
        return self.say("\n{}\n", indent=2, id=asked["id"], result=result)

    def stream_json(self, asked):
        self.begin(200)
        for name in ("subscriptions/acknowledged", "tools/list_changed"):
            meta = {"io.modelcontextprotocol/subscriptionId": asked["id"]}
            self.say("{}\r\n\n", method=f"notifications/{name}", params={"_meta": meta})
        self.server.go_on.wait(60)
        self.say(id=asked["id"], result={})


@pytest.fixture
def shop():
    with Shop() as shop:
        threading.Thread(target=shop.serve_forever, args=[0.01]).start()
        yield shop
        shop.go_on.set()
        shop.shutdown()


def connect(rig, shop, policy=ALLOW):
    proxy = rig.start(policy, *shop.flags)
    proxy.ask(request(0, "initialize", **HELLO))
    proxy.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    proxy.ask(request(0, "tools/list"))
    return proxy


def test_calls_that_an_ended_session_turned_away_run_once_in_one_new_session(rig, shop):
    proxy = connect(rig, shop)
    shop.live.clear()

    replies = proxy.ask([call(number, "refund") for number in range(4)])

    assert [text(reply) for reply in replies] == ["paid in s2"] * 4
    assert (shop.took("tools/call"), shop.took("notifications/initialized")) == (["s2"] * 4, ["s1", "s2"])
    assert [asked["params"] for _, asked in shop.taken if asked["method"] == "initialize"] == [HELLO] * 2
    assert proxy.finish() == (0, [])
    assert rig.rows("status", "effect") == [("succeeded", "applied")] * 4


def test_a_session_that_ends_during_the_wait_does_not_cost_the_approval(rig, shop):
    proxy = connect(rig, shop, rule("ask", tools=["*"]))
    proxy.send(call(1, "refund"))
    rig.asked()
    shop.live.clear()

    rig.answer("approve")

    assert text(proxy.read()) == "paid in s2"


def test_a_new_session_gets_the_clients_settings_and_the_client_hears_that_lists_may_differ(rig, shop):
    shop.capabilities = {"tools": {"listChanged": True}, "prompts": {}}
    proxy = connect(rig, shop)
    for method, params in [
        ("logging/setLevel", {"level": "info"}),
        ("logging/setLevel", {"level": "debug"}),
        ("resources/subscribe", {"uri": "a:kept"}),
        ("resources/subscribe", {"uri": "a:dropped"}),
        ("resources/unsubscribe", {"uri": "a:dropped"}),
    ]:
        proxy.ask(request(1, method, **params))
    shop.live.clear()

    assert proxy.ask(request(2, "ping"))["method"] == "notifications/tools/list_changed"

    assert proxy.read() == {"jsonrpc": "2.0", "id": 2, "result": {}}
    assert [(asked["method"], asked["params"]) for session, asked in shop.taken[-3:] if session == "s2"] == [
        ("logging/setLevel", {"level": "debug"}),
        ("resources/subscribe", {"uri": "a:kept"}),
        ("ping", {}),
    ]


def test_a_call_that_cannot_go_to_a_new_session_did_nothing_and_the_next_one_tries_again(rig, shop):
    proxy = connect(rig, shop)
    cases = [
        ("description", "Pay back twice.", "does not list the same tool"),
        ("version", "2025-03-26", "did not agree to revision 2025-11-25"),
        ("forgets_on", "tools/call", "had ended the session"),
    ]

    for setting, value, cause in cases:
        proxy.ask(request(0, "tools/list"))
        before = getattr(shop, setting)
        setattr(shop, setting, value)
        shop.live.clear()
        told = text(proxy.ask(call(1, "refund")))
        assert cause in told and "Nothing was changed" in told
        setattr(shop, setting, before)

    assert shop.took("tools/call") == []
    assert "paid" in text(proxy.ask(call(2, "refund")))
    assert rig.rows("status", "effect") == [*[("failed", "none")] * 3, ("succeeded", "applied")]


def test_a_404_after_the_call_was_taken_is_a_doubt_and_nothing_of_it_reaches_the_new_session(rig, shop):
    proxy = connect(rig, shop)
    old = proxy.ask(call(1, "slow"))
    shop.live.clear()
    new = proxy.ask(call(2, "slow"))

    assert old["id"] != new["id"]
    for question, action in ((old, "accept"), (new, "decline")):
        proxy.send({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action}})
    eventually(lambda: shop.took(None))
    shop.go_on.set()

    assert all("may have taken effect" in text(proxy.read()) for _ in range(2))
    assert [(session, said["id"], said["result"]) for session, said in shop.taken if "result" in said] == [
        ("s2", 0, {"action": "decline"})
    ]
    assert (shop.took("tools/call"), sorted(shop.resumed)) == (["s1", "s2"], ["s1", "s2"])
    assert rig.rows("status", "effect") == [("failed", "unknown")] * 2


def test_the_lines_of_a_json_body_are_passed_on_while_it_is_still_open(rig, shop):
    _, url = rig.listen(ALLOW, *shop.flags)
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "subscriptions/listen"}
    body = request(5, "subscriptions/listen", _meta=MODERN)

    with httpx.stream("POST", url, json=body, headers=headers, trust_env=False, timeout=10) as response:
        messages = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        methods = [next(messages)["method"], next(messages)["method"]]
        shop.go_on.set()

        assert methods == ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"]
        assert list(messages) == [{"jsonrpc": "2.0", "id": 5, "result": {}}]
