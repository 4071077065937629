"""`POST /v1/traces`: however a trace is cut into batches, the record is that of importing it whole."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from ledger import Ledger, import_logs
from ledger import _clock as clock
from ledger._domain.times import shifted
from ledger._importers import collecting
from ledger._server.v1 import traces
from projections import verify
from tests.importers.samples import save, span
from tests.server.http_client import Client, new_id, shared_server, story
from tests.support import stored_bytes
from tests.support.serving import InThread

SECRET = "plum-orchard-77"
PROTOBUF, JSON = ({"Content-Type": f"application/{form}"} for form in ("x-protobuf", "json"))


def tool(name, arguments, result):
    told = {"name": name, "call.arguments": json.dumps(arguments), "call.result": result}
    return {"gen_ai.operation.name": "execute_tool", **{f"gen_ai.tool.{key}": value for key, value in told.items()}}


def agent_named(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def chat(request, reply):
    said = [{"role": "user", "parts": [{"type": "text", "content": request}]}]
    return {"gen_ai.input.messages": json.dumps(said), "llm.output_messages.0.message.content": reply}


# In the order that they end. The sub-agent's spans are told from the root's only by the spans above them.
SPANS = [
    span(3, 2, chat(f"Refund order 7, password={SECRET}", "Sign in first")),
    span(4, 2, tool("sign_in", {"password": SECRET}, f"welcome, {SECRET}")),
    span(7, 6, chat("Find order 7", "Look it up")),
    span(8, 6, tool("get_order", {"order": 7}, "no such order"), status={"code": 2}),
    span(6, 5, agent_named("finder")),
    span(5, 2, tool("delegate", {}, "not found")),
    span(2, 1, agent_named("support")),
    span(1, 0, {"http.route": "/chat"}),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_server(tmp_path_factory) as server:
        yield server
        assert server.verified()


@pytest.fixture
def name():
    return f"agent-{new_id()[:8]}"


@pytest.fixture
def client(server, name):
    with Client(server, name) as client:
        yield client


@pytest.fixture
def whole(tmp_path):
    with Ledger(tmp_path / "whole.db") as ledger:
        import_logs(ledger, save(tmp_path / "trace.jsonl", SPANS))
        return without_sources(story(ledger._store))


def without_sources(events):
    return [{**one, "content": {**(one["content"] or {}), "source": None}} for one in events]


def export(client, *batch):
    body = {"resourceSpans": [resource for one in batch for resource in one["resourceSpans"]]}
    assert client.ask("POST", "traces", body) == {}


def calls_by_agent(events):
    agents = {one["run_id"]: one["agent"] for one in events if one["type"] == "run.started"}
    return sorted((agents[one["run_id"]], one["tool_id"]) for one in events if one["type"] == "action.started")


def later(monkeypatch, server, seconds):
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: shifted(now(), seconds))
    traces.sweep(server.service)


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_a_stock_exporter_that_sends_each_span_as_it_ends(server, name, compression):
    headers, provider = {"Authorization": f"Bearer {server.token(name)}"}, TracerProvider()
    exporter = OTLPSpanExporter(f"{server.url}v1/traces", headers=headers, compression=compression)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    within = provider.get_tracer("test").start_as_current_span

    with within("agent", attributes=agent_named("support") | chat("Refund order 7", "Done")) as root:
        with within("tool", attributes=tool("refund", {"order": 7}, "paid")):
            pass
        with pytest.raises(KeyError), within("tool", attributes=tool("notify", {}, "")):
            raise KeyError("no address")
    provider.shutdown()

    started, *_, finished = events = story(server.store, name)
    assert (started["agent"], started["content"]["task"]) == ("support", "Refund order 7")
    assert (started["trace_id"], finished["status"]) == (f"{root.context.trace_id:032x}", "completed")
    ends = [(one["type"], one["tool_id"]) for one in events if one["type"] in ("tool.succeeded", "tool.failed")]
    assert ends == [("tool.succeeded", "refund"), ("tool.failed", "notify")]


def test_batches_that_come_twice_and_to_different_servers_give_the_whole_record(location, whole):
    with InThread(location, None) as first, Client(first, "shop") as client:
        export(client, *SPANS[:4])
        export(client, *SPANS[:4])
        held = first.service.store.database.query("SELECT body FROM held_spans")
    assert len(held) == 4
    assert SECRET not in str(held)

    with InThread(location, None) as second:
        with Client(second, "shop") as client:
            for one in [*SPANS[4:], *SPANS]:
                export(client, one)
        assert without_sources(story(second.service.store, "shop")) == whole
        assert SECRET.encode() not in stored_bytes(second.service.ledger)
        assert "rder" not in str(second.service.store.database.query("SELECT body FROM held_spans"))
        second.service.ledger.seal()
    assert verify(location)


@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_and_at_once_each_call_is_in_its_own_run(server, client, name, whole, seed):
    shuffled = random.Random(seed).sample(SPANS * 2, 2 * len(SPANS))
    with ThreadPoolExecutor(1 + seed % 2 * 3) as pool:
        list(pool.map(lambda one: export(client, one), shuffled))

    events = story(server.store, name)

    assert calls_by_agent(events) == calls_by_agent(whole)
    for kind in ("run.finished", "tool.succeeded", "tool.failed"):
        assert sum(one["type"] == kind for one in events) == sum(one["type"] == kind for one in whole)
    assert [one["parent_action_id"] is not None for one in events if "parent_run_id" in one] == [True]


def test_a_trace_with_no_root_is_recorded_after_a_silence_and_can_still_end(server, client, name, monkeypatch):
    export(client, *SPANS[:-1])
    later(monkeypatch, server, collecting.QUIET_SECONDS - 60)
    assert story(server.store, name) == []

    later(monkeypatch, server, 61)
    before = story(server.store, name)
    export(client, SPANS[-1])

    assert calls_by_agent(before) == [("finder", "get_order"), ("support", "delegate"), ("support", "sign_in")]
    assert [(one["type"], one["run_id"]) for one in story(server.store, name)[len(before) :]] == [
        ("run.finished", "#0")
    ]


def test_a_gap_holds_a_trace_back_only_if_an_agents_span_lies_below_it(server, client, name, whole):
    export(client, *SPANS[:-2], SPANS[-1], span(20, 21, {"http.route": "/elsewhere"}))
    assert story(server.store, name) == []

    export(client, SPANS[-2])

    assert without_sources(story(server.store, name)) == whole


def test_outlines_are_dropped_and_the_trace_is_still_known(server, client, name, monkeypatch, tmp_path):
    export(client, *SPANS)
    before = story(server.store, name)

    later(monkeypatch, server, collecting.KEPT_SECONDS + 1)
    assert server.store.database.query("SELECT 1 FROM held_spans WHERE agent = ?", [name]) == []
    export(client, *SPANS)
    report = import_logs(server.ledger(name), save(tmp_path / "trace.jsonl", SPANS))

    assert (story(server.store, name), report.events) == (before, 0)


def test_another_agent_cannot_end_or_add_to_a_trace_by_its_ids(server, client, name, whole):
    export(client, *SPANS[:-1])
    with Client(server, f"other-{name}") as other:
        export(other, SPANS[-1], span(9, 1, tool("forged", {}, "")))
    assert story(server.store, name) == []

    export(client, SPANS[-1])

    assert without_sources(story(server.store, name)) == whole


def test_spans_that_are_each_others_parents_leave_a_readable_record(server, client, name, monkeypatch):
    ring = [agent_named("a"), tool("x", {}, ""), agent_named("b"), tool("y", {}, "")]
    export(client, *(span(number, number % 4 + 1, one) for number, one in enumerate(ring, 1)))

    later(monkeypatch, server, collecting.QUIET_SECONDS + 1)

    runs = [one.run_id for one in server.store.read(topics=["run.started"]) if one.agent.startswith(name)]
    assert runs
    assert all(map(server.store.lineage, runs))


def test_a_span_with_no_ids_is_a_partial_success(client):
    body = span(1, 0, tool("refund", {}, ""), traceId="nonsense")

    assert client.ask("POST", "traces", body)["partialSuccess"]["rejectedSpans"] == "1"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"", PROTOBUF, 200),
        (b"\xff\xff", PROTOBUF, 400),
        (b"[]", JSON, 400),
        (b"[" * 10**5, JSON, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415),
        (b"{}", JSON | {"Content-Encoding": "gzip"}, 400),
        (gzip.compress(b" " * (traces.LARGEST_BATCH + 1), mtime=0), PROTOBUF | {"Content-Encoding": "gzip"}, 413),
        (json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 20_001}]}]}), JSON, 413),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_is_a_status_in_the_requests_own_form(client, body, headers, status):
    answer = client.post("traces", content=body, headers=headers)

    is_protobuf = headers["Content-Type"] == PROTOBUF["Content-Type"]
    message = Status.FromString(answer.content).message if is_protobuf else answer.json()["message"]
    assert (answer.status_code, bool(message)) == (status, status != 200)
