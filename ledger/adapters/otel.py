"""Spans and metrics by OpenTelemetry's GenAI conventions: `Ledger(..., observers=[OpenTelemetryObserver()])`."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ledger._domain.action import ActionCompleted, ActionFailed, ActionStarted
from ledger._domain.event import Event
from ledger._domain.invocation import ToolDecision, ToolEscalated, ToolEvent, ToolOutcome, ToolReplayed
from ledger._domain.run import RunFinished, RunStarted
from ledger._domain.times import moment
from ledger._errors import MissingExtraError
from ledger._gate.journal import Observer

try:
    from opentelemetry import context, metrics, trace
except ImportError as error:
    raise MissingExtraError("The OpenTelemetry observer", "otel") from error

__all__ = ["OpenTelemetryObserver"]

_SCOPE = "execution-ledger"
_MOST_OPEN = 10_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
class _Open:
    span: trace.Span
    began: int
    labels: dict[str, str]
    """Its few-valued attributes, which are also those of its metrics."""
    calls: int = 0


class _Table:
    """The spans that have not ended. The end of a run or a call may come in another process, or never."""

    def __init__(self) -> None:
        self._open: OrderedDict[str, _Open] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, key: str, entry: _Open) -> None:
        with self._lock:
            self._open[key] = entry
            oldest = self._open.popitem(last=False)[1] if len(self._open) > _MOST_OPEN else None
        if oldest:
            _give_up(oldest)

    def get(self, key: str | None) -> _Open | None:
        with self._lock:
            if key is None or key not in self._open:
                return None
            self._open.move_to_end(key)
            return self._open[key]

    def pop(self, key: str) -> _Open | None:
        with self._lock:
            return self._open.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            entries, self._open = self._open.values(), OrderedDict()
        for entry in entries:
            _give_up(entry)


class OpenTelemetryObserver(Observer):
    """An `invoke_agent` span for each run and an `execute_tool` span for each call, on the global providers by default.

    They hold ids and codes only. With `content`, they also hold each call's input and output, redacted as stored.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        content: bool = False,
    ) -> None:
        self._tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
        self._content = content
        self._runs, self._calls = _Table(), _Table()
        meter = metrics.get_meter(_SCOPE, meter_provider=meter_provider)

        def histogram(name: str, unit: str, description: str, first: float, buckets: int) -> metrics.Histogram:
            bounds = [first * 2**step for step in range(buckets)]
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=bounds)

        self._call_seconds = histogram("gen_ai.execute_tool.duration", "s", "How long a tool call took.", 0.01, 14)
        self._run_seconds = histogram("gen_ai.invoke_agent.duration", "s", "How long a run took.", 0.1, 13)
        self._run_calls = histogram("gen_ai.invoke_agent.tool_calls", "{tool_call}", "Tool calls in a run.", 1, 8)

    def close(self) -> None:
        """End the spans that are still open, such as a paused run's, so that they are exported before an exit."""
        self._calls.clear()
        self._runs.clear()

    def on_run_event(self, event: Any) -> None:
        if isinstance(event, RunStarted) and event.provenance != "imported":
            details = {"gen_ai.agent.version": event.agent_version, "ledger.parent_run_id": event.parent_run_id}
            parent = self._calls.get(event.parent_action_id) or self._runs.get(event.parent_run_id)
            labels = {"gen_ai.agent.name": event.agent}
            self._runs.add(event.run_id, self._start("invoke_agent", event.agent, event, parent, labels, details))
        elif isinstance(event, RunFinished) and (run := self._runs.pop(event.run_id)):
            self._run_calls.record(run.calls, run.labels)
            _end(run, event, event.status, None if event.status == "completed" else event.status, self._run_seconds)

    def on_action_event(self, event: Any) -> None:
        if isinstance(event, ActionStarted) and event.tool_id is not None and event.provenance != "imported":
            details = {
                "gen_ai.tool.call.id": event.tool_call_id,
                "ledger.action_class": event.action_class,
                "gen_ai.tool.call.arguments": self._shown(event, "arguments") or self._shown(event, "input"),
            }
            self._start_call(event, event.tool_id, details)
            if run := self._runs.get(event.run_id):
                run.calls += 1
        elif isinstance(event, ActionCompleted | ActionFailed) and (call := self._calls.pop(event.action_id)):
            status, code = (event.status, event.error_code) if isinstance(event, ActionFailed) else ("succeeded", None)
            if code == "tool_not_registered":  # A model can make up names without end, and each would be a series.
                call.labels["gen_ai.tool.name"] = "_OTHER"
            _end(call, event, status, code, self._call_seconds)

    def on_tool_event(self, event: Any) -> None:
        call = self._calls.get(event.action_id)
        if call is None and isinstance(event, ToolDecision) and event.decision_id:
            # It waited for approval, perhaps in another process.
            call = self._start_call(event, event.tool_id, {})
        if call is None:
            return
        call.span.set_attributes(_present({"ledger.invocation_id": event.invocation_id, **self._facts(event)}))
        if isinstance(event, ToolEscalated):
            # The answer may take days, so the wait belongs to no span.
            self._calls.pop(event.action_id)
            _end(call, event, "pending", None, None)

    def _facts(self, event: ToolEvent) -> dict[str, Any]:
        if isinstance(event, ToolDecision):
            decision = event.type.removeprefix("tool.").replace("authorized", "allowed")
            return {
                "ledger.policy_decision_id": event.decision_id,
                "ledger.decision": "escalated" if event.reason == "approved" else decision,
                "ledger.reason": event.reason,
                "ledger.rule": event.rule,
            }
        if isinstance(event, ToolOutcome):
            return {"ledger.effect": event.effect, "gen_ai.tool.call.result": self._shown(event, "output")}
        return {"ledger.replay_of": event.replay_of} if isinstance(event, ToolReplayed) else {}

    def _shown(self, event: Event, key: str) -> Any:
        return event.said(key) if self._content else None

    def _start_call(self, event: ActionStarted | ToolEvent, tool_id: str, details: dict[str, Any]) -> _Open:
        run = self._runs.get(event.run_id)
        labels = {"gen_ai.tool.name": tool_id, **(run.labels if run else {})}
        call = self._start(
            "execute_tool", tool_id, event, run, labels, {"ledger.action_id": event.action_id, **details}
        )
        self._calls.add(event.action_id, call)
        return call

    def _start(
        self, operation: str, name: str, event: Event, parent: _Open | None, labels: dict[str, str], details: Any
    ) -> _Open:
        above, links = _place(event, parent)
        attributes = _present({"gen_ai.operation.name": operation, "ledger.run_id": event.run_id, **labels, **details})
        began = _nanoseconds(event)
        span = self._tracer.start_span(
            f"{operation} {name}".strip(), above, attributes=attributes, links=links, start_time=began
        )
        return _Open(span, began, labels)


def _place(event: Event, parent: _Open | None) -> tuple[context.Context | None, list[trace.Link]]:
    """Under our span for the run or launching call, with a link to the span that the record names; else under that."""
    named = active = trace.get_current_span().get_span_context()
    trace_id, span_id = getattr(event, "trace_id", None), getattr(event, "span_id", None)
    if trace_id and span_id and int(span_id, 16) != active.span_id:  # It came with the call, as through MCP.
        named = trace.SpanContext(int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
    if parent:
        return trace.set_span_in_context(parent.span), [trace.Link(named)] if named.is_valid else []
    return None if named is active else trace.set_span_in_context(trace.NonRecordingSpan(named)), []


def _end(entry: _Open, event: Event, status: str, error: str | None, seconds: metrics.Histogram | None) -> None:
    ended, failure = max(_nanoseconds(event), entry.began), _present({"error.type": error})
    entry.span.set_attributes({"ledger.status": status, **failure})
    if error:
        entry.span.set_status(trace.StatusCode.ERROR)
    entry.span.end(ended)
    if seconds:
        seconds.record((ended - entry.began) / 1e9, {**entry.labels, **failure})


def _give_up(entry: _Open) -> None:
    entry.span.set_attribute("ledger.status", "unknown")
    entry.span.end()


def _nanoseconds(event: Event) -> int:
    return (moment(event.timestamp) - _EPOCH) // timedelta(microseconds=1) * 1000


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
