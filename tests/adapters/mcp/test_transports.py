"""The official client and an SDK server, over each pairing of transports and each era of the protocol."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from mcp import Client
from mcp.types import ElicitResult

from tests.adapters import scenario
from tests.adapters.mcp.rig import ALLOW, HERE, MODERN, Rig, call, request, rule, text
from tests.support import eventually

POLICY = scenario.POLICY + rule("allow", tools=["meet", "linger", "interview", "route", "announce", "hang_up"])


@pytest.fixture(scope="module")
def http_server(tmp_path_factory):
    notes = tmp_path_factory.mktemp("http") / "notes"
    with subprocess.Popen([sys.executable, HERE / "sdk_server.py", notes, "http"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp", notes
        server.kill()


async def answer(context, params):
    return ElicitResult(action="accept", content={"word": "plum"})


async def play_scenario(client, rig):
    approving = asyncio.create_task(asyncio.to_thread(rig.answer, "approve"))
    results = [await client.call_tool(name, arguments) for name, arguments in scenario.CALLS]
    await approving
    assert [result.is_error for result in results] == [False, True, False, True]
    assert "keep-notes" in results[1].content[0].text


async def meet(client, name):
    heard = []

    async def progress(done, total, message):
        heard.append(message)

    result = await client.call_tool("meet", {"name": name, "others": 3}, progress_callback=progress)
    await asyncio.to_thread(eventually, lambda: heard)
    return result.content[0].text, heard


async def hear_of_a_change(client):
    async with client.listen(resource_subscriptions=["notes://motto"]) as changes:
        await client.call_tool("announce")
        assert str((await anext(aiter(changes))).uri) == "notes://motto"


def test_the_scenario_gives_the_plain_apis_receipt(rig, location):
    async def talk():
        async with Client(rig.stdio(f'trusted_servers = ["notes"]\n{POLICY}', "--server", "notes", *rig.sdk)) as client:
            await play_scenario(client, rig)

    rig.db = location
    asyncio.run(talk())

    expected = scenario.reference(rig.folder)
    expected["tools"] = [{**row, "surface": "mcp"} for row in expected["tools"]]
    assert [scenario.essence(receipt) for receipt in rig.receipts()] == [expected]
    assert rig.lines("notes") == scenario.RAN


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("back", ["stdio", "http"])
@pytest.mark.parametrize("front", ["stdio", "http"])
def test_a_whole_conversation_is_governed_and_relayed(rig, http_server, front, back, mode):
    server = rig.sdk
    if back == "http":
        server = ["--url", http_server[0], "--header", "Authorization: Bearer ours"]
        http_server[1].write_text("")
        (rig.folder / "notes").symlink_to(http_server[1])
    proxy, address = rig.listen(POLICY, *server) if front == "http" else (None, rig.stdio(POLICY, *server))

    async def talk():
        async with Client(address, mode=mode, elicitation_callback=answer) as client:
            assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
            await play_scenario(client, rig)
            assert (await client.read_resource("notes://motto")).contents[0].text == "keep it short"
            assert await asyncio.gather(*(meet(client, name) for name in "abc")) == [(name, [name]) for name in "abc"]
            assert (await client.call_tool("interview")).content[0].text == "plum"
            routed = (await client.call_tool("route", {"region": "südost"})).content[0].text
            assert routed == f"südost\u2028{'Bearer ours' if back == 'http' else None}"
            if mode == "auto":
                await hear_of_a_change(client)
            else:
                assert (await client.call_tool("hang_up")).content[0].text == "back again"
            lingering = asyncio.create_task(client.call_tool("linger"))
            await asyncio.to_thread(eventually, lambda: "lingering" in rig.lines("notes"))
            lingering.cancel()
            await asyncio.to_thread(
                eventually, lambda: "stopped" in rig.lines("notes") and rig.events("tool.cancelled")
            )

    asyncio.run(talk())
    if proxy:
        proxy.terminate()
        assert proxy.wait() == 0

    assert rig.lines("notes") == [*scenario.RAN, *["hanging up"] * (mode == "legacy"), "lingering", "stopped"]
    assert rig.rows("name", "status", "effect")[4:] == [
        *[("meet", "succeeded", "applied")] * 3,
        ("interview", "succeeded", "applied"),
        ("route", "succeeded", "applied"),
        ("announce" if mode == "auto" else "hang_up", "succeeded", "applied"),
        ("linger", "cancelled", "unknown"),
    ]
    assert len(rig.receipts()) == 1


@pytest.fixture(scope="module")
def listening(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("listening"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(rig.folder))
        _, url = rig.listen(POLICY, *rig.sdk)
    yield rig, url
    rig.close()


def modern_headers(name, **others):
    return {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": name, **others}


def test_clients_that_use_the_same_ids_get_their_own_replies_and_progress(listening):
    async def one(http, name):
        body = call(1, "meet", {"name": name, "others": 3}, _meta={**MODERN, "progressToken": 1})
        return (await http.post(listening[1], json=body, headers=modern_headers("meet"))).text

    async def three():
        async with httpx.AsyncClient(trust_env=False, timeout=120) as http:
            return await asyncio.gather(*(one(http, name) for name in "xyz"))

    for name, stream in zip("xyz", asyncio.run(three()), strict=True):
        progress, reply = (json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:"))
        assert (progress["params"]["progressToken"], progress["params"]["message"]) == (1, name)
        assert (reply["id"], text(reply)) == (1, name)


@pytest.mark.parametrize(
    ("headers", "status", "code"),
    [
        ({"origin": "https://example.com"}, 403, -32600),
        ({"origin": "null"}, 403, -32600),
        ({"host": "example.com"}, 403, -32600),
        ({"content-type": "text/plain"}, 415, -32600),
        ({"mcp-name": "read_note"}, 400, -32020),
        ({"mcp-method": "ping"}, 400, -32020),
        ({"mcp-protocol-version": "2025-11-25"}, 400, -32020),
        ({"mcp-param-region": "west"}, 400, -32020),
        ({"origin": "http://localhost:3000"}, 200, None),
    ],
)
def test_headers_must_come_from_loopback_and_agree_with_the_body(listening, headers, status, code):
    rig, url = listening
    before = len(rig.events("tool.started"))
    headers = modern_headers("route", **{"mcp-param-region": "east", **headers})

    body = call(1, "route", {"region": "east"}, _meta=MODERN)
    response = httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120)

    assert (response.status_code, response.json().get("error", {}).get("code")) == (status, code)
    assert len(rig.events("tool.started")) - before == (status == 200)


def test_initialize_is_no_method_of_the_revision_without_a_handshake(listening):
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "initialize"}

    refused = httpx.post(listening[1], json=request(7, "initialize", _meta=MODERN), headers=headers, trust_env=False)

    assert (refused.status_code, refused.json()["id"], refused.json()["error"]["code"]) == (404, 7, -32601)
    assert "mcp-session-id" not in refused.headers


def test_an_http_session_takes_batches_and_ends_on_delete(rig):
    _, url = rig.listen(ALLOW + rule("deny", tools=["forbidden"]), *rig.unruly)
    with httpx.Client(trust_env=False, timeout=120) as http:
        assert http.post(url, json=call(1, "write")).status_code == 400
        http.headers["mcp-session-id"] = http.post(url, json=request(0, "initialize")).headers["mcp-session-id"]

        replies = http.post(url, json=[call(1, "write"), call(2, "forbidden")]).json()

        assert {reply["id"]: "isError" in reply["result"] for reply in replies} == {1: False, 2: True}
        assert http.delete(url).status_code == 200
        assert http.post(url, json=call(3, "write")).status_code == 404
    assert len(rig.heard_calls()) == 1
    assert rig.receipts()[0].outcome.status == "completed"


def test_a_server_that_cannot_be_reached_is_a_call_that_did_nothing(rig):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        proxy = rig.start(ALLOW, "--url", f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp?key=hush")

        assert "could not be reached" in proxy.ask(request(0, "initialize"))["error"]["message"]
        assert "Nothing was changed" in text(proxy.ask(call(1, "write")))

    assert rig.rows("server", "status", "effect") == [("127.0.0.1", "failed", "none")]


def test_an_event_that_is_cut_short_is_fetched_again_and_the_call_is_not_repeated(rig):
    calls, reply = [], json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": []}})

    class Breaking(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if asked["method"] == "tools/list":
                listing = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": [{"name": "write"}]}}
                return self.events(f"data: {json.dumps(listing)}\n\n")
            calls.append(asked)
            return self.events(f"retry: 50\nid: 1\ndata:\n\nid: 2\ndata: {reply[:20]}")

        def do_GET(self):
            self.events(f"id: 2\ndata: {reply}\n\n" if self.headers["last-event-id"] == "1" else "")

        def events(self, events):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}".encode())

    with HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            answer = rig.start(ALLOW, "--url", f"http://127.0.0.1:{server.server_port}").ask(call(1, "write"))
        finally:
            server.shutdown()

    assert (answer, calls) == (json.loads(reply), [call(1, "write")])
    assert rig.rows("status") == [("succeeded",)]


def test_a_new_session_takes_the_place_of_the_longest_idle_and_never_of_a_busy_one(rig):
    rig.before = "from ledger.adapters._mcp import http_sessions; http_sessions.MAX_SESSIONS = 3"
    _, url = rig.listen(ALLOW, "--timeout", "10m", *rig.unruly)
    with httpx.Client(trust_env=False, timeout=120) as http:

        def session(tool):
            named = {"mcp-session-id": http.post(url, json=request(0, "initialize")).headers["mcp-session-id"]}
            assert http.post(url, json=call(1, tool), headers=named).status_code == 200
            return named

        def statuses():
            return [http.post(url, json=request(2, "ping"), headers=named).status_code for named in sessions]

        sessions = [session(tool) for tool in ("task", "write", "write", "task")]
        assert statuses() == [200, 404, 200, 200]
        assert eventually(lambda: rig.events("run.finished"))[0].run_id == rig.receipts()[1].run_id

        sessions.append(session("task"))
        assert http.post(url, json=request(0, "initialize")).status_code == 503
        assert statuses() == [200, 404, 404, 200, 200]
