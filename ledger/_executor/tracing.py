"""The ids of the active OpenTelemetry span, if the program uses OpenTelemetry."""

import sys


def current_span() -> tuple[str | None, str | None]:
    # If nobody has imported it, no span can be active.
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span().get_span_context() if hasattr(trace, "get_current_span") and trace else None
    return (f"{span.trace_id:032x}", f"{span.span_id:016x}") if span and span.is_valid else (None, None)
