"""The pages that only read."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from tempfile import TemporaryFile
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

import projections
from ledger import _clock as clock
from ledger._errors import ConfigurationError, UnknownIdError
from ledger._proof.sealer import Sealer
from ledger._server.routing import EXPORTERS, METRIC_FILTERS, RUN_FILTERS, Endpoint, given, number
from ledger._server.site import live, respond, site_of
from ledger._server.troubles import troubles
from projections._bundle import write_bundle
from projections._diff.build import diff
from projections._diff.model import Diff, DiffRow
from projections._history.fold import RunStatus
from projections._html.call_view import call_view
from projections._html.paging import page_of
from projections._html.pictures import outcomes
from projections._html.run_view import MARKS, run_view
from projections._query import ids

_RUNS_PER_PAGE = 50
_DIFF_ROWS_PER_PAGE = 100
_CONTEXT = 2


@live
def run_list(request: Request) -> Response:
    filters = given(request)
    before = filters.pop("before", None)
    found = projections.runs(site_of(request).store, **filters, before=before, limit=_RUNS_PER_PAGE + 1)
    shown = found[:_RUNS_PER_PAGE]
    older = shown[-1].run_id if len(found) > len(shown) else None
    own, below = troubles(site_of(request).store, shown)
    return respond(
        request,
        "runs.html",
        runs=shown,
        own=own,
        below=below,
        older=older,
        filters=filters,
        statuses=get_args(RunStatus),
    )


@live
def run(request: Request) -> Response:
    store, show = site_of(request).store, given(request).get("show")
    if show not in (None, *MARKS):
        raise ConfigurationError(f"show must be one of {', '.join(MARKS)}")
    page = number(given(request), "page", 1)
    reading = site_of(request).recent.reading(ids.resolve(store, request.path_params["run"], "run"), clock.now())
    return respond(request, "run.html", **run_view(store, reading, show=show, page=page))


@live
def call(request: Request) -> Response:
    store = site_of(request).store
    return respond(
        request, "call.html", **call_view(store, ids.resolve(store, request.path_params["action"], "action"))
    )


def comparison(request: Request) -> Response:
    store, other = site_of(request).store, given(request).get("other")
    run_id = ids.resolve(store, request.path_params["run"], "run")
    try:
        found = diff(store, run_id, other=other)
    except UnknownIdError as error:
        return respond(request, "diff.html", status=404 if other else 200, run_id=run_id, diff=None, why=str(error))
    rows = page_of(list(_folded(found)), number(given(request), "page", 1), _DIFF_ROWS_PER_PAGE)
    return respond(request, "diff.html", run_id=run_id, diff=found, rows=rows)


def _folded(found: Diff) -> Iterator[tuple[int, DiffRow | None, int]]:
    """Each row with its index. The middle of a long equal stretch is None, with how many it stands for."""
    for equal, group in groupby(enumerate(found.rows), lambda pair: pair[1].kind == "same"):
        rows = [(index, row, 1) for index, row in group]
        if equal and (hidden := len(rows) - 2 * _CONTEXT) > 4:
            yield from (*rows[:_CONTEXT], (rows[_CONTEXT][0], None, hidden), *rows[-_CONTEXT:])
        else:
            yield from rows


def overview(request: Request) -> Response:
    found = projections.metrics(site_of(request).store, **given(request))
    return respond(request, "metrics.html", metrics=found, chart=outcomes.draw(found))


def bundle(request: Request) -> Response:
    """Made whole before the first byte is sent, so that a refusal is a page and never half a file."""
    store = site_of(request).store
    run_id = ids.resolve(store, request.path_params["run"], "run")
    Sealer(store).seal_for_bundle()
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        write_bundle(store, file, run_id=run_id)
        closer = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with closer:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 18), b"")

    headers = {"Content-Disposition": f'attachment; filename="{run_id}.bundle"', "Content-Length": str(file.tell())}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


ROUTES = [
    Endpoint("/", run_list, *RUN_FILTERS, "before"),
    Endpoint("/runs", run_list, *RUN_FILTERS, "before"),
    Endpoint("/runs/{run}", run, "show", "page"),
    Endpoint("/runs/{run}/diff", comparison, "other", "page"),
    Endpoint("/runs/{run}/bundle", bundle, roles=EXPORTERS),
    Endpoint("/calls/{action}", call),
    Endpoint("/metrics/overview", overview, *METRIC_FILTERS),
]
