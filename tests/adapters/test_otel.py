"""Spans and metrics, with the real SDK and its in-memory exporters."""

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import projections
from ledger import Rules, ToolContext
from ledger.adapters import otel
from ledger.adapters.otel import OpenTelemetryObserver
from tests.adapters import scenario
from tests.support import AskAlways


class Telemetry:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.traces, self.meters = (
            TracerProvider(shutdown_on_exit=False),
            MeterProvider([self.reader], shutdown_on_exit=False),
        )
        self.traces.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.traces.get_tracer("app")

    def observer(self, **options):
        return OpenTelemetryObserver(tracer_provider=self.traces, meter_provider=self.meters, **options)

    def spans(self, prefix=""):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(prefix)]

    def metrics(self):
        (resource,) = self.reader.get_metrics_data().resource_metrics
        return {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}


@pytest.fixture(params=["sqlite", "served"])
def location(sqlite_path):
    return sqlite_path


@pytest.fixture
def telemetry(caplog):
    yield Telemetry()
    # An observer's exception, like a bad attribute, is only logged.
    assert [record.message for record in caplog.get_records("call")] == []


@pytest.fixture
def receipt(telemetry, open_ledger, tmp_path):
    """Of the scenario, run under a span of the application's."""
    policy = Rules.load(scenario.policy_file(tmp_path))
    ledger = open_ledger(*scenario.functions([]), policy=policy, observers=[telemetry.observer()])
    with telemetry.tracer.start_as_current_span("request"), ledger.run(agent="clerk", task=scenario.TASK) as run:
        for number, (name, given) in enumerate(scenario.CALLS):
            result = run.execute(name, given, tool_call_id=f"call-{number}")
            if result.status == "pending":
                ledger.approve(result.action_id, by=scenario.APPROVER)
                ledger.resume(result.action_id)
    return projections.receipt(ledger, run.id)


def test_the_active_span_is_on_the_receipt(telemetry, receipt):
    request = telemetry.spans("request")[0].context

    ids = {(row.trace_id, row.span_id) for row in receipt.tools}

    assert ids == {(f"{request.trace_id:032x}", f"{request.span_id:016x}")}


def test_each_call_is_a_span_under_its_runs(telemetry, receipt):
    (request,), (run,), tools = map(telemetry.spans, ("request", "invoke_agent clerk", "execute_tool"))

    assert run.parent.span_id == request.context.span_id
    assert {(span.parent.span_id, span.kind) for span in tools} == {(run.context.span_id, SpanKind.INTERNAL)}
    assert {span.attributes["ledger.run_id"] for span in (run, *tools)} == {receipt.run_id}
    assert [(span.name, span.attributes["ledger.status"], span.attributes.get("error.type")) for span in tools] == [
        ("execute_tool read_note", "succeeded", None),
        ("execute_tool delete_note", "denied", "authorization_denied"),
        ("execute_tool publish_note", "pending", None),
        ("execute_tool publish_note", "succeeded", None),
        ("execute_tool archive_note", "failed", "execution_failed"),
    ]
    assert [span.status.status_code is StatusCode.ERROR for span in tools] == [False, True, False, False, True]


def test_spans_carry_the_ids_of_the_receipt(telemetry, receipt):
    spans = telemetry.spans("execute_tool")

    for row in receipt.tools:
        own = [span.attributes for span in spans if span.attributes["ledger.action_id"] == row.action_id]
        assert row.policy_decision_id in [attributes["ledger.policy_decision_id"] for attributes in own]
        assert own[-1]["ledger.decision"] == row.decision
        assert (own[0]["gen_ai.tool.call.id"], own[0]["gen_ai.operation.name"]) == (row.tool_call_id, "execute_tool")


def test_no_content_is_emitted_by_default(telemetry, receipt):
    emitted = "".join(span.to_json() for span in telemetry.spans()) + telemetry.reader.get_metrics_data().to_json()

    assert "read_note" in emitted
    assert [text for text in (".txt", scenario.TASK, scenario.APPROVER, "is full") if text in emitted] == []


def test_metrics_count_each_call_once(telemetry, receipt):
    metrics = telemetry.metrics()

    calls = metrics["gen_ai.execute_tool.duration"].data.data_points
    assert {(p.attributes["gen_ai.tool.name"], p.attributes.get("error.type"), p.count) for p in calls} == {
        ("read_note", None, 1),
        ("delete_note", "authorization_denied", 1),
        ("publish_note", None, 1),
        ("archive_note", "execution_failed", 1),
    }
    assert [point.sum for point in metrics["gen_ai.invoke_agent.tool_calls"].data.data_points] == [4]
    assert [dict(p.attributes) for p in metrics["gen_ai.invoke_agent.duration"].data.data_points] == [
        {"gen_ai.agent.name": "clerk"}
    ]


def test_units_and_buckets_are_those_of_the_conventions(telemetry, receipt):
    shapes = {name: (m.unit, m.data.data_points[0].explicit_bounds) for name, m in telemetry.metrics().items()}

    call_seconds = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92)
    run_seconds = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6)
    assert shapes == {
        "gen_ai.execute_tool.duration": ("s", call_seconds),
        "gen_ai.invoke_agent.duration": ("s", run_seconds),
        "gen_ai.invoke_agent.tool_calls": ("{tool_call}", (1, 2, 4, 8, 16, 32, 64, 128)),
    }


def test_content_is_opt_in_and_redacted(telemetry, open_ledger):
    def log_in(user: str, password: str) -> dict:
        return {"hello": user}

    with open_ledger(log_in, observers=[telemetry.observer(content=True)]).run(agent="clerk") as run:
        run.execute("log_in", {"user": "u1", "password": "hunter2-hunter2"})

    (span,) = telemetry.spans("execute_tool")
    assert span.attributes["gen_ai.tool.call.arguments"]["user"] == "u1"
    assert dict(span.attributes["gen_ai.tool.call.result"]) == {"hello": "u1"}
    assert "hunter2" not in span.to_json()


@pytest.mark.embedded("a sub-agent is named within its token")
def test_a_child_run_is_under_the_call_that_launched_it(telemetry, open_ledger):
    def delegate(context: ToolContext) -> None:
        ledger.run(agent="helper", parent=context).finish("failed")

    ledger = open_ledger(delegate, observers=[telemetry.observer()])
    with ledger.run(agent="clerk") as run:
        run.execute("delegate")

    (child,), (call,) = telemetry.spans("invoke_agent helper"), telemetry.spans("execute_tool")
    assert (child.parent.span_id, child.attributes["error.type"]) == (call.context.span_id, "failed")


def test_a_resume_elsewhere_has_a_span_with_the_same_action_id(telemetry, open_ledger):
    first = open_ledger(*scenario.functions([]), policy=AskAlways())
    waiting = first.run(agent="clerk").execute("read_note", {"path": "a"})
    second = open_ledger(*scenario.functions([]), policy=AskAlways(), observers=[telemetry.observer()])

    second.approve(waiting.action_id, by="reviewer")
    second.resume(waiting.action_id)

    (span,) = telemetry.spans()
    assert (span.attributes["ledger.action_id"], span.attributes["ledger.status"]) == (waiting.action_id, "succeeded")


def test_what_never_ends_is_given_up_and_not_kept(telemetry, open_ledger, monkeypatch):
    monkeypatch.setattr(otel, "_MOST_OPEN", 3)
    observer = telemetry.observer()
    ledger = open_ledger(*scenario.functions([]), policy=AskAlways(), observers=[observer])

    for _ in range(8):
        ledger.run(agent="clerk").execute("read_note", {"path": "a"})

    assert (len(telemetry.spans("invoke_agent")), len(telemetry.spans("execute_tool"))) == (5, 8)
    observer.close()
    assert [span.attributes["ledger.status"] for span in telemetry.spans("invoke_agent")] == ["unknown"] * 8


def test_made_up_tool_names_share_one_series(telemetry, open_ledger):
    with open_ledger(observers=[telemetry.observer()]).run(agent="clerk") as run:
        for number in range(3):
            run.execute(f"guess_{number}")

    (point,) = telemetry.metrics()["gen_ai.execute_tool.duration"].data.data_points
    assert (point.attributes["gen_ai.tool.name"], point.count) == ("_OTHER", 3)
