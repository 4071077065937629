"""What people do: see what waits, and answer it. The name on each answer comes from the token."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response

from ledger._domain.approvals import Extent
from ledger._runtime.callers import caller
from ledger._server.roles import PEOPLE
from ledger._server.v1.routes import At, Id, Reply, RequestId, Shape, perform, reply, roles_of, route
from ledger._server.v1.runs import Reason
from ledger._server.v1.standing import Call, standing
from ledger._server.visit import Visit
from projections._oversight import Approval, InDoubt, approvals, doubts


class Consent(Reason):
    session: Extent | None = None
    """Also approve, for the rest of the session, the same `command` or all that the same `rule` asks about."""


class Finding(Shape):
    effect: Literal["applied", "none"]
    evidence: Any = None


class Inbox(Reply):
    approvals: list[Approval]
    doubts: list[InDoubt]
    more: bool
    """A list was cut at the limit."""


@route("GET", "/inbox", PEOPLE, response_model=Inbox)
async def read_inbox(at: At, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    """The calls that wait for approval, and those whose effect is in doubt, oldest first."""

    def read() -> Response:
        waiting, doubted = [one for one in approvals(at.store) if one.state == "waiting"], doubts(at.store)
        more = max(len(waiting), len(doubted)) > limit
        return reply(Inbox(approvals=waiting[:limit], doubts=doubted[:limit], more=more))

    return await caller().blocking(read)


@route("POST", "/calls/{call_id}/approve", roles_of("approve"), response_model=Call)
async def approve_call(at: At, call_id: Id, body: Consent | None = None, request_id: RequestId = None) -> Response:
    """Let a pending call run once. Its agent then resumes it."""
    return await _answer(at, "approve", call_id, body or Consent(), request_id)


@route("POST", "/calls/{call_id}/reject", roles_of("reject"), response_model=Call)
async def reject_call(at: At, call_id: Id, body: Reason | None = None, request_id: RequestId = None) -> Response:
    """Deny a pending call, or end an approval that was given for a session."""
    return await _answer(at, "reject", call_id, body or Reason(), request_id)


@route("POST", "/calls/{call_id}/resolve", roles_of("resolve"), response_model=Call)
async def resolve_call(at: At, call_id: Id, body: Finding, request_id: RequestId = None) -> Response:
    """Say what the effect of a call in doubt turned out to be."""
    return await _answer(at, "resolve", call_id, body, request_id)


async def _answer(at: Visit, operation: str, call_id: str, body: Shape, request_id: str | None) -> Response:
    request_id = request_id and f"{call_id} {request_id.lower()} {getattr(body, 'effect', '')}"
    await perform(at, operation, request_id, action_id=call_id, **vars(body))
    return await standing(at, call_id)
