"""Schemathesis sends what our own document describes, and what it forbids."""

import os
import subprocess
import sys

import pytest

from ledger._server.v1.routes import UUID
from tests.server.http_client import Client, shared_server
from tests.support import AllowAll

# Some values that fit the document are refused for a cause that it cannot state, such as an id that is taken.
SETTINGS = """
hooks = "hooks.py"
checks.positive_data_acceptance.enabled = false
"""
# An id that it makes up names nothing, and would get no further than a 404.
HOOKS = """
import re, uuid, schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    begins = case.operation.label.startswith("PUT")
    known = {{"run_id": "{run}", "call_id": "{call}"}}
    if "calls" not in case.operation.path:
        known["run_id"] = str(uuid.uuid4()) if begins else "{spare}"
    elif begins:
        known["call_id"] = str(uuid.uuid4())
    for holder, ids in ((case.path_parameters, known), (case.body, {{"attempt_id": "{attempt}"}})):
        for name, given in holder.items() if isinstance(holder, dict) else ():
            if name in ids and isinstance(given, str) and re.fullmatch(r"{uuid}", given):
                holder[name] = ids[name]
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_server(tmp_path_factory) as server:
        server.service.enforce(AllowAll(), server.service.regime.tools)
        server.service.failures.too_many = lambda _: False  # It tries each route with no token too.
        yield server


@pytest.mark.parametrize("role", ["agent", "admin"])
def test_every_answer_is_as_the_document_says(server, role, tmp_path):
    with Client(server, "agent") as agent:
        call = agent.begin(run := agent.start(), {"tool": "note"})
        ids = {"run": run, "spare": agent.start(), "call": call["call_id"], "attempt": call["attempt_id"]}
    (tmp_path / "hooks.py").write_text(HOOKS.format(uuid=UUID, **ids))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    examples = os.environ.get("LEDGER_FUZZ_EXAMPLES", "12")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}v1/openapi.json", "--seed", "16"]
    command += ["--header", f"Authorization: Bearer {server.token(role, role)}", "--max-examples", examples]
    command += ["--phases", "coverage,fuzzing", "--generation-database", "none", "--suppress-health-check", "all"]
    before = server.store.head()

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert server.store.head() > before + (30 if role == "agent" else 0)
    assert server.verified()
