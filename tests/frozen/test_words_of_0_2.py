"""The codes, names and derived ids that release 0.2 added to those of test_words.py. These never change either."""

import ast

import pytest

from ledger._domain import actors, approvals, claims, hooked, lease, limits, retention, subjects, timestamps
from tests.support import ROOT

CODES = """watch_unavailable sandbox_unavailable cannot_undo paused runner_died limit_reached repeat_in_doubt
approver_not_named ledger.undo call.waiting call.in_doubt seal.broken"""
VARIABLES = "LEDGER_TOKEN LEDGER_ALLOW_HTTP LEDGER_OIDC_SECRET"


def test_every_code_and_variable_is_still_in_the_source():
    trees = (ast.parse(file.read_text()) for file in ROOT.glob("ledger/**/*.py"))
    written = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}

    assert set(f"{CODES} {VARIABLES}".split()) - written == set()


@pytest.mark.parametrize(
    ("derived", "value"),
    [
        (actors.TOKENS, "517678d2-49f3-8a1a-8f9d-726aeda94f3f"),
        (retention.RETENTION, "bd11616d-82a8-8ec1-80bd-c26e05f6826c"),
        (timestamps.TIMESTAMPS, "3227530e-905e-82cb-8ae3-367f8ef5ec25"),
        (approvals.extension_id("action"), "a19edda7-af20-8a34-84bb-bd0efab2b29e"),
        (lease.lease_id("run"), "d6b08a33-d0e1-8af1-8b6b-24d906fea0c2"),
        (limits.corrections_key("budget"), "180ee4a7-1c3c-829e-856e-d5e6c75477b0"),
        (subjects.addition_id("run", "key"), "d7b2f13a-d15c-8200-8035-e61cf3639d69"),
        (claims.readings_id("run"), "590ab07e-8560-8752-8f44-dd38db39c105"),
        (hooked.prompts_source("run"), "af729e59-0a01-8b5b-89f8-3bfc4d178702"),
        (hooked.launch_source("agent"), "5ea7d00e-1ca2-887f-8abb-2b28e06a340d"),
    ],
)
def test_a_derived_id_is_as_it_was(derived, value):
    assert derived == value


def test_the_fixture_keeps_its_name(scratch_ledger):
    assert type(scratch_ledger).__name__ == "ScratchLedger"
