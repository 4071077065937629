"""Codes that programs compare with, and values that are derived and then stored. These never change."""

import ast

import pytest
from platformdirs import user_data_path

from ledger import tool
from ledger._content.values import snapshot
from ledger._domain.claims import counter_id
from ledger._domain.ids import derived_id
from ledger._domain.policy_text import policy_id
from ledger._domain.text import label
from ledger._proof.home import Pin, Place, home_folder
from tests.support import ROOT

ERROR_CODES = """tool_id_missing tool_not_registered context_missing input_not_serializable input_invalid not_actionable
authorization_denied timed_out cancelled execution_failed output_not_serializable output_invalid idempotency_conflict
in_progress in_doubt input_unavailable server_unavailable deferred handed_over"""
REASONS = """granted not_granted no_policy policy_error approved replay rejected approval_expired call_cap_reached
rule_allowed approval_required rule_denied rule_error no_matching_rule confined reported_by_source"""
CONTENT_KEYS = "truncated head bytes sha256 arguments cwd"
"""Those that shop.py does not bring about."""


def test_every_code_is_still_in_the_source():
    """The tests of each feature show when a code is given. This keeps one from being renamed along with them."""
    trees = (ast.parse(file.read_text()) for file in ROOT.glob("ledger/**/*.py"))
    written = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}

    assert set(f"{ERROR_CODES} {REASONS} {CONTENT_KEYS}".split()) - written == set()


@pytest.mark.parametrize(
    ("derived", "value"),
    [
        (derived_id("purpose", "é", "b"), "8329be9f-82f7-89b1-8806-7cbfce58c0f8"),
        (counter_id("run"), "faf9dfbe-b758-8131-81d0-3aa302ad7e35"),
        (policy_id("digest"), "ceba2313-cd40-8976-87df-6a3e83e25055"),
        (label("a\nb"), "a\\nb"),
        (label("x" * 500)[-20:], "xxx…c38c2bf3055c516a"),
        (len(label("x" * 500)), 200),
        (
            tool(id="t", description="Pay.", input_schema={"type": "object"})(lambda **given: None)._spec.digest,
            "1d40036fb942bd6848c548ee04cf2b60",
        ),
    ],
)
def test_a_derived_value_is_as_it_was(derived, value):
    assert derived == value


def test_a_fingerprint_is_made_of_the_same_bytes():
    value = {"é": [1e16, 1e-7, 0.1, -0.0, 2**63, 1.0], "b": '\u2028\x7f\x1f☕"', "B": None}

    assert snapshot(value).canonical() == (
        '{"B":null,"b":"\u2028\x7f\\u001f☕\\"","é":[1e+16,1e-07,0.1,-0.0,9223372036854775808,1.0]}'.encode()
    )


def test_the_home_is_where_it_was_and_knows_a_place_by_the_same_names(ledger_home, monkeypatch):
    place = Place("/srv/shop/ledger.db")
    place.settle("first")
    place.pin("first", Pin(3, None))

    name = "4b69d9abbc26e6c9e48dcc2e31ac282982cb70a67cc4c0bbe897c90d5ee12a34"
    assert {file.name: file.read_text() for file in (ledger_home / "places").iterdir()} == {
        name: "first\n",
        f"{name}.copy": "first\n3\n",
    }
    monkeypatch.delenv("LEDGER_HOME")
    assert home_folder() == user_data_path("execution-ledger")
