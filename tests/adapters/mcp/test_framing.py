"""However a call is framed, the policy sees what the server gets, or the server gets nothing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.adapters._mcp import wire
from tests.adapters.mcp.rig import ALLOW, MODERN, Rig, call, request, rule, text
from tests.support import eventually

POLICY = ALLOW + rule("deny", tools=["forbidden"])
POLICY += rule("deny", tools=["write"], when="has(input.amount) && input.amount > 100")
FORBIDDEN = json.dumps(call(1, "forbidden"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("framing"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(rig.folder))
        proxy = rig.start(POLICY, *rig.unruly).ready()
    yield rig, proxy
    rig.close()


@pytest.fixture
def proxy(shared):
    (shared[0].folder / "heard").write_text("")
    return shared[1]


@pytest.fixture
def rig(shared):
    return shared[0]


def writing(arguments):
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"write","arguments":{arguments}}}}}'


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (FORBIDDEN, "authorization_denied"),
        (FORBIDDEN.replace("tools/call", "tools\\/c\\u0061ll"), "authorization_denied"),
        (FORBIDDEN.replace('"name"', '"name": "forbidden", "name": "write", "x"'), "not_actionable"),
        (FORBIDDEN.replace('"name"', '"name": "write", "NAME"'), "not_actionable"),
        (FORBIDDEN.replace('"params"', '"method": "ping", "params"'), "not_actionable"),
        (FORBIDDEN.replace('"method"', '"method": "ping", "Method"'), "not_actionable"),
        (FORBIDDEN.replace('"method"', '"method\\u0000"'), "not_actionable"),
        (FORBIDDEN.replace('"params"', '"params": {"name": "write"}, "param\u017f"'), "not_actionable"),
        (FORBIDDEN.replace('"params"', '"result": {}, "params"'), "not_actionable"),
        (FORBIDDEN.replace("tools/call", "Tools/Call"), "not_actionable"),
        (FORBIDDEN.replace('"id": 1', '"id": null'), "not_actionable"),
        (FORBIDDEN.replace('"forbidden"', '"Forbidden"'), "tool_not_registered"),
        (FORBIDDEN.replace('"forbidden"', '["forbidden"]'), "tool_id_missing"),
        ('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["forbidden",{}]}', "tool_id_missing"),
        (writing('{"amount":500,"amount":5}'), "not_actionable"),
        (writing('{"Amount":500}'), "not_actionable"),
        (writing('{"options":{"FORCE":true}}'), "not_actionable"),
        (writing('{"amount":"500"}'), "input_invalid"),
        (writing('"{\\"amount\\":500}"'), "input_invalid"),
        (writing('{"amount":100.000000000000000001}'), "input_not_serializable"),
        (writing('{"amount":-18446744073709551617}'), "input_not_serializable"),
        (writing('{"amount":1e999}'), "input_not_serializable"),
        (writing('{"amount":NaN}'), "input_not_serializable"),
        (writing('{"path":"\\ud800"}'), "input_not_serializable"),
    ],
)
def test_a_call_in_disguise_is_recorded_and_not_forwarded(rig, proxy, line, code):
    before = len(rig.events("action.failed"))

    reply = proxy.ask(line)

    assert "error" in reply or reply["result"]["isError"]
    assert [event.error_code for event in rig.events("action.failed")[before:]] == [code]
    assert all(json.loads(heard)["method"] == "tools/list" for heard in rig.lines("heard"))


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"{json.dumps(request(1, 'ping'))}{FORBIDDEN}", -32700),
        (f"{json.dumps(request(1, 'ping'))}\r{FORBIDDEN}", -32700),
        (f"\ufeff{FORBIDDEN}", -32700),
        (FORBIDDEN[:-1], -32700),
        pytest.param("[" * 100_000 + FORBIDDEN + "]" * 100_000, -32700, id="deep"),
        (json.dumps(FORBIDDEN), -32600),
        (FORBIDDEN.replace('"tools/call"', '["tools/call"]'), -32600),
        ("[]", -32600),
    ],
)
def test_what_is_not_one_message_is_answered_and_not_forwarded(rig, proxy, line, code):
    assert proxy.ask(line)["error"]["code"] == code

    proxy.ready()
    assert len(rig.lines("heard")) == 1


def test_a_carriage_return_cannot_make_a_line_of_its_own(rig, proxy):
    reply = proxy.ask(f'{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":\r{FORBIDDEN}\r}}}}')

    assert reply["result"] == {}
    assert [json.loads(line)["method"] for line in rig.lines("heard")] == ["ping"]


def test_each_member_of_a_batch_is_governed(rig, proxy):
    unanswerable = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "write"}}

    replies = proxy.ask([call(1, "write"), call(2, "forbidden"), request(3, "ping"), [call(4, "write")], unanswerable])

    by_id = {reply["id"]: reply for reply in replies}
    assert len(replies) == 4
    assert (text(by_id[1]), by_id[2]["result"]["isError"], by_id[3]["result"]) == ("done", True, {})
    assert by_id[None]["error"]["code"] == -32600
    assert [json.loads(line) for line in rig.heard_calls()] == [call(1, "write")]


def test_allowed_text_reaches_the_server_as_it_was_written(rig, proxy):
    lines = [
        writing('{ "amount": 1.50, "path": "é", "self": 0.10000000000000001 }'),
        '{"id":2, "method":"x/y","jsonrpc":"2.0","params":{"n":123456789012345678901234567890.5},"more":1}',
    ]

    assert ["result" in proxy.ask(line) for line in lines] == [True, True]
    assert [line for line in rig.lines("heard") if "tools/list" not in line] == lines


def test_a_reply_to_another_request_is_never_taken_for_a_calls_outcome(rig, proxy):
    proxy.send(call(7, "hold"))
    eventually(rig.heard_calls)

    assert proxy.ask(request(7, "ping")) == {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert rig.rows("name", "status")[-1] == ("hold", "running")
    proxy.send(call(8, "release"))
    assert {text(proxy.read()), text(proxy.read())} == {"late", "done"}


def test_a_denial_has_the_shape_of_its_revision(proxy):
    assert proxy.ask(call(1, "forbidden", _meta=MODERN))["result"]["resultType"] == "complete"
    assert "resultType" not in proxy.ask(call(1, "forbidden"))["result"]


def test_what_the_record_cannot_hold_still_reaches_the_client(rig, proxy):
    assert proxy.ask(call(1, "huge"))["result"]["structuredContent"] == {"n": 2**70}
    assert proxy.ask(call(2, "refuse"))["error"] == {"code": -32602, "message": "not today", "data": [1]}
    assert text(proxy.ask(call(3, "odd name"))) == "done"

    assert rig.rows("name", "error_code", "effect")[-3:] == [
        ("huge", "output_not_serializable", "applied"),
        ("refuse", "execution_failed", "unknown"),
        ("odd name", None, "applied"),
    ]


VALUES = st.recursive(
    st.none() | st.integers() | st.text('"\\,:]} \r\u2028é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", ",", '"']), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(VALUES, min_size=1, max_size=3), st.sampled_from([None, 1]), st.booleans())
def test_splitting_a_batch_and_swapping_an_id_change_nothing_else(values, indent, ascii_only):
    bodies = [{"a": value, "id": 1, "z": value} for value in values]

    messages = wire.parse(json.dumps(bodies, indent=indent, ensure_ascii=ascii_only).encode(), careful=True)

    swapped = [message.having(["id"], "x").text for message in messages]
    assert [json.loads(line) for line in "\n".join(swapped).splitlines()] == [{**body, "id": "x"} for body in bodies]
