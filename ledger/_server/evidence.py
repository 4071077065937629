"""The auditor's page, and all that can be downloaded."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

import projections
from ledger._domain.timestamps import TIMESTAMPS
from ledger._errors import ConfigurationError
from ledger._proof.errors import NoKeyError
from ledger._proof.sealer import Sealer
from ledger._server.roles import AUDITORS
from ledger._server.routing import Endpoint, given
from ledger._server.site import respond_slowly, site_of
from projections._custody import holds, public_keys, retention
from projections._exports.exporting import Filters, export
from projections._query import ids


def audit(request: Request) -> Response:
    store, key = site_of(request).store, None
    with suppress(NoKeyError):
        key = public_keys(store).current
    facts: dict[str, Any] = {"stamp": store.latest(TIMESTAMPS), "holds": holds(store), "retention": retention(store)}
    return respond_slowly(request, "audit.html", lambda: {"verdict": projections.verify(store)}, key=key, **facts)


def of_period(request: Request) -> Response:
    filters = given(request)
    form, complete = filters.pop("format", "bundle"), bool(filters.pop("complete", ""))
    if form not in ("bundle", "xlsx"):
        raise ConfigurationError("format must be bundle or xlsx")
    name = "-".join(["ledger", *(filters[bound][:10] for bound in ("since", "until") if bound in filters)])
    return _download(request, form, name, Filters(**filters, complete=complete and form == "bundle"))


def of_run(request: Request) -> Response:
    run_id = ids.resolve(site_of(request).store, request.path_params["run"], "run")
    return _download(request, request.url.path.rpartition("/")[2], run_id, Filters(run_id))


def key(request: Request) -> Response:
    keys = public_keys(site_of(request).store).every
    return PlainTextResponse("".join(f"{one}\n" for one in keys), headers=_named("ledger.key"))


def _download(request: Request, form: str, name: str, filters: Filters) -> Response:
    """Made whole before the first byte is sent, so that a refusal is a page and never half a file."""
    store = site_of(request).store
    if form != "html" and not site_of(request).of_bundle:
        Sealer(store).seal_for_bundle()
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        export(store, form, filters, file)
        closer = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with closer:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 18), b"")

    headers = _named(f"{name}.{form}") | {"Content-Length": str(file.seek(0, 2))}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


def _named(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


ROUTES = [
    Endpoint("/audit", audit, roles=AUDITORS),
    Endpoint("/audit/download", of_period, "format", "agent", "since", "until", "complete", roles=AUDITORS),
    Endpoint("/runs/{run}/bundle", of_run, roles=AUDITORS),
    Endpoint("/runs/{run}/html", of_run, roles=AUDITORS),
    Endpoint("/key", key),
]
