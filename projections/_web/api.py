"""For programs: the same JSON as the commands' `--json`, and Prometheus's text."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import projections
from ledger import _clock as clock
from ledger._store import Store
from projections._diff.build import diff
from projections._events import fields
from projections._oversight import approvals, doubts
from projections._query import ids
from projections._receipt.call_detail import call_detail
from projections._timeline.build import timeline
from projections._web.pages import METRIC_FILTERS, RUN_FILTERS
from projections._web.site import given, number, site_of


def as_response(value: Any, status: int = 200) -> Response:
    text = json.dumps(value, default=lambda model: BaseModel.model_dump(model, mode="json"))
    return Response(text, status, media_type="application/json")


def _route(path: str, read: Callable[[Store, Request], Any]) -> Route:
    return Route(f"/api{path}", lambda request: as_response(read(site_of(request).store, request)))


def _id(request: Request) -> str:
    return str(request.path_params["id"])


def _runs(store: Store, request: Request) -> Any:
    return projections.runs(store, **given(request, *RUN_FILTERS, "before"), limit=number(request, "limit", 0) or None)


def _events(store: Store, request: Request) -> Any:
    return list(map(fields, projections.events(store, run=_id(request), after=number(request, "after", 0))))


def _call(store: Store, request: Request) -> Any:
    return call_detail(store.call(ids.resolve(store, _id(request), "action")), clock.now())


def prometheus(request: Request) -> Response:
    found = projections.metrics(site_of(request).store, **given(request, *METRIC_FILTERS))
    return Response(found.prometheus(), media_type="text/plain; version=0.0.4; charset=utf-8")


ROUTES = [
    _route("/runs", _runs),
    _route("/runs/{id}", lambda store, request: projections.receipt(store, _id(request))),
    _route("/runs/{id}/timeline", lambda store, request: timeline(store, _id(request))),
    _route("/runs/{id}/diff", lambda store, request: diff(store, _id(request), **given(request, "other"))),
    _route("/runs/{id}/events", _events),
    _route("/chain/{id}", lambda store, request: projections.chain(store, _id(request))),
    _route("/calls/{id}", _call),
    _route("/approvals", lambda store, request: approvals(store, **given(request, "agent"))),
    _route("/doubts", lambda store, request: doubts(store, **given(request, "agent"))),
    _route("/metrics", lambda store, request: projections.metrics(store, **given(request, *METRIC_FILTERS))),
    _route("/pulse", lambda _, request: site_of(request).pulse()),
    Route("/metrics", prometheus),
]
