"""A JSON Schema's numbers mean what their text says."""

import decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger import Ledger, tool
from ledger._content.values import snapshot
from ledger._tools.contracts import BreachError, SchemaContract
from tests.support import AllowAll

CENTS = {"type": "number", "multipleOf": 0.01}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def meets(schema, value):
    try:
        SchemaContract(schema).check(value, snapshot(value))
    except BreachError:
        return False
    return True


def test_a_price_passes_as_input_and_as_output_and_the_tool_gets_a_float(sqlite_path):
    @tool(input_schema={"properties": {"amount": CENTS}}, output_schema=CENTS)
    def refund(amount):
        return amount

    with Ledger(sqlite_path, tools=[refund], policy=AllowAll()) as ledger, ledger.run(agent="a", task="t") as run:
        paid, refused = (run.execute("refund", {"amount": amount}) for amount in (19.99, 19.995))

    assert (paid.status, paid.output, type(paid.output)) == ("succeeded", 19.99, float)
    assert refused.error.message == "amount: does not meet multipleOf: 0.01"


@given(st.integers(-(10**14), 10**14))
def test_whole_cents_are_multiples_of_a_cent_and_nothing_between_them_is(cents):
    assert meets(CENTS, cents / 100)
    assert not meets(CENTS, float(f"{cents // 10}5e-3"))


@pytest.mark.parametrize(
    ("schema", "value", "met"),
    [
        ({**DRAFT_7, **CENTS, "type": ["number", "array"], "items": {"$ref": "#"}}, [[19.99]], True),
        ({"items": {**DRAFT_7, **CENTS}}, [0.07], True),
        ({"$schema": "http://json-schema.org/draft-03/schema#", "divisibleBy": 0.1}, 0.3, True),
        ({"not": CENTS}, 19.99, False),
        ({"multipleOf": 5e-324}, 1e308, True),
        ({"multipleOf": 0.123456789}, 1e308, False),
        ({"multipleOf": 2}, 4.5, False),
        ({"type": "integer"}, 3.0, True),
        ({"type": "integer"}, 3.5, False),
        ({"enum": [0.1], "minimum": 0.1, "maximum": 0.1}, 0.1, True),
        ({"exclusiveMinimum": 0.1}, 0.1, False),
        ({"uniqueItems": True}, [0.5, "a", 0.5], False),
    ],
)
def test_numbers_are_exact_wherever_the_schema_has_them_and_whatever_the_callers_precision(schema, value, met):
    with decimal.localcontext(prec=2):
        assert meets(schema, value) is met
