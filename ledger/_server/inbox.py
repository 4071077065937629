"""The inbox, and the only routes that write."""

from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.approvals import ApprovalRevoked, extension_id
from ledger._errors import ConfigurationError
from ledger._server.guard import same
from ledger._server.routing import Endpoint, given, number
from ledger._server.site import live, respond, site_of
from projections._html.paging import page_of
from projections._oversight import approvals, doubts, session_approvals
from projections._query import ids
from projections._receipt.call_detail import call_detail

_PER_PAGE = 20


@live
def inbox(request: Request) -> Response:
    store, query, answered = site_of(request).store, given(request), None
    if action := query.get("answered"):
        answered = call_detail(store.action(ids.resolve(store, action, "action")), clock.now())
    only = ids.resolve(store, query["only"], "action") if "only" in query else None
    pending = [one for one in approvals(store) if only in (None, one.action_id)]
    doubted = [one for one in doubts(store) if only in (None, one.action_id)]
    standing = [one for one in session_approvals(store) if only in (None, one.action_id)]
    return respond(
        request,
        "inbox.html",
        answered=answered,
        revoked=answered and isinstance(store.latest(extension_id(answered.action_id)), ApprovalRevoked),
        sessions=page_of(standing, number(query, "sessions", 1), _PER_PAGE),
        waiting=page_of([one for one in pending if one.state == "waiting"], number(query, "page", 1), _PER_PAGE),
        approved=page_of([one for one in pending if one.state == "approved"], number(query, "approved", 1), _PER_PAGE),
        doubts=page_of(doubted, number(query, "doubts", 1), _PER_PAGE),
    )


async def _answer(kind: str, request: Request) -> Response:
    site = site_of(request)
    if site.ledger is None:
        raise HTTPException(403, "this viewer is read-only, so nothing was recorded")
    async with request.form(max_files=0, max_fields=8) as form:
        fields = {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}
    if not same(fields.get("csrf"), site.keys.csrf):
        raise HTTPException(
            403, "this form did not come from the viewer as it runs now; reload the inbox and try again"
        )
    if not fields.get("by"):
        raise ConfigurationError("give your name: the record says who answered")
    action_id = await run_in_threadpool(_record, site.ledger, kind, request.path_params["action"], fields)
    return RedirectResponse(f"/inbox?answered={action_id}", 303)


def _record(ledger: Ledger, kind: str, action: str, fields: dict[str, Any]) -> str:
    # Only a whole id will do: "last" could name another call than the one that was read.
    action_id, by = ledger._store.action(action).id, fields["by"]
    if kind == "resolve":
        ledger.resolve(action_id, effect=fields.get("effect", ""), by=by, evidence=fields.get("evidence") or None)
    elif kind == "approve":
        ledger.approve(action_id, by=by, reason=fields.get("reason") or None, session=fields.get("session") or None)
    else:
        ledger.reject(action_id, by=by, reason=fields.get("reason") or None)
    return action_id


ROUTES = [
    Endpoint("/inbox", inbox, "only", "answered", "page", "approved", "sessions", "doubts"),
    Endpoint("/inbox/{action}/approve", partial(_answer, "approve"), method="POST"),
    Endpoint("/inbox/{action}/reject", partial(_answer, "reject"), method="POST"),
    Endpoint("/inbox/{action}/resolve", partial(_answer, "resolve"), method="POST"),
]
