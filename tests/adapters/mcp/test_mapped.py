"""`--tools`: the user's own word on a server's tools, and keys that stop a repeat."""

import asyncio
import subprocess

from mcp import Client

from ledger import Ledger
from ledger._content.redaction import MASK
from tests.adapters.mcp.rig import ALLOW, MODERN, call, cancellation, request, rule, text
from tests.support import eventually

KEYED = '[tools."*"]\nkey = "refund:{order}"\n'
A1 = {"order": "A1"}


def mapped(rig, tools):
    (rig.folder / "tools.toml").write_text(tools)
    return ["--tools", rig.folder / "tools.toml"]


def test_the_map_comes_before_what_the_server_says(rig):
    tools = """
    [tools.overwrite]
    action_class = "write"
    surface = "payments"
    target = "amount"
    [tools.peek]
    action_class = "execute"
    target = "command"
    [tools."wr*"]
    action_class = "read"
    target = "made_up"
    """
    proxy = rig.start(ALLOW + rule("deny", classes=["delete"]), *mapped(rig, tools), *rig.unruly)

    proxy.ask(call(1, "overwrite", {"path": "/a", "amount": 5}))
    proxy.ask(call(1, "peek", {"command": ["ls", "a b"]}))
    proxy.ask(call(1, "write", {"path": "/a", "made_up": "/b"}))
    proxy.ask(call(1, "purge"))

    assert rig.rows("action_class", "surface", "target", "status") == [
        ("write", "payments", "5", "succeeded"),
        ("execute", "mcp", "ls 'a b'", "succeeded"),
        ("read", "mcp", "/a", "succeeded"),
        ("write", "mcp", None, "denied"),
    ]


def test_a_bad_map_is_refused_before_anything_starts(rig):
    proxy = rig.start(ALLOW, *mapped(rig, '[tools.pay]\nkey = "{order"'), *rig.unruly, stderr=subprocess.PIPE)

    assert b"tool 'pay': its key must be" in proxy.communicate()[1]
    assert proxy.returncode and not (rig.folder / "ledger.db").exists()


def test_the_official_client_gets_the_recorded_result_from_a_new_proxy_in_the_other_era(rig):
    server = rig.stdio(ALLOW, *mapped(rig, '[tools.publish_note]\nkey = "publish:{path}"'), *rig.sdk)

    async def publish(mode):
        async with Client(server, mode=mode) as client:
            result = await client.call_tool("publish_note", {"path": "a"})
            return result.is_error, result.content[0].text, result.structured_content

    assert [asyncio.run(publish(mode)) for mode in ("legacy", "auto")] == [
        (False, "published a", {"result": "published a"})
    ] * 2
    assert rig.lines("notes") == ["publish_note"]


def test_a_key_replays_the_same_call_and_refuses_another_or_one_without_its_field(rig):
    proxy = rig.start(ALLOW, *mapped(rig, KEYED), *rig.unruly)
    first = proxy.ask(call(1, "write", A1))["result"]

    assert proxy.ask(call(2, "write", A1)) == {"jsonrpc": "2.0", "id": 2, "result": first}
    assert proxy.ask(call(3, "write", A1, _meta=MODERN))["result"] == {**first, "resultType": "complete"}
    assert "did not run (idempotency_conflict)" in text(proxy.ask(call(4, "write", {**A1, "amount": 9})))
    assert "the tool's key needs it" in text(proxy.ask(call(5, "write")))
    assert "error" in proxy.ask(call(6, "write", A1, NAME="other"))
    assert len(rig.heard_calls()) == 1


def test_after_a_kill_the_repeat_is_told_of_the_doubt(rig):
    flags = [*mapped(rig, KEYED), "--timeout", "10m", *rig.unruly]
    first, second = rig.start(ALLOW, *flags), rig.start(ALLOW, *flags)
    first.send(call(1, "hold", A1))
    eventually(rig.heard_calls)
    assert "did not run again (in_progress)" in text(second.ask(call(1, "hold", A1)))
    first.kill()
    first.wait()

    refused = second.ask(call(2, "hold", A1))

    assert refused["result"]["isError"]
    assert all(words in text(refused) for words in ("did not run again", "died", "may have taken effect"))
    assert len(rig.heard_calls()) == 1


def test_a_doubt_that_was_resolved_as_applied_is_told_as_done(rig):
    proxy = rig.start(ALLOW, *mapped(rig, KEYED), *rig.unruly)
    assert "error" in proxy.ask(call(1, "refuse", A1))
    assert "in_doubt" in text(proxy.ask(call(2, "refuse", A1)))

    with Ledger(rig.db, seal=False) as ledger:
        ledger.resolve(rig.events("tool.started")[0].action_id, effect="applied", by="reviewer", evidence="it is paid")
    settled = proxy.ask(call(3, "refuse", A1))

    assert "isError" not in settled["result"] and "already done" in text(settled)
    assert len(rig.heard_calls()) == 1


def test_a_replay_that_is_not_whole_says_so_and_never_breaks_the_output_schema(rig):
    proxy = rig.start(ALLOW, *mapped(rig, KEYED), *rig.unruly)

    def again(order, receipt):
        proxy.ask(call(1, "pay", {"order": order, "receipt": receipt}))
        return proxy.ask(call(2, "pay", {"order": order, "receipt": receipt}))["result"]

    fitting, unfit = again("A1", {"password": "made-up-words"}), again("A2", {"token": "t-made-up-9f8e7d6c"})

    assert (fitting["structuredContent"], "isError" in fitting) == ({"password": MASK}, False)
    assert ("structuredContent" in unfit, unfit["isError"]) == (False, True)
    for result in (fitting, unfit):
        recorded, note = (block["text"] for block in result["content"])
        assert recorded == "done" and "already done" in note and "parts left out" in note
    assert len(rig.heard_calls()) == 2


def test_repeats_of_a_waiting_call_share_its_approval_and_cannot_withdraw_it(rig):
    proxy = rig.start(rule("ask", tools=["*"]), *mapped(rig, KEYED), *rig.unruly, stderr=subprocess.PIPE)
    for number in (1, 2, 3):
        waiting = proxy.ask(call(number, "write", A1, _meta={"progressToken": number}))
        assert rig.asked() in waiting["params"]["message"]
    proxy.send(cancellation(2))
    proxy.ask(request(4, "ping"))

    rig.answer("approve")

    replies = {}
    while len(replies) < 2:
        if "id" in (message := proxy.read()):
            replies[message["id"]] = text(message)
    assert replies == {1: "done", 3: "done"}
    assert (len(rig.heard_calls()), len(rig.events("tool.escalated"))) == (1, 1)
    assert b"could not be governed" not in proxy.communicate()[1]


def test_observing_applies_no_key(rig):
    proxy = rig.start(ALLOW, "--observe", *mapped(rig, KEYED), *rig.unruly)

    assert [text(proxy.ask(call(1, "write", given))) for given in (A1, A1, {})] == ["done"] * 3
    assert len(rig.heard_calls()) == 3
