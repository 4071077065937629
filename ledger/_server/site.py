"""What the routes share: the store, and the frame of a page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ledger import Ledger
from ledger import _clock as clock
from ledger._policy.protocol import Policy
from ledger._server.guard import same
from ledger._server.recent_runs import RecentRuns
from ledger._server.roles import APPROVERS, AUDITORS
from ledger._server.routing import METRIC_FILTERS, given, may, number
from ledger._server.slow import SlowAnswers
from ledger._store import Store
from projections._bundle.unpacking import BundleStore
from projections._html.paging import page_of
from projections._html.rendering import render
from projections._inbox.following import OpenCalls

_PER_PAGE = 20


@dataclass
class Site:
    store: Store
    ledger: Ledger | None
    """None if nothing may be written."""
    vitals: Callable[[], str] = str
    """What a server adds to the metrics."""
    policy: Callable[[], Policy | None] = lambda: None
    """The one that a server has in force."""

    def __post_init__(self) -> None:
        self.recent, self.slow = RecentRuns(self.store), SlowAnswers(self.store)
        self.of_bundle = isinstance(self.store, BundleStore)
        self.open_calls = OpenCalls(self.store)

    def pulse(self) -> dict[str, int | None]:
        """What an open page asks for, to learn whether it is out of date. `doubts` is None until they are found."""
        head, asked, doubted, now = self.store.head(), self.open_calls.asked(), self.open_calls.doubted(), clock.now()
        return {
            "head": head,
            "waiting": sum(card.waits(now) for card in asked),
            "doubts": None if doubted is None else len(doubted),
            "erased": self.open_calls.erased,
        }


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def check_form(request: Request, fields: dict[str, str]) -> None:
    if (secret := request.state.csrf) is not None and not (secret and same(fields.get("csrf"), secret)):
        raise HTTPException(403, "this form did not come from the viewer as it runs now; reload the page and try again")


def live(page: Callable[[Request], Response]) -> Callable[[Request], Response]:
    """The head is noted before the page is read, so that the browser asks again if anything came in between."""

    def noted(request: Request) -> Response:
        request.state.head = site_of(request).store.head()
        return page(request)

    return noted


def respond(request: Request, template: str, *, status: int = 200, **context: Any) -> HTMLResponse:
    site, actor = site_of(request), request.state.actor

    def here(**changes: object) -> str:
        """This page, with these parameters changed. None removes one."""
        return "?" + urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})

    def narrowed(**more: str) -> str:
        """The query that takes this page's filters to another."""
        kept = {name: value for name in METRIC_FILTERS if (value := request.query_params.get(name))} | more
        return "?" * bool(kept) + urlencode(kept)

    context.update(
        exported=False,
        read_only=site.ledger is None or not may(actor, APPROVERS),
        may_export=may(actor, AUDITORS),
        actor=actor,
        csrf=request.state.csrf,
        head=getattr(request.state, "head", None) if status == 200 else None,
        query=dict(request.query_params),
        here=here,
        narrowed=narrowed,
        of_bundle=site.of_bundle,
    )
    return HTMLResponse(render(template, **context), status)


def respond_slowly(
    request: Request, template: str, read: Callable[[], dict[str, Any]], paged: str | None = None, **frame: Any
) -> HTMLResponse:
    """The template has what `read` gives only if it is `ready`. `as_of` is the time of an answer that is outdated.

    `paged` names a list in the answer to show a page at a time. All its pages share one answer.
    """
    query = tuple(pair for pair in request.query_params.multi_items() if pair[0] != "page")
    page = number(given(request), "page", 1)
    answer = site_of(request).slow.ask((template, query), read)
    frame |= answer.value if answer else {}
    if answer and paged:
        frame[paged] = page_of(frame[paged], page, _PER_PAGE)
    as_of = answer.time if answer and answer.outdated else None
    response = respond(request, template, ready=answer is not None, as_of=as_of, **frame)
    return response if answer else reloading(request, response)


def reloading(request: Request, response: HTMLResponse) -> HTMLResponse:
    response.headers["Refresh"] = f"1; url={_again(request)}"
    return response


def _again(request: Request) -> str:
    """A browser only scrolls to an address that it has and that holds a fragment, so that one differs each time."""
    query = dict(request.query_params)
    if at := query.get("at"):
        return f"?{urlencode(query | {'again': '0' if query.get('again') == '1' else '1'})}#at-{quote(at, safe='')}"
    return f"{quote(request.url.path)}{'?' * bool(query)}{urlencode(query)}"
