"""The pages about many runs: metrics, patterns, versions and budgets."""

from collections import Counter
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

import projections
from ledger._server.routing import METRIC_FILTERS, Endpoint, given
from ledger._server.site import respond_slowly, site_of
from projections._extract import Extract, select
from projections._html.pictures import outcomes
from projections._index import consult
from projections._learning.lessons import learn
from projections._policy.spending import spending
from projections._query.labels import labels_in


def overview(request: Request) -> Response:
    def read() -> dict[str, Any]:
        found = projections.metrics(site_of(request).store, **filters)
        totals = sum(map(Counter, found.actions_by_agent.values()), Counter[str]())
        return {"metrics": found, "totals": totals, "chart": outcomes.draw(found), "costs": outcomes.draw_cost(found)}

    filters = given(request)
    return respond_slowly(request, "metrics.html", read)


def patterns(request: Request) -> Response:
    store, filters = site_of(request).store, given(request)
    filters.pop("page", None)

    def read() -> dict[str, Any]:
        found, lessons = learn(Extract(store, select(store, **filters)))
        # One tool's patterns are measured against only the runs that called it.
        return {"patterns": projections.patterns(store, **filters) if "tool" in filters else found, "lessons": lessons}

    return respond_slowly(request, "patterns.html", read, paged="patterns")


def versions(request: Request) -> Response:
    store, filters = site_of(request).store, given(request)
    by = filters.pop("by", "agent-version")

    def read() -> dict[str, Any]:
        labelled = consult([store], lambda indexes: labels_in(indexes[0]))
        labels = sorted({name for own in labelled.values() for name in own})
        ways = dict.fromkeys(["agent-version", "model", "agent", *labels, by])
        return {"comparison": projections.compare(store, by=by, **filters), "ways": list(ways)}

    return respond_slowly(request, "versions.html", read, by=by, ways=[by])


def budgets(request: Request) -> Response:
    site = site_of(request)
    return respond_slowly(request, "budgets.html", lambda: {"limits": spending(site.store, site.policy())})


ROUTES = [
    Endpoint("/metrics/overview", overview, *METRIC_FILTERS),
    Endpoint("/metrics/patterns", patterns, *METRIC_FILTERS, "page"),
    Endpoint("/metrics/versions", versions, "by", "agent", "since", "until"),
    Endpoint("/metrics/budgets", budgets),
]
