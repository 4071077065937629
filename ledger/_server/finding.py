"""The pages that find things: the list of runs, a search, and all that touched a file."""

from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import Response

import projections
from ledger._domain.conversation import Role
from ledger._domain.result import Status
from ledger._server.routing import RUN_FILTERS, Endpoint, given, number
from ledger._server.site import live, respond_slowly, site_of
from ledger._server.troubles import troubles
from projections._history.fold import RunStatus

_PER_PAGE, _FIRST_HITS = 50, 8


@live
def run_list(request: Request) -> Response:
    store, filters = site_of(request).store, given(request)
    before = filters.pop("before", None)

    def read() -> dict[str, Any]:
        found = projections.runs(store, **filters, before=before, limit=_PER_PAGE + 1)
        shown, hits = found[:_PER_PAGE], []
        own, below = troubles(store, shown)
        if "search" in filters and not before:
            narrowed = {name: filters.get(name) for name in ("agent", "tool", "since", "until")}
            hits = projections.search(store, filters["search"], **narrowed, limit=_FIRST_HITS)
        older = shown[-1].run_id if len(found) > len(shown) else None
        return {"runs": shown, "own": own, "below": below, "older": older, "hits": hits}

    return respond_slowly(request, "runs.html", read, filters=filters, statuses=get_args(RunStatus))


def search(request: Request) -> Response:
    filters = given(request)
    text, before = filters.pop("q", None), number({"before": filters.pop("before", "")}, "before", 0)

    def read() -> dict[str, Any]:
        store = site_of(request).store
        hits = projections.search(store, text, **filters, before=before or None, limit=_PER_PAGE + 1) if text else []
        return {"hits": hits[:_PER_PAGE], "older": hits[_PER_PAGE - 1].position if hits[_PER_PAGE:] else None}

    return respond_slowly(request, "search.html", read, text=text, roles=get_args(Role), statuses=get_args(Status))


def file(request: Request) -> Response:
    filters = given(request)
    filters.pop("page", None)
    path = filters.pop("path", None)

    def read() -> dict[str, Any]:
        found = projections.touched(site_of(request).store, path, **filters) if path else None
        touches = sorted(found.touches if found else [], key=lambda one: (one.time or "", one.position), reverse=True)
        return {"found": found, "touches": touches}

    return respond_slowly(request, "file.html", read, paged="touches", path=path)


ROUTES = [
    Endpoint("/", run_list, *RUN_FILTERS, "before"),
    Endpoint("/runs", run_list, *RUN_FILTERS, "before"),
    Endpoint("/search", search, "q", "agent", "tool", "role", "status", "since", "until", "before"),
    Endpoint("/files", file, "path", "agent", "since", "until", "page"),
]
