import hashlib
from decimal import Decimal

import pytest
from pydantic import SecretStr

from ledger import Redaction, ToolError, tool
from ledger._content.values import MAX_BYTES, MAX_DEPTH
from tests.support import stored_bytes


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def cycle():
    value = []
    value.append(value)
    return value


def doubling():
    value = ["x"]
    for _ in range(60):
        value = [value, value]
    return value


UNSTORABLE = {
    "NaN": lambda: float("nan"),
    "infinite": lambda: float("inf"),
    "set": lambda: {1},
    "bytes": lambda: b"x",
    "cycle": cycle,
    "lone surrogate": lambda: "\ud83d",
    "deeper": lambda: nested(5000),
    "64 bits": lambda: 2**64,
    "keys must be text": lambda: {1: "a", "1": "b"},
    "larger than": doubling,
}


@tool
def echo(value):
    return value


@pytest.mark.parametrize("problem", UNSTORABLE)
def test_an_input_that_cannot_be_stored_is_refused_before_the_tool_runs(open_ledger, problem):
    ledger = open_ledger(echo)

    result = ledger.run(agent="a").execute("echo", {"value": UNSTORABLE[problem](), "order": 7})

    assert (result.error.code, result.effect, result.invocation_id) == ("input_not_serializable", "none", None)
    assert result.error.message.startswith("input.value")
    assert problem in result.error.message
    assert ledger._store.action(result.action_id).started.said("input_preview")["order"] == 7


@pytest.mark.parametrize("problem", UNSTORABLE)
def test_an_output_that_cannot_be_stored_still_shows_that_the_tool_ran(open_ledger, problem):
    ledger = open_ledger(tool(id="make")(lambda: UNSTORABLE[problem]()))

    result = ledger.run(agent="a").execute("make")

    assert (result.status, result.error.code, result.effect) == ("failed", "output_not_serializable", "applied")
    assert problem in result.error.message
    assert ledger._store.action(result.action_id).effect == "applied"


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ({"a\0b": "c\0d"}, {"a\0b": "c\0d"}),
        (2**64 - 1, 2**64 - 1),
        (-(2**63), -(2**63)),
        (Decimal("19.990"), "19.990"),
        (nested(MAX_DEPTH - 1), nested(MAX_DEPTH - 1)),
        ({"salt": 1}, {"salt": 1}),
    ],
)
def test_what_is_accepted_reads_back_exactly(open_ledger, value, stored):
    ledger = open_ledger(echo)

    call = ledger._store.action(ledger.run(agent="a").execute("echo", {"value": value}).action_id)

    assert repr(call.started.said("input")["value"]) == repr(call.answer.said("output")) == repr(stored)


def test_a_nul_in_an_error_is_recorded(open_ledger):
    @tool
    def fail():
        raise ToolError("co\0de", "mess\0age")

    ledger = open_ledger(fail)

    failure = ledger._store.action(ledger.run(agent="a").execute("fail").action_id).failure("now")

    assert (failure.code, failure.message) == (r"co\x00de", "mess\0age")


def test_changing_the_input_or_output_afterwards_does_not_change_the_record(open_ledger):
    @tool
    def meddle(items: list):
        items.append("tool")
        return items

    ledger, given = open_ledger(meddle), {"items": ["caller"]}

    result = ledger.run(agent="a").execute("meddle", given)
    result.output.append("later")

    call = ledger._store.action(result.action_id)
    assert call.started.said("input") == given == {"items": ["caller"]}
    assert call.answer.said("output") == ["caller", "tool"]


def test_sixteen_mebibytes_fit_and_more_than_the_limit_does_not(open_ledger):
    ledger = open_ledger(echo)
    run, text = ledger.run(agent="a"), "x" * 2**24

    assert ledger._store.action(run.execute("echo", {"value": text}).action_id).answer.said("output") == text
    assert "32 MiB" in run.execute("echo", {"value": "x" * MAX_BYTES}).error.message


def test_an_output_past_the_limit_keeps_its_digest_size_and_first_part(open_ledger):
    text = "y" * MAX_BYTES
    ledger = open_ledger(tool(id="dump")(lambda: text))

    result = ledger.run(agent="a").execute("dump")

    kept = ledger._store.action(result.action_id).answer.said("truncated")
    assert result.output is text
    assert (kept["bytes"], kept["head"][:4]) == (MAX_BYTES + 2, '"yyy')
    assert kept["sha256"] == hashlib.sha256(f'"{text}"'.encode()).hexdigest()


def test_the_tool_gets_secrets_and_the_store_does_not(open_ledger, caplog):
    seen = []

    @tool(target="url")
    def fetch(url: str, options: dict, pin: SecretStr):
        seen.extend([url, options, pin.get_secret_value()])
        raise RuntimeError(f"MCP_API_KEY=fake-four failed for {options['auth']['apiKey']} and {seen[2]}")

    ledger = open_ledger(fetch)
    options = {"auth": {"apiKey": "fake-one"}, "headers": [{"Authorization": "Bearer fake-two"}]}
    url = "https://me:fake-three@example.test/x"

    with ledger.run(agent="a", task=f"Fetch {url}") as run:
        result = run.execute("fetch", {"url": url, "options": options, "pin": "fake-five"})
        run.execute("fetch", {"pin": "fake-five", "options": options, "url": float("nan")})

    assert seen == [url, options, "fake-five"]
    assert b"fake-" not in stored_bytes(ledger)
    assert "fake-" not in result.error.message + caplog.text
    assert ledger._store.action(result.action_id).started.said("targets") == ["https://[REDACTED]@example.test/x"]


@pytest.mark.embedded("a server has its own redaction")
def test_redaction_can_be_extended_or_turned_off(open_ledger):
    given = {"value": {"SSN": "078051120", "password": "hunter22", "note": "card 4242-4242", "pin": SecretStr("1234")}}

    def recorded(redaction):
        ledger = open_ledger(echo, redaction=redaction)
        return ledger._store.action(ledger.run(agent="a").execute("echo", given).action_id).answer.said("output")

    mask = "[REDACTED]"
    assert recorded(False) == {**given["value"], "pin": mask}
    added = recorded(Redaction(keys=["ssn"], patterns=[r"\d{4}-\d{4}"]))
    assert added == {"SSN": mask, "password": mask, "note": f"card {mask}", "pin": mask}
