"""The projections that a server runs for the commands, and for whom. `projections._query.served` is the other end."""

from collections.abc import Callable
from functools import cache, partial
from inspect import Parameter, isgeneratorfunction, signature, unwrap
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from starlette.requests import Request
from starlette.responses import Response

import projections
from ledger._errors import ConfigurationError
from ledger._proof.sealer import Sealer
from ledger._remote.reading import READ
from ledger._server.roles import AUDITORS, PEOPLE, Roles
from ledger._server.routing import Endpoint, body_of
from ledger._server.site import check_form, site_of
from ledger._server.streaming import Outlet, Streamed
from ledger._store import Store
from projections import _custody, _events, _verify
from projections._changes.listing import measured_changes
from projections._exports import choose
from projections._exports.exporting import export
from projections._policy import explanation
from projections._query import log
from projections._query.served import hints_of

_OFFERED: dict[Roles, tuple[Callable[..., Any], ...]] = {
    PEOPLE: (
        *(projections.runs, projections.receipt, projections.chain, projections.metrics, projections.timeline),
        *(
            projections.touched,
            projections.diff,
            projections.conduct,
            projections.tools,
            projections.claims,
            measured_changes,
        ),
        *(projections.search, projections.secrets, projections.patterns, projections.lessons, projections.compare),
        *(projections.approvals, projections.session_approvals, projections.doubts),
        *(log.head_of, log.stretch, log.id_of, _events.of_family),
        *(_custody.holds, _custody.retention, _custody.latest_seal, _custody.public_keys),
        *(explanation.policy_text, explanation.budget_used),
    ),
    AUDITORS: (export, projections.episodes, _verify.verify_with),
}


@cache
def _arguments(projection: Callable[..., Any]) -> type[BaseModel]:
    hints = hints_of(projection)
    fields: dict[str, Any] = {
        one.name: (hints[one.name], ... if one.default is Parameter.empty else one.default)
        for one in signature(projection).parameters.values()
        if one.name not in ("source", "file")
    }
    return create_model(projection.__name__, __config__=ConfigDict(extra="forbid"), **fields)


async def _read(projection: Callable[..., Any], request: Request) -> Response:
    check_form(request, {})
    return Streamed(partial(_run, projection, site_of(request).store, await body_of(request)))


def _run(projection: Callable[..., Any], store: Store, body: bytes, outlet: Outlet) -> None:
    try:
        arguments = vars(_arguments(projection).model_validate_json(body))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise ConfigurationError(f"{str(next(iter(first['loc']), 'the body'))[:200]}: {first['msg']}") from None
    if projection is export:
        arguments["file"] = outlet
        if choose(arguments["form"], None, arguments["filters"].flags).seals:
            Sealer(store).seal_for_bundle()
    answer = projection(store, **arguments)
    for value in answer if isgeneratorfunction(unwrap(projection)) else [answer]:
        outlet.give(value)


ROUTES = [
    Endpoint(READ + projection.__name__, partial(_read, projection), method="POST", roles=roles)
    for roles, listed in _OFFERED.items()
    for projection in listed
]
