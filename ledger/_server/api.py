"""For programs: the same JSON as the commands' `--json`, and Prometheus's text."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

import projections
from ledger import _clock as clock
from ledger._server.routing import METRIC_FILTERS, RUN_FILTERS, Endpoint, given, number
from ledger._server.site import site_of
from ledger._store import Store
from projections._events import fields
from projections._query import ids
from projections._receipt.call_detail import call_detail


def as_response(value: Any, status: int = 200) -> Response:
    text = json.dumps(value, default=lambda model: BaseModel.model_dump(model, mode="json"))
    return Response(text, status, media_type="application/json")


def _json(path: str, read: Callable[..., Any], *parameters: str) -> Endpoint:
    """`read` gets the store, the id in the path if there is one, and the parameters by name."""

    def handler(request: Request) -> Response:
        return as_response(read(site_of(request).store, *request.path_params.values(), **given(request)))

    return Endpoint(path, handler, *parameters)


def _runs(store: Store, **filters: Any) -> Any:
    filters["limit"] = number(filters, "limit", 0) or None
    return projections.runs(store, **filters)


def _events(store: Store, run: str, **bounds: str) -> Any:
    found = projections.events(store, run=run, after=number(bounds, "after", 0))
    return list(map(fields, islice(found, number(bounds, "limit", 0) or None)))


def _call(store: Store, action: str) -> Any:
    return call_detail(store.action(ids.resolve(store, action, "action")), clock.now())


def _prometheus(request: Request) -> Response:
    site = site_of(request)
    found = projections.metrics(site.store, **given(request))
    return Response(found.prometheus() + site.vitals(), media_type="text/plain; version=0.0.4; charset=utf-8")


ROUTES = [
    _json("/api/runs", _runs, *RUN_FILTERS, "before", "limit"),
    _json("/api/runs/{run}", projections.receipt),
    _json("/api/runs/{run}/timeline", projections.timeline),
    _json("/api/runs/{run}/diff", projections.diff, "other"),
    _json("/api/runs/{run}/events", _events, "after", "limit"),
    _json("/api/chain/{id}", projections.chain),
    _json("/api/calls/{action}", _call),
    _json("/api/approvals", projections.approvals, "agent"),
    _json("/api/approvals/sessions", projections.session_approvals, "agent"),
    _json("/api/doubts", projections.doubts, "agent"),
    _json("/api/metrics", projections.metrics, *METRIC_FILTERS),
    Endpoint("/metrics", _prometheus, *METRIC_FILTERS),
    Endpoint("/_pulse", lambda request: as_response(site_of(request).pulse())),
]
