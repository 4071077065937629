"""The inbox, and the only routes that write."""

from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.actors import By, is_among
from ledger._domain.approvals import ApprovalRevoked, extension_id
from ledger._errors import ConfigurationError
from ledger._runtime import run_sync
from ledger._server.routing import ANSWERERS, Endpoint, form_of, given, number
from ledger._server.site import check_form, live, respond, site_of
from projections._html.paging import page_of
from projections._oversight import approvals, doubts, session_approvals
from projections._query import ids
from projections._receipt.call_detail import call_detail

_PER_PAGE = 20


@live
def inbox(request: Request) -> Response:
    store, query, answered = site_of(request).store, given(request), None
    actor = request.state.actor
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
        may_approve=lambda item: not actor or all(is_among(actor, named) for named in item.approvers),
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
    check_form(request, fields := await form_of(request))
    if not (by := request.state.actor or fields.get("by")):
        raise ConfigurationError("give your name: the record says who answered")
    action_id = await run_in_threadpool(_record, site.ledger, kind, request.path_params["action"], by, fields)
    return RedirectResponse(f"/inbox?answered={action_id}", 303)


def _record(ledger: Ledger, kind: str, action: str, by: By, fields: dict[str, Any]) -> str:
    # Only a whole id will do: "last" could name another call than the one that was read.
    action_id, gate, reason = ledger._store.action(action).id, ledger._local, fields.get("reason") or None
    if kind == "resolve":
        run_sync(gate.resolve(action_id, fields.get("effect", ""), by, fields.get("evidence") or None))
    elif kind == "approve":
        run_sync(gate.approve(action_id, by, reason, fields.get("session") or None))
    else:
        run_sync(gate.reject(action_id, by, reason))
    return action_id


ROUTES = [
    Endpoint("/inbox", inbox, "only", "answered", "page", "approved", "sessions", "doubts"),
    *(
        Endpoint(f"/inbox/{{action}}/{kind}", partial(_answer, kind), method="POST", roles=ANSWERERS)
        for kind in ("approve", "reject", "resolve")
    ),
]
