"""Every route against every role. A route that is added without a row here fails."""

import re

import httpx
import pytest

from ledger._server import door, hooks, signing_in, v1
from ledger._server.operations import OPERATIONS
from tests.support import AllowAll
from tests.support.serving import InThread

ROLES = ("agent", "approver", "auditor", "admin")
NO_SUCH_ID = "01900000-0000-7000-8000-000000000000"


def gate(names):
    return [f"POST /v1/gate/{name}" for name in names.split()]


def get(paths):
    return [f"GET {path}" for path in paths.split()]


def post(paths):
    return [f"POST {path}" for path in paths.split()]


def read(names):
    return [f"POST /_read/{name}" for name in names.split()]


TABLE = {
    "stranger agent approver auditor admin": [
        *get("/healthz /readyz /v1/openapi.json /sign-in /sign-in/oidc /sign-in/oidc/callback"),
    ],
    "": post("/sign-in"),  # It goes by the token in its form.
    "agent approver auditor admin": [
        *gate("hello action lineage family run_events erasures"),
        *get("/v1/calls/{call_id}"),
    ],
    "agent approver admin": [*gate("cancel evaluate"), *post("/v1/runs/{run_id}/cancel")],
    "agent": [
        *gate("begin abandon settle withdraw unmet would_ask review reconciled watch trusts key_id last_hooked"),
        *gate("start finish renew cause explain goal move_step judge check report claim stream filed"),
        *gate("measured hooked_call converse"),
        "PUT /v1/runs/{run_id}",
        "PUT /v1/runs/{run_id}/calls/{call_id}",
        *post("/v1/runs/{run_id}/finish /v1/calls/{call_id}/resume /v1/calls/{call_id}/outcome"),
        *post("/v1/leases /v1/imports /v1/traces /v1/hooks/claude-code /v1/hooks/codex"),
    ],
    "approver auditor admin": [
        *get(
            "/ /runs /runs/{run} /runs/{run}/diff /calls/{action} /metrics/overview /inbox /metrics /_pulse /v1/inbox"
        ),
        *get("/runs/{run}/conversation /runs/{run}/changes"),
        *get("/search /files /metrics/patterns /metrics/versions /metrics/budgets /key"),
        *get("/api/runs /api/runs/{run} /api/runs/{run}/timeline /api/runs/{run}/diff /api/runs/{run}/events"),
        *get("/api/chain/{id} /api/calls/{action} /api/approvals /api/approvals/sessions /api/doubts /api/metrics"),
        *read("runs receipt chain metrics timeline touched diff conduct approvals session_approvals doubts head_of"),
        *read("stretch id_of of_family holds latest_seal public_keys policy_text budget_used measured_changes"),
        *read("retention"),
        *read("tools claims search secrets patterns lessons compare"),
        *post("/sign-out"),
    ],
    "approver admin": [
        *gate("approve reject resolve"),
        *post("/inbox/{action}/approve /inbox/{action}/reject /inbox/{action}/resolve"),
        *post("/v1/calls/{call_id}/approve /v1/calls/{call_id}/reject /v1/calls/{call_id}/resolve"),
    ],
    "auditor admin": [
        *get("/runs/{run}/bundle /runs/{run}/html /audit /audit/download"),
        *read("export episodes verify_with"),
    ],
    "agent admin": gate("add_subjects"),
    "admin": gate("hold retain erase seal tokens issue_token revoke_token"),
}
ROWS = {route: set(who.split()) for who, routes in TABLE.items() for route in routes}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(folder := tmp_path_factory.mktemp("roles")))
        patch.setattr("ledger._server.credentials.MOST_FAILURES", 10**6)
        with InThread(str(folder / "ledger.db"), AllowAll()) as served:
            yield served


def test_the_table_has_a_row_for_each_route(server):
    served = {f"{method} {route.path}" for route in signing_in.ROUTES for method in route.methods - {"HEAD"}}
    served |= {f"{route.method} {route.path}" for route in v1.ROUTES}
    served |= {*gate(" ".join(OPERATIONS)), *get(" ".join((*door.OPEN, *door.PROBES)))}
    served |= {f"POST {hooks.PATH}{vendor}" for vendor in ("claude-code", "codex")}
    paths = httpx.get(f"{server.url}v1/openapi.json", trust_env=False).json()["paths"]

    assert served == set(ROWS)
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} <= served


def test_each_route_answers_only_its_roles(server):
    """The requests are empty, so one that gets past the door is turned down for that, and not for who sent it."""
    callers = {
        "stranger": {},
        **{role: {"Authorization": f"Bearer {server.token(f'an-{role}', role)}"} for role in ROLES},
    }
    found = {}

    with httpx.Client(base_url=server.url, trust_env=False) as client:
        for route in ROWS:
            method, path = re.sub(r"\{\w+\}", NO_SUCH_ID, route).split()
            body = None if method == "GET" else b"[]"
            answers = {
                who: client.request(method, path, headers=headers, content=body) for who, headers in callers.items()
            }
            assert [answer.status_code for answer in answers.values() if answer.status_code >= 500] == [], route
            found[route] = {who for who, answer in answers.items() if answer.status_code not in (401, 403)}

    assert {route: who for route, who in found.items() if who != ROWS[route]} == {}
