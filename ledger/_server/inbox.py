"""The inbox, and the only routes that write."""

from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ledger import Ledger
from ledger import _clock as clock
from ledger._domain.actors import By, is_among
from ledger._errors import ConfigurationError, IllegalTransitionError
from ledger._runtime import run_sync
from ledger._server.roles import APPROVERS
from ledger._server.routing import Endpoint, form_of, given, number
from ledger._server.site import check_form, live, respond, site_of
from ledger._store import Store
from projections._html.paging import page_of
from projections._inbox.answers import NO_REASON, Answer, answers
from projections._inbox.cards import Card
from projections._inbox.choosing import KINDS, SORTS, Choice
from projections._oversight import MAY_STILL_RUN, may_still_run
from projections._query import ids
from projections._receipt.calls import answers_to, tool_call

_PER_PAGE, _DOUBTS_ON_TOP = 20, 5
_FEW = 3
"""Up to this many cards, none is folded."""
_CHOICES = ("q", "agent", "tool", "run", "kind", "sort")
_PAGERS = {"waiting": "page", "approved": "approved", "session": "sessions", "doubt": "doubts"}
_PLACE = ("only", *_CHOICES, *_PAGERS.values())
"""Where in the inbox a reader is."""
_NAME_COOKIE, _LONGEST_NAME = "ledger_name", 200


@live
def inbox(request: Request) -> Response:
    site, query, actor = site_of(request), given(request), request.state.actor
    store, chosen = site.store, {name: query[name] for name in _CHOICES if name in query}
    choice = Choice(**chosen | ({"run": ids.resolve(store, query["run"])} if "run" in query else {}))
    only = Card(store, ids.resolve(store, query["only"], "action")) if "only" in query else None
    asked, unsure = ([only], [only]) if only else (site.open_calls.asked(), site.open_calls.unsure())
    now = clock.now()
    every = {
        "doubt": [card for card in unsure or () if card.call.in_doubt(now)],
        "waiting": [card for card in asked if card.waits(now)],
        "approved": [card for card in asked if card.is_pending(now) and not card.waits(now)],
        "session": [card for card in asked if card.covers_session(now)],
    }
    found = {kind: choice.among(cards) for kind, cards in every.items()}
    sizes = dict.fromkeys(KINDS, _PER_PAGE) | ({"doubt": _DOUBTS_ON_TOP} if not choice.kind else {})
    shown = [kind for kind in KINDS if choice.kind in ("", kind)]
    answered = ids.resolve(store, query["answered"], "action") if "answered" in query else None
    decided = only.call.id if only and not (every["waiting"] or every["doubt"]) else None
    mistaken = [] if only else choice.among(card for card in unsure or () if answers_to(card.call).mistaken)
    return respond(
        request,
        "inbox.html",
        told=_told(store, action_id) if (action_id := answered or decided) else None,
        every=every,
        found=found,
        pages={kind: page_of(found[kind], number(query, _PAGERS[kind], 1), sizes[kind]) for kind in shown},
        choice=choice,
        filtered=any(name in query for name in ("q", "agent", "tool", "run")),
        looking=unsure is None,
        contradicted=[tool_call(card.call, now) for card in mistaken[:_PER_PAGE]],
        more_contradicted=len(mistaken[_PER_PAGE:]),
        unfolded=sum(len(found[kind]) for kind in shown if kind != "approved") <= _FEW,
        now=now,
        name=unquote(request.cookies.get(_NAME_COOKIE, ""))[:_LONGEST_NAME],
        back=urlencode({name: query[name] for name in _PLACE if name in query}),
        link=partial(_link, query),
        may_approve=lambda item: not actor or all(is_among(actor, named) for named in item.approvers),
        KINDS=KINDS,
        SORTS=SORTS,
        MAY_STILL_RUN=MAY_STILL_RUN,
    )


def _link(place: dict[str, Any], **changes: object) -> str:
    """Whatever it is given, this is an address of the inbox."""
    kept = {name: place[name] for name in _PLACE if name in place} | changes
    return f"/inbox?{urlencode({name: value for name, value in kept.items() if value})}".rstrip("?")


def _told(store: Store, action_id: str) -> dict[str, Any]:
    call, now = store.action(action_id), clock.now()
    row = tool_call(call, now)
    unstopped = row.status != "running" and may_still_run(call, now)
    return {"call": row, "answers": answers(store, call), "warning": MAY_STILL_RUN if unstopped else None}


async def _answer(kind: str, request: Request) -> Response:
    site, actor = site_of(request), request.state.actor
    if site.ledger is None:
        raise HTTPException(403, "this viewer is read-only, so nothing was recorded")
    check_form(request, fields := await form_of(request))
    if not (by := actor or fields.get("by")):
        raise ConfigurationError("give your name: the record says who answered")
    action, place = request.path_params["action"], dict(parse_qsl(fields.get("back", "")))
    response: Response
    if await run_in_threadpool(_record, site.ledger, kind, action, by, fields):
        response = RedirectResponse(_link(place, answered=action), 303)
    else:
        told = await run_in_threadpool(_told, site.store, action)
        response = respond(request, "inbox_too_late.html", status=409, told=told, back=_link(place))
    if not actor:
        name = quote(fields["by"][:_LONGEST_NAME], safe="", errors="replace")
        response.set_cookie(_NAME_COOKIE, name, path="/inbox", httponly=True, samesite="strict")
    return response


def _record(ledger: Ledger, kind: str, action: str, by: By, fields: dict[str, Any]) -> bool:
    """Whether this answer is on record, now or from before. False if another came first."""
    # Only a whole id will do: "last" could name another call than the one that was read.
    store, gate, reason = ledger._store, ledger._local, fields.get("reason") or None
    action_id = store.action(action).id
    try:
        if kind == "resolve":
            run_sync(gate.resolve(action_id, fields.get("effect", ""), by, fields.get("evidence") or None))
        elif kind == "approve":
            run_sync(gate.approve(action_id, by, reason, fields.get("session") or None))
        else:
            run_sync(gate.reject(action_id, by, reason))
    except IllegalTransitionError:
        call, now = store.action(action_id), clock.now()
        earlier = answers(store, call)
        if not earlier or (call.in_doubt(now) if kind == "resolve" else call.awaits_approval(now)):
            raise
        return _repeats(ledger, earlier[-1], kind, by, fields)
    return True


def _repeats(ledger: Ledger, last: Answer, kind: str, by: By, fields: dict[str, Any]) -> bool:
    """As after a double click."""
    signed, reason = partial(ledger._local.records.signed, by), fields.get("reason") or None
    if kind == "resolve":
        return last.is_same(("resolved",), fields.get("effect"), signed(evidence=fields.get("evidence") or None))
    if kind == "approve":
        return last.is_same(("approved",), fields.get("session") or None, signed(message=reason))
    return last.is_same(("rejected", "revoked"), None, signed(message=reason or NO_REASON))


ROUTES = [
    Endpoint("/inbox", inbox, "only", "answered", *_CHOICES, *_PAGERS.values()),
    *(
        Endpoint(f"/inbox/{{action}}/{kind}", partial(_answer, kind), method="POST", roles=APPROVERS)
        for kind in ("approve", "reject", "resolve")
    ),
]
