"""OTLP over HTTP: an exporter's batches of spans, as protobuf or JSON."""

import asyncio
import gzip
import io
import zlib
from itertools import islice
from typing import Any

import orjson
from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from ledger._domain.actors import Actor
from ledger._errors import LedgerError
from ledger._gate.batch import Owner
from ledger._importers.collecting import Traces, overdue
from ledger._importers.exact import DECODER
from ledger._importers.formats.otlp import spans_in
from ledger._importers.formats.spans import Span
from ledger._importers.records import Record
from ledger._remote import wire
from ledger._server.door import RefusalError, body_of
from ledger._server.roles import AGENTS
from ledger._server.service import Service
from ledger._server.v1.routes import At, Refusal, as_bytes, route
from ledger._server.v1.turns import Turns
from ledger._server.visit import Visit
from ledger._store.held_spans import HeldSpans

LARGEST_BATCH = 16 * 1024**2
"""As sent, and also unpacked."""
MOST_SPANS = 20_000
SWEEP_SECONDS = 10
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_BYTES = {_PROTOBUF: {"schema": {"type": "string", "format": "binary"}}}
_BODIES = {_JSON: {"schema": {"type": "object"}}, **_BYTES}
_REFUSALS = {
    400: "It is not OTLP.",
    408: "The rest of the body did not come.",
    413: "The batch is too large.",
    415: "It is neither protobuf nor JSON, or is packed with something other than gzip.",
    503: "The server cannot record now. Send the batch again.",
}


def turns() -> Turns:
    return Turns("batches of spans", at_work=1, admitted=32, admitted_each=16)


@route(
    "POST",
    "/traces",
    AGENTS,
    LARGEST_BATCH,
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
    responses={
        200: {"description": "An `ExportTraceServiceResponse`.", "content": _BODIES},
        **{status: {"model": Refusal, "description": text, "content": _BYTES} for status, text in _REFUSALS.items()},
    },
)
async def export_traces(at: At, request: Request) -> Response:
    """Take an OTLP `ExportTraceServiceRequest`, which may be packed with gzip. The answer has the request's form."""
    batches: Turns = request.state.batches
    form = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    packing = request.headers.get("content-encoding", "identity").strip().lower()
    try:
        if form not in (_PROTOBUF, _JSON) or packing not in ("identity", "gzip"):
            raise RefusalError(415, f"send {_PROTOBUF} or {_JSON}, plain or packed with gzip")
        with batches.admitting(at.actor.name):
            body = await body_of(request.receive)
            async with batches.working:
                rejected = await asyncio.to_thread(_take, at, body, form, packing == "gzip")
    except RefusalError as refusal:
        return _refused(form, refusal.status, {"error": str(refusal), "kind": refusal.kind}, refusal.headers)
    except LedgerError as error:
        return _refused(form, *wire.refusal_of(error), {})
    answer = ExportTraceServiceResponse()
    if rejected:
        answer.partial_success.rejected_spans = rejected
        answer.partial_success.error_message = "a span needs a valid traceId and spanId"
    return as_bytes(answer.SerializeToString() if form == _PROTOBUF else orjson.dumps(MessageToDict(answer)), form)


def _refused(form: str, status: int, said: dict[str, str], headers: dict[str, str]) -> Response:
    """OTLP asks for a `Status`."""
    if form == _PROTOBUF:
        response = as_bytes(Status(message=said["error"]).SerializeToString(), form, status)
    else:
        response = as_bytes(orjson.dumps({**said, "message": said["error"]}), _JSON, status)
    response.headers.update({name.replace("_", "-"): text for name, text in headers.items()})
    return response


def _take(at: Visit, body: bytes, form: str, packed: bool) -> int:
    """How many spans were rejected."""
    try:
        found = list(islice(spans_in(Record(_parsed(_unpacked(body) if packed else body, form), 1)), MOST_SPANS + 1))
        if len(found) > MOST_SPANS:
            raise RefusalError(413, f"a batch may have at most {MOST_SPANS:,} spans")
        if spans := [span for span in found if isinstance(span, Span)]:
            _traces(at).take(spans)
    except RecursionError:
        raise RefusalError(400, "the body is nested too deeply") from None
    return len(found) - len(spans)


def _unpacked(body: bytes) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_BATCH + 1)
    except (OSError, EOFError, zlib.error):
        raise RefusalError(400, "the gzip data is damaged") from None
    if len(body) > LARGEST_BATCH:
        raise RefusalError(413, f"a batch may unpack to at most {LARGEST_BATCH // 1024**2} MiB")
    return body


def _parsed(body: bytes, form: str) -> Any:
    try:
        if form == _PROTOBUF:
            return MessageToDict(ExportTraceServiceRequest.FromString(body))
        if isinstance(value := DECODER.decode(body.decode()), dict) and isinstance(
            value.get("resourceSpans", []), list
        ):
            return value
    except (DecodeError, ValueError):
        pass
    raise RefusalError(400, f"the body is not an OTLP request in {form}")


def _traces(at: Visit) -> Traces:
    return Traces(at.service.ledger, at.tools, Owner(at.actor.name, at.blind))


def sweep(service: Service) -> None:
    """Any server may record a trace that another took."""
    held = HeldSpans(service.store.database)
    troubles = []
    for trace, agent in overdue(held) if held.exists else ():
        if service.stopping.is_set():
            break
        try:
            _traces(Visit(service, Actor(agent, "agent"))).give_up_on(trace)
        except Exception as error:  # One trace must not keep the others waiting.
            troubles.append(error)
    if troubles:
        raise troubles[0]
