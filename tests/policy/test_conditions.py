from decimal import Decimal
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from ledger import ConfigurationError, Ledger, tool
from ledger._policy.condition import Condition
from tests.policy.files import ALLOW_ALL, load, request, rule, verdict


def when(decision, source, more=""):
    return rule(decision, f"when = '''{source} '''\n{more}")


class Order(BaseModel):
    total: int
    parent: "Order | None" = None


@tool
def refund(amount: Decimal, order: Order | None = None, notes: dict[str, Any] | None = None, currency: str = "EUR"):
    return "paid"


@tool
def greet(name: str):
    return "hello"


@pytest.mark.parametrize(
    "source", ["input.amount <= 100", "input.amount != 500", "input.amount == 5", "!(input.amount in [500, 600])"]
)
@pytest.mark.parametrize("given", [{}, {"amont": 5}, *({"amount": v} for v in (None, "5", True, [5], {"a": 5}))])
def test_a_field_that_is_missing_or_of_another_type_fails_closed(tmp_path, caplog, source, given):
    assert verdict(load(tmp_path, when("allow", source)), input={"amount": 5.0}) == "allow"
    assert verdict(load(tmp_path, when("allow", source)), input=given) == "deny"
    for decision in ("ask", "deny"):
        answer = load(tmp_path, ALLOW_ALL, when(decision, f"!({source})")).decide(request(input=given))
        assert (answer.verdict, answer.reason, answer.rule) == (decision, "rule_error", decision)
    assert not caplog.records


@pytest.mark.parametrize("source", ["input.n", "1", "input.n / 0 > 1", "[1][input.n] == 1", "[true] == [1]"])
def test_any_error_or_other_result_fails_closed(tmp_path, source):
    assert verdict(load(tmp_path, when("allow", source)), input={"n": 1}) == "deny"
    assert verdict(load(tmp_path, ALLOW_ALL, when("deny", source)), input={"n": 1}) == "deny"


@pytest.mark.parametrize(
    "source",
    [
        'input.none == null && input.text != null && "text" in input && !has(input.other)',
        r"""input.text == "a == \"b\" // c" && input.text != r'\' // a comment with == and " """ + "\n",
        'input.list.all(x, x != 3) && input.list.exists(x, x == 2.0) && input["list"] == [1, 2]',
        '(input.list[0] == 1 ? "a" : "b") in ["a", 1] && {"k": 1 == 1}["k"] && !(1 in [])',
        "1 + 1 == 2 == true && -1 != 1e0 && 0x10 == 16u && 1 < 2 != false",
        'type(input.text) == string && timestamp("2020-01-01T00:00:00Z") == timestamp("2020-01-01T01:00:00+01:00")',
        'agent == "coder" && tool == "tool" && action_class == "write" && surface == null && server == null',
        'target == "t" && targets == ["t"] && ancestors == [] && input.text.matches("^a") && b"a" == b"a"',
    ],
)
def test_ordinary_expressions_keep_their_meaning(tmp_path, source):
    given = {"none": None, "text": 'a == "b" // c', "list": [1, 2]}

    assert verdict(load(tmp_path, when("allow", source)), "t", input=given) == "allow"
    assert verdict(load(tmp_path, ALLOW_ALL, when("deny", f"!({source})")), "t", input=given) == "allow"


NUMBERS = st.sampled_from(["1", "2", "input.n", "input.n + 1", "-input.n", "size([1, 2])"])
TRUTHS = st.recursive(
    st.tuples(NUMBERS, st.sampled_from(["==", "!=", "<", ">="]), NUMBERS).map(" ".join)
    | NUMBERS.map("{} in [1, 3]".format),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} && {}", "{} || {}", "!({}) == ({})", "({}) ? ({}) : {}"]), inner, inner, inner
    ),
    max_leaves=9,
)


@given(TRUTHS, st.integers(0, 3))
def test_strict_equality_agrees_with_the_library_where_types_match(source, n):
    import cel

    assert Condition(source).holds(request(input={"n": n}), allowing=True) == cel.evaluate(source, {"input": {"n": n}})


def test_a_condition_sees_the_validated_input_and_never_a_rounded_decimal(tmp_path, open_ledger):
    rules = load(tmp_path, when("allow", 'input.amount <= 100 && input.currency == "EUR"'))
    run = open_ledger(refund, policy=rules).run(agent="a")
    amounts = ["99.99", 100, "500", "100.00000000000000000001"]

    statuses = [run.execute("refund", {"amount": amount}).status for amount in amounts]

    assert statuses == ["succeeded", "succeeded", "denied", "denied"]


def test_every_target_must_pass_to_allow_and_one_is_enough_to_deny(tmp_path):
    allowing = load(tmp_path, when("allow", 'target.startsWith("src/")'))
    denying = load(tmp_path, ALLOW_ALL, when("deny", 'target.startsWith("/etc/")'))

    for rules in (allowing, denying):
        assert verdict(rules, "src/a", "src/b") == "allow"
        assert [verdict(rules, "src/a", "/etc/b"), verdict(rules)] == ["deny", "deny"]


def test_a_failure_quotes_nothing_of_the_input(tmp_path):
    rules = load(tmp_path, when("deny", '{"a": true}[input.key]'), when("ask", "int(input.key) > 1"))

    assert "hunter2" not in rules.decide(request(input={"key": "hunter2"})).message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (when("allow", "input.amont <= 1", 'tools = ["refund"]'), "no field 'amont'; did you mean 'amount'?"),
        (when("allow", 'input["amont"] <= 1'), "no field 'amont'"),
        (when("deny", "has(input.amont)", 'tools = ["ref*"]'), "did you mean 'amount'?"),
        (when("deny", "input.order.parent.totl > 1", 'tools = ["refund"]'), "did you mean 'total'?"),
        (when("deny", "input.currency.code == 1", 'tools = ["refund"]'), "no field 'code'"),
        (when("deny", "input.amount > 1"), "'greet' has no field 'amount'; narrow `tools`"),
        (when("allow", "input.amount > 1", 'tools = ["refund", "greet"]'), "'greet' has no field 'amount'"),
    ],
)
def test_a_field_that_the_tool_lacks_is_refused(tmp_path, text, expected):
    with pytest.raises(ConfigurationError) as refusal:
        Ledger(tmp_path / "l.db", tools=[refund, greet], policy=load(tmp_path, text))

    assert "policy.toml:1: rule " in str(refusal.value)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        when("deny", "has(input.amount) && input.amount > 1"),
        when("deny", '"amount" in input && input.amount > 1'),
        when("deny", 'tool == "refund" && input.amount > 1'),
        when("deny", 'input.notes.anything == "input.nope" || input.currency.size() > 3', 'tools = ["refund"]'),
        when("deny", "input.nope > 1", 'tools = ["not-registered"]'),
        when("allow", "input.amount > 1"),
    ],
)
def test_a_guarded_or_open_field_is_accepted(tmp_path, text):
    with Ledger(tmp_path / "l.db", tools=[refund, greet], policy=load(tmp_path, ALLOW_ALL, text)) as ledger:
        assert ledger.run(agent="a").execute("greet", {"name": "x"}).ok
