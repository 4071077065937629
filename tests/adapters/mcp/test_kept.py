"""What clients, servers and stored ledgers rely on from one release to the next. Add to it, and change none of it."""

import json

import httpx

from ledger.adapters._mcp.listing import Listed
from tests.adapters.mcp.rig import ALLOW, MODERN, call, request, rule
from tests.support import eventually

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


def test_the_proxy_has_no_meta_key_of_its_own_and_its_listing_borrows_only_the_protocols(rig):
    envelope = {**MODERN, "io.modelcontextprotocol/clientInfo": {"name": "desk"}}
    meta = {**envelope, "traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "progressToken": 5, "theirs/key": 1}
    proxy = rig.start(ALLOW + rule("deny", tools=["forbidden"]), *rig.unruly)

    allowed, denied = (proxy.ask(call("c-1", name, _meta=meta))["result"] for name in ("write", "forbidden"))

    heard = [(message["method"], message["params"]["_meta"]) for message in map(json.loads, rig.lines("heard"))]
    assert heard == [("tools/list", envelope), ("tools/list", envelope), ("tools/call", meta)]
    assert (set(allowed), set(denied)) == ({"content"}, {"content", "isError", "resultType"})
    assert rig.rows("tool_call_id", "trace_id", "span_id", "surface") == [("c-1", "a" * 32, "b" * 16, "mcp")] * 2


def test_a_progress_token_and_a_subscription_id_are_swapped_only_on_the_servers_side(rig):
    proxy = rig.start(ALLOW, *rig.unruly)
    proxy.send(call(1, "hold", _meta={"progressToken": 5}))
    eventually(rig.heard_calls)

    progress = proxy.ask(request(1, "subscriptions/listen", _meta={"progressToken": 5}))
    change = proxy.read()

    heard = json.loads(rig.lines("heard")[-1])
    assert heard["id"] != 1 and heard["params"]["_meta"]["progressToken"] != 5
    assert (progress["params"], change["params"]) == ({"progressToken": 5}, {"_meta": {SUBSCRIPTION: 1}})


def test_a_listening_proxy_answers_at_both_paths_and_says_that_it_is_open(rig):
    _, url = rig.listen(ALLOW, *rig.unruly)

    with httpx.Client(base_url=url.removesuffix("/mcp"), trust_env=False, timeout=120) as http:
        codes = [http.post(path, json=request(0, "initialize")).status_code for path in ("/mcp", "/", "/other")]

    assert codes == [200, 200, 404]
    assert "no credentials" in rig.lines("stderr")[1]


def test_a_tools_digest_stays_the_same_or_every_tool_would_read_as_changed():
    entry = {"name": "n", "title": "é", "description": "d", "inputSchema": {"type": "object"}, "annotations": {"a": 1}}

    assert Listed({**entry, "_meta": {"ignored": True}}).digest == "968122fb1b62894294e852cc0e0e211b"
