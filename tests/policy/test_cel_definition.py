"""Where the library departs from CEL's language definition, a condition follows the definition."""

import pytest

from ledger import Ledger, tool
from ledger._policy import cel_library
from ledger._policy.rules import warnings_of
from tests.policy.files import ALLOW_ALL, load, request, rule, verdict
from tests.support import spawn

INPUT = {"tokyo": "2026-03-02T03:04:05.678+09:00", "text": "日本語", "size": 2, "duration": "90m"}


def when(decision, source):
    return rule(decision, f"when = '''{source} '''")


@pytest.mark.parametrize(
    "source",
    [
        "size(input.text) == 3 && input.text.size() == 3 && size(bytes(input.text)) == 9 && size('e\\u0301') == 2",
        "size([1, 2]) == input.size && {'a': 1}.size() == 1 && [input.text].all(t, t.size() + 1 == 4)",
        "timestamp(input.tokyo).getHours() == 18 && timestamp(input.tokyo).getDate() == 1",
        "[timestamp(input.tokyo)].all(t, [t.getFullYear(), t.getMonth(), t.getDayOfMonth(), t.getDayOfWeek(),"
        " t.getDayOfYear(), t.getMinutes(), t.getSeconds(), t.getMilliseconds()] == [2026, 2, 0, 0, 59, 4, 5, 678])",
        "timestamp(input.tokyo).getHours('Europe/Paris') == 19 && timestamp(input.tokyo).getDate('Asia/Tokyo') == 2",
        "timestamp('2026-07-01T12:00:00Z').getHours('Europe/Paris') == 14",
        "timestamp(input.tokyo).getMinutes('-00:30') == 34 && timestamp(input.tokyo).getHours('UTC') == 18",
        "(timestamp(input.tokyo) + duration('6h')).getDayOfWeek() == 1",
        "duration('1h') + timestamp(input.tokyo) - duration('60m') == timestamp(input.tokyo)",
        "duration(input.duration) == duration('1.5h') && duration('-1h30m') == duration('0') - duration('90m')",
        "duration(input.duration).getHours() == 1 && duration('-90m').getHours() == -1",
        "duration('61.234s').getSeconds() == 61 && duration('61.234s').getMilliseconds() == 234",
        "duration('1ns') != duration('2ns') && !(duration('1ns') in [duration('0s')])",
        "duration('9007199254740993ns') > duration('9007199254740992ns')",
        "string(duration('1m1ms')) == '60.001s' && string(duration('-100s')) == '-100s'",
        "string(duration('0')) == '0s' && string(duration('1500ns')) == '0.0000015s'",
        "string(timestamp(input.tokyo)) == '2026-03-01T18:04:05.678Z' && int(timestamp('1970-01-01T00:01:00Z')) == 60",
        "string(true) + string(1) + string('a') + string(b'b') == 'true1ab' && int('5') + int(2.9) == 7",
        "duration('1s') > duration('0s') && 5 - 2 - -1 + 2 * -3 == -2 && 'a' + 'b' == 'ab' && [1] + [2] == [1, 2]",
    ],
)
def test_what_the_definition_makes_true_is_true(tmp_path, source):
    assert verdict(load(tmp_path, when("allow", source)), input=INPUT) == "allow"
    assert verdict(load(tmp_path, ALLOW_ALL, when("deny", f"!({source})")), input=INPUT) == "allow"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        *(("duration(input.v)", text) for text in ("1m 99h", "1h-1m", "1hour", "1d", "1e3s", "infs", "5", "", 5, ".s")),
        *(("duration(input.v)", text) for text in ("9999999999h", "٣s", "1s\n", None)),
        *(
            ("timestamp(input.v)", text)
            for text in ("2026-03-02", "0000-01-01T00:00:00Z", "2026-02-30T00:00:00Z", True)
        ),
        *(("timestamp(0).getHours(input.v)", zone) for zone in ("Mars/Base", "localtime", "Europe", "+25:00", "", 1)),
        ("duration(input.v) + duration(input.v)", "2000000h"),
        ("timestamp(input.v) - timestamp(0)", "9999-01-01T00:00:00Z"),
        ("duration('1h').getHours(input.v)", "UTC"),
        ("size(input.v)", 5),
        *((source, 5) for source in ("timestamp(0) + input.v", "input.v - duration('1s')", "timestamp(0) == input.v")),
    ],
)
def test_what_the_definition_makes_an_error_fails_closed_in_silence(tmp_path, caplog, source, value):
    test = f"[{source}].exists(x, true)"

    denial = load(tmp_path, ALLOW_ALL, when("deny", f"!{test}")).decide(request(input={"v": value}))

    assert (denial.verdict, denial.reason) == ("deny", "rule_error")
    assert verdict(load(tmp_path, when("allow", test)), input={"v": value}) == "deny"
    assert not caplog.records


@pytest.mark.parametrize(
    "source",
    [
        "duration('1s') > duration('0s') && " + " + ".join(["input.size"] * 90) + " == 180",
        "timestamp(60).getMinutes() + " + " + ".join(["1"] * 150) + " == 151",
        "int(" * 49 + "1" + ")" * 49 + " == 1",
        "duration('1s') > duration('0s')" + " == true" * 45,
        "[duration('1h')].all(d, [timestamp(0)].all(t, int(d + t) == 3600))",
    ],
    ids=len,
)
def test_a_long_expression_loads_and_is_judged(tmp_path, source):
    assert verdict(load(tmp_path, when("allow", source)), input=INPUT) == "allow"


def test_what_is_too_deep_to_correct_loads_with_a_warning_and_fails_closed(tmp_path):
    source = "duration(" * 49 + "'1s'" + ")" * 49 + " > duration('0s')"
    assert verdict(load(tmp_path, when("allow", source))) == "deny"

    rules = load(tmp_path, ALLOW_ALL, when("deny", source.replace(">", "<")))

    assert rules.decide(request()).reason == "rule_error"
    assert ["fails closed for every call" in warning for warning in warnings_of(rules)] == [True]


def test_the_public_package_serves_if_its_native_module_has_moved():
    program = f"""
        import sys
        import {cel_library.__name__} as library
        library._NATIVE = "cel.elsewhere"
        print(library.compiled("1 + 1").execute({{}}), "cel" in sys.modules)
    """

    assert spawn(program).communicate()[0].split() == ["2", "True"]


@tool
def refund(amount: int):
    return "paid"


@pytest.mark.parametrize(("tools", "count"), [([refund], 2), ([], 0)])
def test_a_rule_for_a_tool_that_the_ledger_lacks_is_logged(tmp_path, caplog, tools, count):
    rules = load(tmp_path, rule("allow", 'tools = ["refund", "ref*"]'), rule("deny", 'tools = ["refnud", "pay_*"]'))

    Ledger(tmp_path / "l.db", tools=tools, policy=rules).close()

    expected = ["'refnud' matches no tool of this ledger; did you mean 'refund'?", "'pay_*' matches no tool"]
    assert [record.levelname for record in caplog.records] == ["WARNING"] * count
    assert all(f"policy.toml:5: rule 'deny': {text}" in caplog.text for text in expected[:count])
